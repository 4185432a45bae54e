"""MCP over streamable HTTP. Each POST stands alone, so any web process can answer it."""

import time
from importlib.metadata import version
from typing import Any

import orjson
from django.conf import settings
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from api import calls, mcp_tools, strict_json
from api.responses import problem_for
from api.threads import off_loop
from common.errors import Forbidden

VISIT = "secondkey.visit"


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    request, arrived = Request(scope, receive), time.monotonic()
    try:
        body = await _read_body(request)
        caller = await off_loop(_authenticate, request)
        visit = mcp_tools.Visit(caller, body, arrived, request.headers.get("traceparent"))
    except ClientDisconnect:
        return
    except Exception as error:
        await _refusal(error)(scope, receive, send)
        return

    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    manager = StreamableHTTPSessionManager(_server, json_response=True, stateless=True, json_cancel_on_disconnect=True)
    async with manager.run():
        await manager.handle_request({**scope, VISIT: visit}, receive_again, send)


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > strict_json.MOST_BYTES:
            raise strict_json.TooLarge(f"The body is over the limit of {strict_json.MOST_BYTES:,} bytes.")
    return bytes(body)


def _authenticate(request: Request) -> calls.Caller:
    if request.headers.get("origin", settings.SECONDKEY_URL) != settings.SECONDKEY_URL:  # as MCP requires of a server
        raise Forbidden("A web page on another origin cannot call this server.")
    caller = calls.authenticate(request.headers.get("authorization", ""))
    if caller.key.subject is None:
        raise Forbidden("MCP takes a session key, which says whom the calls are for. POST /api/v1/sessions gives one.")
    return caller


def _refusal(error: Exception) -> Response:
    """The API's status and headers, with a body that an MCP client can show."""
    problem = problem_for(error)
    code = types.INTERNAL_ERROR if problem.status_code >= 500 else types.INVALID_REQUEST
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": _detail(problem.content)}}
    return Response(orjson.dumps(body), problem.status_code, {**problem.headers, "Content-Type": "application/json"})


def _detail(problem: bytes) -> str:
    return str(orjson.loads(problem)["detail"])


def _visit(context: ServerRequestContext[Any]) -> mcp_tools.Visit:
    assert context.request is not None
    visit: mcp_tools.Visit = context.request.scope[VISIT]
    return visit


async def _list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
    try:
        return types.ListToolsResult(tools=await off_loop(mcp_tools.listed, _visit(context).caller))
    except Exception as error:
        raise MCPError(types.INTERNAL_ERROR, _detail(problem_for(error).content)) from None


async def _call_tool(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
    try:
        answer = await mcp_tools.call(_visit(context), params.name)
    except Exception as error:  # as a result, so that the model reads it
        answer = {"status": "error", "message": _detail(problem_for(error).content)}
    return types.CallToolResult(
        content=[types.TextContent(text=orjson.dumps(answer).decode())],
        structured_content=answer,
        is_error=answer["status"] in ("error", "not_done"),
    )


_server = Server(
    "secondkey",
    version=version("secondkey"),
    instructions=mcp_tools.INSTRUCTIONS,
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
    get_tool_input_schema=lambda name: None,  # no argument travels in a header
)
