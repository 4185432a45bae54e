"""A stand-in bank. Like many real ones it ignores idempotency keys, and can be asked for a transfer by reference."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

UNLUCKY_ACCOUNT = "acct_harbour_freight"  # transfers to it are lost, to show what an unknown outcome looks like


class Bank(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Teller)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.transfers: dict[str, dict[str, Any]] = {}


class _Teller(BaseHTTPRequestHandler):
    server: Bank

    def do_GET(self) -> None:
        transfer = self.server.transfers.get(self.path.removeprefix("/transfers/"))
        self._answer(200 if transfer else 404, transfer)

    def do_POST(self) -> None:
        transfer = json.loads(self.rfile.read(int(self.headers["Content-Length"]))) | {"status": "sent"}
        if transfer["to"] == UNLUCKY_ACCOUNT:
            self._answer(504, {"error": "The clearing system did not answer."})
        else:
            self.server.transfers[transfer["reference"]] = transfer
            self._answer(200, transfer)

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _answer(self, status: int, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
