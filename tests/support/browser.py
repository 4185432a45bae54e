"""A real browser, and the site served from the test's own process."""

import asyncio
import threading
from contextlib import contextmanager

import pytest

from tests.support import programs
from tests.support.waiting import until

QUIET = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--disable-gpu", "--no-first-run"),
]


@pytest.fixture(scope="session")
def chromium():
    """Playwright's event loop would break `asyncio.run`, so it counts as running only in modules that use `browser`."""
    from playwright.sync_api import sync_playwright

    path = programs.chromium()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)  # The database may be set up next.
        yield browser, loop
        asyncio._set_running_loop(loop)


@pytest.fixture(scope="module")
def browser(chromium):
    browser, loop = chromium
    asyncio._set_running_loop(loop)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield browser
    asyncio._set_running_loop(None)


@pytest.fixture
def page(browser):
    """Fails its test if a script throws, or if the content security policy blocks something."""
    problems = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        yield page
    assert not problems


@contextmanager
def served():
    from secondkey.processes import web
    from secondkey.web.handler import Handler

    address, server = web.free_address("127.0.0.1", 0), web.Server(Handler())
    thread = threading.Thread(target=server.run, args=[[address.listen()]], daemon=True)
    thread.start()
    try:
        yield address
    finally:
        server.stop()
        thread.join(10)


@pytest.fixture(scope="session")
def site_address():
    with served() as address:
        yield address


@pytest.fixture
def live_site(db, site_address, settings):
    """The address of the web application on this test's database and settings. No worker runs."""
    settings.SECONDKEY_URL = site_address.url
    until(site_address.is_healthy)
    return site_address.url
