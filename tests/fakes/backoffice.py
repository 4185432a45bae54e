"""A small back office over real HTTP, with scripted faults.

    with BackOffice() as office:      # office.url goes in connectors.yaml
        office.faults.append("lose_reply")

`POST /transfers` stores its body under its `reference`, and `GET /transfers/{reference}` returns it with the status
"sent". `office.records[path]` is served for any other GET. `office.effects` lists the writes that were carried out.
Each entry in `faults` (for writes) or `read_faults` serves one call, and is a name from `FakeServer.answer`, a
`(status, body, headers)` to answer with in place of acting, or a function that is given the handler.
"""

import json
import sys
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Received:
    method: str
    target: str
    headers: Message
    body: bytes
    port: int

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def fields(self):
        if self.headers.get_content_type() == "application/json":
            return json.loads(self.body)
        return dict(parse_qsl(self.body.decode() or urlsplit(self.target).query))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_call(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(body) < length:
            raise ConnectionAbortedError  # The caller died while sending, and no real server acts on half a call.
        self.server.answer(self, Received(self.command, self.path, self.headers, body, self.client_address[1]))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_call

    def reply(self, status, body=b"", headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(data)} | (headers or {})
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class FakeServer(ThreadingHTTPServer):
    """What fakes share: a loopback port, a record of calls, and the faults of a network."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.lock = threading.RLock()
        self.release = threading.Event()  # ends every "hang" and "arrive_late"
        self.hang_seconds = 60
        self.received, self.faults, self.read_faults = [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients hang up on purpose here.
            super().handle_error(request, client_address)

    @property
    def writes(self):
        return [call for call in self.received if call.method != "GET"]

    def act(self, call):
        """Carry the call out, and return `(status, body)` or `(status, body, headers)`."""
        raise NotImplementedError

    def next_fault(self, call):
        script = self.read_faults if call.method == "GET" else self.faults
        return script.pop(0) if script else None

    def answer(self, handler, call):
        with self.lock:
            self.received.append(call)
            fault = self.next_fault(call)
        if callable(fault):
            return fault(handler)
        if isinstance(fault, tuple):
            return handler.reply(*fault)
        if fault == "arrive_late":
            self.release.wait(self.hang_seconds)
        if fault != "lose_request":
            with self.lock:
                result = self.act(call)
                if fault == "deliver_twice":
                    result = self.act(call)
        if fault == "hang":
            self.release.wait(self.hang_seconds)
        if fault in ("lose_request", "lose_reply", "hang", "arrive_late"):
            handler.close_connection = True
            return None
        assert fault in (None, "deliver_twice", "error_after"), fault
        return handler.reply(*((502, b"Bad gateway") if fault == "error_after" else result))


class BackOffice(FakeServer):
    def __init__(self, *, honours_keys=False, tls=None):
        super().__init__(tls)
        self.honours_keys = honours_keys
        self.records, self.effects, self.replies = {}, [], {}

    def act(self, call):
        if call.method == "GET":
            path = unquote(call.path)
            return (200, self.records[path]) if path in self.records else (404, {"error": "not found"})
        key = call.headers["Idempotency-Key"]
        if not (self.honours_keys and key in self.replies):
            self.effects.append(call)
            self.replies[key] = call.fields | {"status": "sent"}
            if call.path == "/transfers":
                self.records[f"/transfers/{call.fields['reference']}"] = self.replies[key]
        return 200, self.replies[key]
