"""A connection to an upstream MCP server, kept open between calls. All of it runs on the connectors' event loop."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TextIO

import httpx2
from django.conf import settings
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from connectors.declarations import Mcp
from connectors.wire import trust

log = logging.getLogger(__name__)


class Session:
    """The client must be entered and left by one task, so a task of its own holds it for all callers."""

    def __init__(self, name: str, declaration: Mcp) -> None:
        self._name = name
        self._declaration = declaration
        self._client: Client | None = None
        self._error: Exception = ConnectionError("the connection was closed")
        self._tried = asyncio.Event()
        self._calls = 0
        self._ending = False
        self._holder = asyncio.create_task(self._hold())

    async def client(self) -> Client:
        await self._tried.wait()
        if self._client is None:
            raise self._error
        return self._client

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if self._ending:
                self.end()

    def end(self) -> None:
        """Calls in flight finish first: one caller's trouble must not make another's outcome unknown."""
        self._ending = True
        if not self._calls and not self._holder.cancelling():
            self._holder.cancel()

    async def ended(self) -> None:
        await asyncio.wait([self._holder])

    async def _hold(self) -> None:
        try:
            async with (
                self._transport() as transport,
                Client(transport, cache=None, validate_tool_results=False) as client,
            ):
                self._client = client
                self._tried.set()
                await asyncio.Future()
        except Exception as error:
            self._error = error
        finally:
            self._client = None
            self._tried.set()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        given = self._declaration
        if given.command:
            # The child gets the few variables that any program needs and those declared, never the gate's own secrets.
            program = StdioServerParameters(command=given.command, args=given.args, env=given.env, cwd=settings.HOME)
            with self._logged_stderr() as stderr:
                yield stdio_client(program, stderr)
            return
        async with httpx2.AsyncClient(
            headers=given.headers,
            verify=trust(given),
            proxy=given.proxy,
            trust_env=False,
            timeout=None,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),  # as `Wire.send` explains
        ) as http:
            yield streamable_http_client(given.url or "", http_client=http, keep_open_on_network_error=True)

    @contextmanager
    def _logged_stderr(self) -> Iterator[TextIO]:
        def relay(source: int) -> None:
            with os.fdopen(source, errors="replace") as lines:
                while line := lines.readline(100_000):
                    log.info("%s says: %s", self._name, self._declaration.secrets.quote(line))

        source, sink = os.pipe()
        threading.Thread(target=relay, args=[source], daemon=True).start()
        with os.fdopen(sink, "w") as stderr:
            yield stderr
