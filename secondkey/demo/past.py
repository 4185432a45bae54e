"""Acting in the past, by moving the database's clock. Only for a database that nothing else is using yet."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import psycopg
from django.conf import settings

from common import sql

# A sequence holds the offset, since replacing the function at each step would have every statement planned again.
_SET_BACK = """
SET synchronous_commit = off;
CREATE SEQUENCE demo_seconds_ago; GRANT SELECT ON demo_seconds_ago TO PUBLIC;
CREATE OR REPLACE FUNCTION gate_now() RETURNS timestamptz LANGUAGE sql VOLATILE
AS 'SELECT clock_timestamp() - make_interval(secs => last_value) FROM demo_seconds_ago'
"""


class Past:
    """Steps are played in order of time, and a step can plan more."""

    def __init__(self, owner: psycopg.Connection[Any], start: datetime) -> None:
        self._owner = owner
        self._steps: list[tuple[datetime, int, Callable[[], object]]] = []
        self._numbers = itertools.count()
        self._seconds_ago = self._since(start)
        self._go_to(start)

    def plan(self, at: datetime, step: Callable[[], object]) -> None:
        heapq.heappush(self._steps, (at, next(self._numbers), step))

    def play(self) -> None:
        while self._steps:
            at, _, step = heapq.heappop(self._steps)
            self._go_to(at)
            step()

    def _go_to(self, at: datetime) -> None:
        self._seconds_ago = min(self._seconds_ago, self._since(at))  # the log's times must never fall
        self._owner.execute("SELECT setval('demo_seconds_ago', %s)", [self._seconds_ago])

    @staticmethod
    def _since(at: datetime) -> int:
        return int((datetime.now(UTC) - at).total_seconds())


@contextmanager
def back_in(start: datetime) -> Iterator[Past]:
    with psycopg.connect(settings.DATABASE_OWNER_URL, autocommit=True) as owner:
        [(true_clock,)] = owner.execute("SELECT pg_get_functiondef('gate_now'::regproc)").fetchall()
        owner.execute(_SET_BACK)
        sql.rows("SELECT set_config('synchronous_commit', 'off', false)")
        try:
            yield Past(owner, start)
        finally:
            owner.execute(true_clock)
            owner.execute("DROP SEQUENCE demo_seconds_ago")
