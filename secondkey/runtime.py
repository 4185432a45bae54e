"""What a command needs before it can use the database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from django.conf import settings
from django.db import connection

from secondkey import environment
from secondkey.database import schema
from secondkey.embedded import servers
from secondkey.embedded.layout import Layout


@contextmanager
def services(*, migrated: bool = True) -> Iterator[list[servers.Server]]:
    """Starts or joins the embedded servers, if they are in use, and applies any migrations that are due."""
    settings.HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    with servers.running(settings.EMBEDDED) as embedded:
        if migrated:
            schema.migrate()
        import_module("secondkey.celery")  # Lower layers publish through Celery's default app.
        try:
            yield embedded
        finally:
            if embedded:
                disconnect()


def disconnect() -> None:
    """Closes the pool and ends its threads: before a fork, or before the database stops."""
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]


def use_home(home: Path) -> None:
    """Turns this process to another home and its embedded servers, whatever the environment names."""
    disconnect()
    settings.HOME = home = home.resolve()
    settings.EMBEDDED = layout = Layout(home)
    settings.DATABASE_URL, settings.DATABASE_OWNER_URL = layout.database_url(), layout.owner_url()
    settings.REDIS_URL = layout.redis_url()
    database = environment.database("DATABASE_URL", settings.DATABASE_URL)
    database["OPTIONS"] |= {name: connection.settings_dict["OPTIONS"][name] for name in ("pool", "prepare_threshold")}
    connection.settings_dict.update(database)
    os.environ["SECONDKEY_HOME"] = str(home)
    for name in ("DATABASE_URL", "DATABASE_OWNER_URL", "REDIS_URL"):
        os.environ.pop(name, None)
