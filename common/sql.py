"""Prepared statements for the hot paths, on Django's own connection, so they share its transactions.

Parameters are PostgreSQL's own: $1, $2. Errors are Django's, as with the ORM.
"""

from datetime import datetime
from typing import Any

import psycopg
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections


def rows(statement: str, *parameters: object) -> list[tuple[Any, ...]]:
    connection = connections[DEFAULT_DB_ALIAS]
    if connection.connection is None:
        connection.ensure_connection()
    # A cursor that is given the same statement again keeps its adapters, which are most of the cost of a wide row.
    cursors = vars(connection.connection).setdefault("cursors_by_statement", {})
    with connection.wrap_database_errors:
        if statement not in cursors:
            cursors[statement] = psycopg.RawCursor(connection.connection), statement.encode()
        cursor, encoded = cursors[statement]
        found: list[tuple[Any, ...]] = cursor.execute(encoded, parameters, prepare=True, binary=True).fetchall()
        return found


def row(statement: str, *parameters: object) -> tuple[Any, ...] | None:
    found = rows(statement, *parameters)
    return found[0] if found else None


def value(statement: str, *parameters: object) -> Any:
    found = rows(statement, *parameters)
    return found[0][0] if found else None


def now() -> datetime:
    """The database's clock: the only one that deadlines are set by or compared with."""
    moment: datetime = value("SELECT gate_now()")
    return moment


def broken_rule(error: DatabaseError) -> str | None:
    """The name of the constraint that the database enforced, if that is what went wrong."""
    cause = error.__cause__
    return cause.diag.constraint_name if isinstance(cause, psycopg.Error) else None


def release_connection() -> None:
    """Hand the connection back to the pool before a network call or a long wait."""
    connection = connections[DEFAULT_DB_ALIAS]
    if not connection.in_atomic_block:
        connection.close()
