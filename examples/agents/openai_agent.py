"""An OpenAI Agents SDK agent on a scripted model. Run it, approve the request, and run it again."""

import asyncio
from pathlib import Path
from typing import Any

from agents import Agent, RunState, function_tool, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from secondkey_client import AsyncSecondkey
from secondkey_client.openai_agents import guard_tools, run

SAVED = Path("openai-agent.json")
set_tracing_disabled(True)


@function_tool
def issue_refund(orderId: str, amountCents: int) -> str:
    """Refund part of an order."""
    return f"Refunded {amountCents} cents on {orderId}."


def respond(call: Any) -> Any:
    """Asks for one refund, then repeats what it was told."""
    if told := call.input[-1].get("output"):
        return [assistant_message(told)]
    return [function_call("issue_refund", {"orderId": "A103", "amountCents": 25000}, call_id="call_1")]


async def main() -> None:
    gate, model = AsyncSecondkey(), ScriptedModel([ModelStep.respond(respond)] * 2)

    agent = Agent(name="support", model=model, tools=guard_tools(gate, [issue_refund]))
    state = await RunState.from_string(agent, SAVED.read_text()) if SAVED.exists() else None
    with gate.on_behalf_of("cus_3", task_id="ticket-3"):
        result = await run(agent, state or "Refund order A103.")
    if result.interruptions:
        SAVED.write_text(result.to_state().to_string())
        for request in await gate.requests(task_id="ticket-3", state="WAITING_FOR_APPROVAL"):
            print("Waiting:", request.url)
    else:
        SAVED.unlink(missing_ok=True)
        print(result.final_output)


asyncio.run(main())
