"""The same calls through the Python client and MCP, beside plain HTTP, with small and large arguments."""

import json
import uuid
from collections.abc import Callable
from functools import partial
from statistics import median

from secondkey_client import Secondkey

from bench.history import CUSTOMER, add_duplicate_charges
from bench.rig import Caller, interleaved, scratch_gate


def client(size: int = 500) -> None:
    with scratch_gate() as gate:
        gate.apply_policies("support", "refunds")
        add_duplicate_charges(["8472"], rupees=2000)
        gate.start()
        agent, order = gate.new_agent("assistant", "support_agent"), {"order_id": "8472"}
        with Secondkey(gate.url, agent.key) as library, library.on_behalf_of(CUSTOMER):
            headers = {"Authorization": f"Bearer {library.open_session().key}", "Content-Type": "application/json"}
            mcp = Caller(gate.port, headers | {"Accept": "application/json, text/event-stream"})
            call = {
                "jsonrpc": "2.0",
                "id": 1,
                "method": "tools/call",
                "params": {"name": "orders.get", "arguments": order},
            }

            def over_mcp() -> None:
                if b"total_minor" not in (answer := mcp.send("POST", "/mcp", json.dumps(call))):
                    raise RuntimeError(answer)

            @library.guard("send_customer_email")
            def send(to: str, body: str) -> str:
                return "sent"

            actions: dict[str, Callable[[], object]] = {
                "a read, plain HTTP": partial(agent.propose, "orders.get", order, CUSTOMER, state="EXECUTED"),
                "a read, the client": partial(library.call, "orders.get", order),
                "a read, MCP": over_mcp,
                "a guarded write (propose, claim, report)": lambda: send(uuid.uuid4().hex, "Thank you."),
                "the same with 20 KB of text": lambda: send(uuid.uuid4().hex, "Thank you. " * 1800),
                "the same with 200 KB of text": lambda: send(uuid.uuid4().hex, "Thank you. " * 18_000),
            }
            for name, samples in interleaved(actions, size).items():
                print(f"{name}: {median(samples):.2f} ms")
