"""The threads on which a web process does all its blocking work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from common import sql

P = ParamSpec("P")
T = TypeVar("T")

# They are started only as needed. So many, because one that waits on a slow connector holds nothing else.
_threads = ThreadPoolExecutor(256, thread_name_prefix="web")


async def off_loop(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    def run() -> T:
        try:
            return work(*args, **kwargs)
        finally:
            sql.release_connection()

    return await asyncio.get_running_loop().run_in_executor(_threads, run)
