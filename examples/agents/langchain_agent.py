"""A LangChain agent on a scripted model. Run it, approve the request, and run it again."""

from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from secondkey_client import Secondkey
from secondkey_client.langchain import SecondkeyMiddleware


def issue_refund(orderId: str, amountCents: int) -> str:
    """Refund part of an order."""
    return f"Refunded {amountCents} cents on {orderId}."


class ScriptedModel(BaseChatModel):
    """Asks for one refund, then repeats what it was told."""

    _llm_type = "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        call = {"id": "call_1", "name": "issue_refund", "args": {"orderId": "A101", "amountCents": 25000}}
        last = messages[-1]
        reply = AIMessage(last.content) if isinstance(last, ToolMessage) else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


gate, model = Secondkey(), ScriptedModel()

with SqliteSaver.from_conn_string("langchain-agent.db") as saver:
    agent = create_agent(model, [issue_refund], middleware=[SecondkeyMiddleware(gate)], checkpointer=saver)
    thread = {"configurable": {"thread_id": "ticket-1"}}
    paused = agent.get_state(thread).next
    with gate.on_behalf_of("cus_1", task_id="ticket-1"):
        result = agent.invoke(None if paused else {"messages": [("user", "Refund order A101.")]}, thread)

if "__interrupt__" in result:
    print("Waiting:", result["__interrupt__"][0].value["url"])
else:
    print(result["messages"][-1].content)
