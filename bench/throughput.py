"""Propose, pause durably, approve, one committed insert, and confirmation: over HTTP, with eight clients."""

import json
import statistics
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psycopg
from django.conf import settings

from bench import other_servers
from bench.rig import CREDITS, Caller, busy_seconds, scratch_gate
from ledger.models import Credit
from secondkey.embedded.layout import SUPERUSER

CLIENTS, ROUNDS, WARM_UP = 8, 5, 40


def approvals(size: int = 1000) -> None:
    with scratch_gate() as gate:
        superuser = settings.EMBEDDED.database_url(SUPERUSER)
        with psycopg.connect(superuser, autocommit=True) as connection:
            connection.execute("CREATE DATABASE peer")
        other_servers.prepare_langgraph(peer_database := f"{superuser}?dbname=peer")
        gate.apply_policies(CREDITS)
        gate.start()
        agent, manager = gate.new_agent(), gate.new_person("support_manager")

        def ours(_: int) -> None:
            request = agent.ask_for_credit()
            manager.approve(request)
            agent.wait(request, "VERIFIED")

        with other_servers.serving(other_servers.langgraph, PEER_DATABASE=peer_database) as port:
            peer = Caller(port)

            def theirs(_: int) -> None:
                customer = uuid.uuid4().hex
                steps = [json.loads(peer.send("POST", path, customer))["done"] for path in ("/propose", "/approve")]
                if steps != [False, True]:
                    raise RuntimeError(f"LangGraph gave {steps}")

            rounds = [(_rate(ours, size), _rate(theirs, size)) for _ in range(ROUNDS)]
        if Credit.objects.count() != ROUNDS * (size + WARM_UP):
            raise RuntimeError("The ledger does not hold one credit for each approval.")
        gate.cli("audit", "verify")

    rates = []
    for name, results in zip(("Secondkey", "LangGraph"), zip(*rounds, strict=True), strict=True):
        rate, cpu = map(statistics.median, zip(*results, strict=True))
        rates.append(rate)
        print(f"{name}: {rate:.0f} approvals a second, {cpu:.2f} ms of CPU each")
    print(f"{rates[0] / rates[1]:.2f}x LangGraph")


def _rate(lifecycle: Callable[[int], None], count: int) -> tuple[float, float]:
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(lifecycle, range(WARM_UP)))
        began, cpu = time.perf_counter(), busy_seconds()
        list(clients.map(lifecycle, range(count)))
        return count / (time.perf_counter() - began), (busy_seconds() - cpu) * 1000 / count
