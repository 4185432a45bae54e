"""The threads on which a web process does all its blocking work.

Not a ThreadPoolExecutor, which runs everything at once and on each thread in turn. Most calls take a millisecond, and
get through sooner a few at a time, on threads and database connections that are still warm. A slow one holds up
nothing: after a moment it no longer counts, and other threads are used.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections

from common import sql

P = ParamSpec("P")
T = TypeVar("T")
Job = tuple[Callable[[], Any], asyncio.Future[Any]]
Inbox = SimpleQueue[Job]

# They are started only as needed. So many, because one that waits on a slow connector holds nothing else.
MOST_THREADS = 256
QUICK_AT_ONCE, QUICK_SECONDS = 3, 0.04
# While few are busy, each keeps its database connection for a moment, in case more work follows.
MOST_KEEPING, KEEP_SECONDS = settings.DATABASES[DEFAULT_DB_ALIAS]["OPTIONS"]["pool"]["max_size"] // 2, 0.05

_lock = threading.Lock()
_idle: list[Inbox] = []
_busy_since: dict[Inbox, float] = {}
_waiting: deque[Job] = deque()


async def off_loop(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    loop = asyncio.get_running_loop()
    done: asyncio.Future[T] = loop.create_future()
    with _lock:
        _waiting.append((partial(work, *args, **kwargs), done))
    if _hand_out():
        return await done
    # Each one that has waited its moment sends the first in line to a thread of its own.
    impatience = loop.call_later(QUICK_SECONDS, partial(_hand_out, however_busy=True))
    result = await done  # If this is cancelled, its work stays in line, and so must its impatience.
    impatience.cancel()
    return result


def _hand_out(*, however_busy: bool = False) -> bool:
    with _lock:
        now = time.monotonic()
        quick = sum(now - since < QUICK_SECONDS for since in _busy_since.values())
        if not _waiting or len(_busy_since) >= MOST_THREADS or (quick >= QUICK_AT_ONCE and not however_busy):
            return False
        if not _idle:
            _idle.append(SimpleQueue())
            threading.Thread(target=_serve, args=_idle[-1:], name="web", daemon=True).start()
        inbox = _idle.pop()
        _busy_since[inbox] = now
        inbox.put(_waiting.popleft())
        return not _waiting


def _serve(inbox: Inbox) -> None:
    while True:
        work, done = _next_job(inbox)
        try:
            outcome = partial(done.set_result, work())
        except Exception as error:
            outcome = partial(done.set_exception, error)
        with _lock:
            crowded = len(_busy_since) > MOST_KEEPING
            if _waiting:
                _busy_since[inbox] = time.monotonic()
                inbox.put(_waiting.popleft())
            else:
                del _busy_since[inbox]
                _idle.append(inbox)
        with suppress(RuntimeError):  # the loop has closed
            done.get_loop().call_soon_threadsafe(_finish, done, outcome)
        if crowded or connections[DEFAULT_DB_ALIAS].errors_occurred:
            sql.release_connection()


def _next_job(inbox: Inbox) -> Job:
    try:
        return inbox.get(timeout=KEEP_SECONDS)
    except Empty:
        sql.release_connection()
        return inbox.get()


def _finish(done: asyncio.Future[Any], outcome: Callable[[], None]) -> None:
    if not done.cancelled():
        outcome()
