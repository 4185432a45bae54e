"""What the gate is measured against, each under granian: an empty Django view, and LangGraph's pause and resume."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypedDict

from tests.support.waiting import free_port, until

Wsgi = Callable[..., Iterable[bytes]]


@contextmanager
def serving(factory: Callable[[], Wsgi], **env: str) -> Iterator[int]:
    from bench.rig import Caller

    port = free_port()
    options = f"--interface wsgi --factory --port {port} --workers 2 --blocking-threads 8 --backpressure 64"
    options += " --log-level error --workers-kill-timeout 1"
    command = [sys.executable, "-m", "granian", *options.split(), f"{__name__}:{factory.__name__}"]

    def answers() -> bool:
        with suppress(OSError):
            return bool(Caller(port).send("GET", "/"))
        return False

    with subprocess.Popen(command, env=os.environ | env) as server:
        try:
            until(answers, 60)
            yield port
        finally:
            server.terminate()


def empty_django() -> Wsgi:
    """With the middleware that `startproject` gives, or none if BARE is set."""
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.http import JsonResponse
    from django.urls import path

    middleware = [
        "django.middleware.security.SecurityMiddleware",
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
        "django.middleware.clickjacking.XFrameOptionsMiddleware",
    ]
    settings.configure(
        SECRET_KEY=os.urandom(32).hex(),
        ALLOWED_HOSTS=["127.0.0.1"],
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"],
        MIDDLEWARE=[] if os.environ.get("BARE") else middleware,
        ROOT_URLCONF=(path("", lambda request: JsonResponse({})),),
    )
    return get_wsgi_application()


class Credit(TypedDict):
    customer: str
    done: bool


def langgraph() -> Wsgi:
    """Pauses durably on /propose and resumes on /approve, with no policy, sign-in or audit."""
    import psycopg
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt
    from psycopg.rows import dict_row
    from psycopg_pool import ConnectionPool

    address = os.environ["PEER_DATABASE"]
    effects = ConnectionPool(address, min_size=8, kwargs={"autocommit": True}, open=True)
    own = threading.local()  # a saver runs one query at a time, so each thread has its own

    def credit(state: Credit) -> dict[str, bool]:
        interrupt("Approve?")
        with effects.connection() as connection:
            connection.execute("INSERT INTO credit VALUES (%s)", [state["customer"]])
        return {"done": True}

    graph = StateGraph(Credit).add_node(credit).add_edge(START, "credit")

    def application(environ: dict[str, Any], start_response: Callable[..., object]) -> Iterable[bytes]:
        if not hasattr(own, "graph"):
            connection = psycopg.connect(address, autocommit=True, prepare_threshold=0, row_factory=dict_row)
            own.graph = graph.compile(PostgresSaver(connection))
        customer, state = environ["wsgi.input"].read().decode(), {}
        if customer:
            step = {"customer": customer, "done": False} if environ["PATH_INFO"] == "/propose" else Command(resume=True)
            # "sync" stores each step before the next, as the gate does.
            state = own.graph.invoke(step, {"configurable": {"thread_id": customer}}, durability="sync")
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps({"done": state.get("done")}).encode()]

    return application


def prepare_langgraph(address: str) -> None:
    from langgraph.checkpoint.postgres import PostgresSaver

    with PostgresSaver.from_conn_string(address) as saver:
        saver.setup()
        saver.conn.execute("CREATE TABLE credit (customer text PRIMARY KEY)")
