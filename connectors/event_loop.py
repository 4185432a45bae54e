"""Network calls run on one background event loop, because only there can a whole call be cut off at a deadline.

A socket's timeout starts again with every byte, and does not cover a name lookup at all.
"""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_starting = threading.Lock()


def run(call: Coroutine[Any, Any, T]) -> T:
    with _starting:
        loop = _loop()
    return asyncio.run_coroutine_threadsafe(call, loop).result()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop()
    # Name lookups run here. With the default handful of threads, one stalled resolver would hold up every connector.
    loop.set_default_executor(ThreadPoolExecutor(256))
    threading.Thread(target=loop.run_forever, name="connectors", daemon=True).start()
    return loop
