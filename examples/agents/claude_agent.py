"""A Claude Agent SDK agent on a scripted model. Run it, approve the request, and run it again."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from uuid import uuid4

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, create_sdk_mcp_server, query, tool
from scripted_claude import Reply, scripted_claude
from secondkey_client import AsyncSecondkey
from secondkey_client.claude_agent import guard_hooks

SAVED = Path("claude-agent.session")


@tool("issue_refund", "Refund part of an order.", {"orderId": str, "amountCents": int})
async def issue_refund(arguments: dict[str, Any]) -> dict[str, Any]:
    text = f"Refunded {arguments['amountCents']} cents on {arguments['orderId']}."
    return {"content": [{"type": "text", "text": text}]}


def respond(earlier_replies: int, told: list[str]) -> Reply:
    """Asks for one refund, then repeats what it was told."""
    call = f"toolu_{uuid4().hex}", "mcp__shop__issue_refund", {"orderId": "A105", "amountCents": 25000}
    return told[-1] if told else [call]


async def no_prompt() -> AsyncIterator[dict[str, Any]]:
    """An empty stream, so that the session goes on from its deferred call."""
    return
    yield


async def main(model_env: dict[str, str]) -> None:
    gate = AsyncSecondkey()
    options = ClaudeAgentOptions(
        mcp_servers={"shop": create_sdk_mcp_server("shop", tools=[issue_refund])},
        tools=[],
        setting_sources=[],
        env=model_env,
    )

    options.hooks = guard_hooks(gate, names={"mcp__shop__issue_refund": "issue_refund"})
    options.resume = SAVED.read_text() if SAVED.exists() else None
    with gate.on_behalf_of("cus_5", task_id="ticket-5"):
        messages = query(prompt=no_prompt() if options.resume else "Refund order A105.", options=options)
        *_, result = [message async for message in messages if isinstance(message, ResultMessage)]
    if result.deferred_tool_use:
        SAVED.write_text(result.session_id)
        for request in await gate.requests(task_id="ticket-5", state="WAITING_FOR_APPROVAL"):
            print("Waiting:", request.url)
    else:
        SAVED.unlink(missing_ok=True)
        print(result.result)


with scripted_claude(respond) as env:
    asyncio.run(main(env))
