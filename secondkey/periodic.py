"""Runs a periodic job, if it is due and no process is running it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import psycopg
from django.apps import apps
from django.db import connection

from common.jobs import Job
from secondkey.database import schema

log = logging.getLogger(__name__)

JOB_LOCKS = 0x5EC0_0002
LONGEST_TICK = 60
RECORD_RUN = "INSERT INTO secondkey_job_run VALUES (%s, %s) ON CONFLICT (job) DO UPDATE SET at = excluded.at"


@cache
def jobs() -> dict[str, Job]:
    modules = [f"{app.name}.jobs" for app in apps.get_app_configs() if "." not in app.name]
    return {job.name: job for module in modules if find_spec(module) for job in import_module(module).JOBS}


def tick_seconds(job: Job) -> float:
    """A rare job is offered more often than it is due, so that one lost message does not cost it a whole turn."""
    return min(job.every_seconds, LONGEST_TICK)


class Runner:
    """Holds its jobs' locks on one connection of its own, because a job hands its pooled one back as it works."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._running: set[str] = set()
        self._connection: psycopg.Connection[Any] | None = None

    def run(self, job: Job) -> None:
        try:
            with self._alone(job.name) as holder:
                if holder and (started := _due(holder, job)):
                    job.run()
                    holder.execute(RECORD_RUN, [job.name, started])
        except Exception:
            log.exception("The job %s failed, and will be tried again.", job.name)
        finally:
            connection.close()

    @contextmanager
    def _alone(self, name: str) -> Iterator[psycopg.Connection[Any] | None]:
        holder = self._lock(name)
        try:
            yield holder
        finally:
            if holder:
                with suppress(psycopg.OperationalError):  # The lock went with the connection.
                    holder.execute("SELECT pg_advisory_unlock(%s, hashtext(%s))", [JOB_LOCKS, name])
                self._running.discard(name)

    def _lock(self, name: str) -> psycopg.Connection[Any] | None:
        with self._guard:
            if name in self._running:  # PostgreSQL would grant a session its own lock again.
                return None
            if not self._connection or self._connection.closed:
                self._connection = schema.connect()
            attempt = self._connection.execute("SELECT pg_try_advisory_lock(%s, hashtext(%s))", [JOB_LOCKS, name])
            if attempt.fetchone() != (True,):
                return None
            self._running.add(name)
            return self._connection


def _due(database: psycopg.Connection[Any], job: Job) -> datetime | None:
    """The time now, if the job is due. Half a tick early counts, or jitter would skip every other turn."""
    query = "SELECT gate_now(), (SELECT at FROM secondkey_job_run WHERE job = %s)"
    [(now, last)] = database.execute(query, [job.name]).fetchall()
    rest = timedelta(seconds=job.every_seconds - tick_seconds(job) / 2)
    return None if last and last <= now < last + rest else now


runner = Runner()
