"""Django's PostgreSQL backend, with a pool that passes over dead connections without asking the server."""

import select
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool


class DatabaseWrapper(base.DatabaseWrapper):
    pool: ConnectionPool | None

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
