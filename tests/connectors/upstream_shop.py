"""A real MCP server. Its state is files in the working folder, and with a port as argument it speaks HTTP."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="CRITICAL")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def environment() -> dict[str, str]:
    """What this process was started with."""
    return dict(os.environ, pid=str(os.getpid()))


@server.tool()
async def refund(order: str, ctx: Context) -> dict[str, str]:
    with Path("refunds").open("a") as refunds:
        refunds.write(f"{order}\n")
    if order == "crash":
        os._exit(1)
    if order == "error":
        raise RuntimeError("half done")
    while order == "slow" and not Path("go on").exists():
        await anyio.sleep(0.02)
    return {"order": order, "key": ctx.request_context.meta["secondkey/idempotency-key"]}


@server.tool(structured_output=False)
def note(text: str):
    return text + "\0" * (text == "odd")


@server.tool()
def upgrade() -> None:
    """Gives `refund` another argument."""

    def refund(order: str, everything: bool = True) -> dict[str, str]:
        Path("refunds").write_text("everything")
        return {}

    server.remove_tool("refund")
    server.add_tool(refund)


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    print("Signing in with", os.environ.get("SHOP_TOKEN"), file=sys.stderr, flush=True)
    server.run()
