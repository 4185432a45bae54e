"""A Pydantic AI agent on a scripted model. Run it, approve the request, and run it again."""

from pathlib import Path

from pydantic import TypeAdapter
from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from secondkey_client import Secondkey
from secondkey_client.pydantic_ai import guard_toolset

SAVED = Path("pydantic-agent.json")
Paused = TypeAdapter(tuple[list[ModelMessage], DeferredToolRequests])


def issue_refund(orderId: str, amountCents: int) -> str:
    """Refund part of an order."""
    return f"Refunded {amountCents} cents on {orderId}."


def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Asks for one refund, then repeats what it was told."""
    if isinstance(told := messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse([TextPart(told.model_response_str())])
    return ModelResponse([ToolCallPart("issue_refund", {"orderId": "A104", "amountCents": 25000})])


gate, model = Secondkey(), FunctionModel(respond)

tools = guard_toolset(gate, FunctionToolset([issue_refund]))
agent = Agent(model, toolsets=[tools], output_type=[str, DeferredToolRequests])
with gate.on_behalf_of("cus_4", task_id="ticket-4"):
    if SAVED.exists():
        history, paused = Paused.validate_json(SAVED.read_bytes())
        result = agent.run_sync(message_history=history, deferred_tool_results=paused.build_results(approve_all=True))
    else:
        result = agent.run_sync("Refund order A104.")
if isinstance(result.output, DeferredToolRequests):
    SAVED.write_bytes(Paused.dump_json((result.all_messages(), result.output)))
    for about in result.output.metadata.values():
        print("Waiting:", about["secondkey"]["url"])
else:
    SAVED.unlink(missing_ok=True)
    print(result.output)
