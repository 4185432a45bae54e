"""Django's PostgreSQL backend, with a pool that passes over dead connections without asking the server."""

import select
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool

# A prepared statement's plan is kept, as is a trigger's. One that read a whole table, because it was small then, would
# go on doing so through a burst of work, until the next ANALYZE. Nothing here runs long enough to repay compiling it.
_KEEP_TO_INDEXES = "SET enable_seqscan = off; SET jit = off"


class DatabaseWrapper(base.DatabaseWrapper):
    pool: ConnectionPool | None

    def _configure_connection(self, connection: psycopg.Connection[Any]) -> bool:
        super()._configure_connection(connection)  # type: ignore[misc]
        connection.execute(_KEEP_TO_INDEXES)
        return True

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        while True:
            connection = super().get_new_connection(conn_params)
            if not self.pool or not _hung_up(connection):
                return connection
            connection.close()
            self.pool.putconn(connection)


def _hung_up(connection: psycopg.Connection[Any]) -> bool:
    """A server says nothing on an idle connection but goodbye."""
    watcher = select.poll()
    watcher.register(connection.fileno(), select.POLLIN)
    return bool(watcher.poll(0))
