"""Points Django at a private PostgreSQL and Redis, which start when the first test asks for them."""

import gc
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import django
import pytest
from django.conf import settings

from secondkey.embedded.layout import Layout

if settings.configured:
    raise pytest.UsageError("Unset DJANGO_SETTINGS_MODULE: the tests must choose their own database.")

SCRATCH = Path(tempfile.mkdtemp(prefix="sk-tests-")).resolve()
SERVERS = Layout(SCRATCH)

KEPT = {"SECONDKEY_CACHE", "SECONDKEY_CHROMIUM", "SECONDKEY_SCREENSHOTS"}
for name in [name for name in os.environ if name.startswith(("SECONDKEY_", "EMAIL_", "OTEL_")) and name not in KEPT]:
    del os.environ[name]
os.environ |= {
    "DJANGO_SETTINGS_MODULE": "secondkey.settings",
    "SECONDKEY_HOME": str(SCRATCH),
    "SECONDKEY_SECRET_KEY": os.urandom(32).hex(),
    "SECONDKEY_DATABASE_CONNECTIONS": "64",
    "DATABASE_URL": SERVERS.database_url(),
    "DATABASE_OWNER_URL": SERVERS.owner_url(),
    "REDIS_URL": SERVERS.redis_url(),
    "NODE_COMPILE_CACHE": str(SCRATCH / "node"),
}
django.setup()

SUPPORT = (
    "database",
    "statements",
    "commands",
    "live",
    "browser",
    "signing_in",
    "changing_policy",
    "refunds",
    "rota",
    "audit_records",
)
pytest_plugins = ["tests.cast", *(f"tests.support.{name}" for name in SUPPORT)]

SLOW_PATHS = ("tests/client/", "tests/promises/", "tests/secondkey/", "tests/console/test_every_url.py")
SLOW_FIXTURES = {"browser", "live_site", "new_gate"}


def pytest_configure(config):
    config.embedded_servers = SERVERS


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collecting imports lives as long as the process, so the garbage collector need never go through it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_collection_modifyitems(items):
    """Workers take whole files, in this order. With the short ones last, they all finish together."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return
    sizes = Counter(item.path for item in items)
    slow = {item.path for item in items if item.nodeid.startswith(SLOW_PATHS) or SLOW_FIXTURES & {*item.fixturenames}}
    items.sort(key=lambda item: (item.path not in slow, -sizes[item.path], item.path))


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)


def pytest_xdist_auto_num_workers(config):
    """The whole suite has a process more than there are cores, as many tests wait. Chosen tests run in this one."""
    return os.cpu_count() + 1 if config.args_source == config.ArgsSource.TESTPATHS else 0


def pytest_xdist_setupnodes():
    """Or pytest-django would load the settings in each worker before this file has named that worker's servers."""
    del os.environ["DJANGO_SETTINGS_MODULE"]
