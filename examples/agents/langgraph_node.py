"""A LangGraph node that calls guarded functions itself. Run it, approve the request, and run it again."""

from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from secondkey_client import Secondkey
from secondkey_client.langchain import interrupting

gate = Secondkey()


class Ticket(TypedDict, total=False):
    order: str
    reply: str


@gate.guard("send_customer_email")
def send_customer_email(to: str, body: str) -> None:
    print("Emailed", to)


@gate.guard("issue_refund")
def issue_refund(orderId: str, amountCents: int) -> str:
    return f"Refunded {amountCents} cents on {orderId}."


def settle(ticket: Ticket) -> Ticket:
    interrupting(gate, send_customer_email)("customer@example.com", "We are looking into it.")  # sent once
    return {"reply": interrupting(gate, issue_refund)(ticket["order"], 25000)}


with SqliteSaver.from_conn_string("langgraph-node.db") as saver:
    graph = StateGraph(Ticket).add_node(settle).add_edge(START, "settle").compile(saver)
    thread = {"configurable": {"thread_id": "ticket-2"}}
    with gate.on_behalf_of("cus_2", task_id="ticket-2"):
        result = graph.invoke(None if graph.get_state(thread).next else {"order": "A102"}, thread)

if "__interrupt__" in result:
    print("Waiting:", result["__interrupt__"][0].value["url"])
else:
    print(result["reply"])
