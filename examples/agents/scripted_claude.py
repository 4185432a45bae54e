"""A local stand-in for the Messages API, so that the Claude Agent SDK runs with no API key."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from uuid import uuid4

Json = dict[str, Any]
Reply = str | list[tuple[str, str, Json]]  # text, or tool calls as (id, name, arguments)


@contextmanager
def scripted_claude(respond: Callable[[int, list[str]], Reply]) -> Iterator[dict[str, str]]:
    """`respond` gets the number of its earlier replies, and the tool results. Yields the SDK's `env`."""

    class Messages(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path.partition("?")[0] != "/v1/messages":
                return self.send_error(404)
            earlier = sum(message["role"] == "assistant" for message in body["messages"])
            reply = respond(earlier, _tool_results(body["messages"])) if body.get("tools") else "Support"
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in _events(body["model"], reply):
                self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
            return None

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Messages) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield {
                "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
                "ANTHROPIC_API_KEY": "scripted",
                "CLAUDE_CONFIG_DIR": str(Path("claude-sessions").resolve()),
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            }
        finally:
            server.shutdown()


def _tool_results(messages: list[Json]) -> list[str]:
    """Each with whatever a hook added after it."""
    results: list[str] = []
    for message in messages:
        for block in _blocks(message["content"]):
            if block["type"] == "tool_result":
                results.append("\n".join(part.get("text", "") for part in _blocks(block["content"])))
            elif results and message["role"] != "assistant" and "hook" in block.get("text", ""):
                results[-1] += f"\n{block['text']}"
    return results


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _events(model: str, reply: Reply) -> Iterator[Json]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "stop_sequence": None}}
    blocks: list[tuple[Json, Json]]
    if isinstance(reply, str):
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply})]
    else:
        blocks = [
            (
                {"type": "tool_use", "id": call_id, "name": name, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
            )
            for call_id, name, arguments in reply
        ]
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop_reason = "end_turn" if isinstance(reply, str) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason, "stop_sequence": None}, "usage": usage}
    yield {"type": "message_stop"}
