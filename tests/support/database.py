"""Fixtures for real PostgreSQL and Redis. Tests commit for real, as the application's role."""

from datetime import timedelta

import psycopg
import pytest
import redis
from django.conf import settings as django_settings
from django.db import connection
from psycopg.sql import SQL, Identifier, Literal

import secondkey.celery  # noqa: F401
from secondkey.commandline import runtime
from secondkey.database import schema
from secondkey.embedded import servers
from secondkey.embedded.layout import SUPERUSER

UNTOUCHED = ("django_migrations", "django_content_type", "auth_permission", "audit_epoch")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, settings, monkeypatch):
    """An empty settings.HOME, which subprocesses share."""
    settings.HOME = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SECONDKEY_HOME", str(settings.HOME))
    return settings.HOME


@pytest.fixture(autouse=True)
def quick_password_hashes(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher", *settings.PASSWORD_HASHERS]


@pytest.fixture(autouse=True)
def static_files_found_when_asked_for(settings):
    """Or each new test client would first look at every one of them."""
    settings.WHITENOISE_AUTOREFRESH = True


@pytest.fixture(scope="session")
def superuser(pytestconfig, django_db_blocker):
    layout = pytestconfig.embedded_servers
    with servers.running(layout), psycopg.connect(layout.database_url(SUPERUSER), autocommit=True) as superuser:
        superuser.execute("ALTER DATABASE secondkey SET synchronous_commit = off")
        superuser.execute("SET synchronous_commit = off; SET session_replication_role = replica")
        with django_db_blocker.unblock():
            schema.migrate()
        yield superuser
        runtime.disconnect()


@pytest.fixture(scope="session")
def reset_script(superuser):
    """SQL that puts every table back as the migrations left it."""
    superuser.execute("CREATE SCHEMA pristine")
    steps = [SQL("SET LOCAL lock_timeout = '20s'")]
    for (name,) in superuser.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall():
        table = Identifier(name)
        if name not in UNTOUCHED:
            steps.append(SQL("DELETE FROM {}").format(table))
            if superuser.execute(SQL("SELECT FROM {} LIMIT 1").format(table)).rowcount:
                superuser.execute(SQL("CREATE TABLE pristine.{0} AS TABLE {0}").format(table))
                steps.append(SQL("INSERT INTO {0} OVERRIDING SYSTEM VALUE TABLE pristine.{0}").format(table))
    steps.append(SQL("UPDATE audit_epoch SET value = (random() * 2 ^ 52)::bigint"))
    # A procedure keeps its plans.
    procedure = SQL("CREATE PROCEDURE pristine.reset() LANGUAGE plpgsql AS $$ BEGIN {}; END $$")
    superuser.execute(procedure.format(SQL("; ").join(steps)))
    return "CALL pristine.reset()"


@pytest.fixture(scope="session")
def redis_client(superuser):
    with redis.Redis.from_url(django_settings.REDIS_URL) as client:
        yield client


@pytest.fixture
def db(superuser, reset_script, redis_client, django_db_blocker):
    superuser.execute(reset_script)
    redis_client.flushall()
    with django_db_blocker.unblock():
        yield
        connection.close()
        stats = connection.pool.get_stats()
        if stats["pool_available"] < stats["pool_size"]:  # Threads ended without handing theirs back.
            connection.close_pool()
    superuser.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state LIKE 'idle in transaction%'")


@pytest.fixture
def transactional_db(db):
    """pytest-django's name for what `db` always is here."""


@pytest.fixture
def _django_db_helper(db):
    """What pytest-django's `django_db` mark asks for."""


@pytest.fixture
def owner(db):
    with psycopg.connect(django_settings.DATABASE_OWNER_URL, autocommit=True) as owner:
        yield owner


class Clock:
    """Moves the database's clock, for every process that uses it. Time keeps running from there."""

    def __init__(self, owner):
        self.owner = owner
        self.offset = timedelta()

    def advance(self, by):
        self.offset += by
        body = f"SELECT clock_timestamp() + make_interval(secs => {self.offset.total_seconds()})"
        replace = SQL("CREATE OR REPLACE FUNCTION gate_now() RETURNS timestamptz LANGUAGE sql VOLATILE AS {}")
        self.owner.execute(replace.format(Literal(body)))

    def now(self):
        return self.owner.execute("SELECT gate_now()").fetchone()[0]


@pytest.fixture
def clock(owner):
    def definition():
        return owner.execute("SELECT pg_get_functiondef('gate_now'::regproc)").fetchone()[0]

    original = definition()
    yield Clock(owner)
    if definition() != original:  # Replacing it has every statement that reads the time planned again.
        owner.execute(original)
