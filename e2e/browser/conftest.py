"""One Chromium, and one collector for each kind of database, serve all tests. So all share one event loop."""

import shutil
import uuid
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from testbed.postgres import serve_postgres
from tests.support.browser import PEOPLE, WIDE, Team
from tests.support.collector import a_collector
from tests.support.showcase import showcase

expect.set_options(timeout=60_000)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.asyncio(loop_scope="session"), append=False)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    chromium = shutil.which("chromium") or pytest.fail("install Debian's chromium")
    # No name resolves, so neither the page nor the browser itself can reach out.
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium, args=[only_loopback, "--no-proxy-server"]
        )
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="session")
async def page(browser):
    """Fails its test if a script breaks, the security policy is broken, or anything outside is fetched."""
    context = await browser.new_context(viewport=WIDE, locale="en-GB", timezone_id="Asia/Tokyo")
    page, faults, fetched = await context.new_page(), [], []
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: faults.append(line.text))
    page.on("request", lambda request: fetched.append(request.url))
    yield page
    await context.close()
    # The browser logs each call to the API that fails, which the page must report itself.
    assert [fault for fault in faults if "Failed to load resource" not in str(fault)] == []
    assert all(url.startswith("http://127.0.0.1:") for url in fetched)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def new_team(tmp_path_factory):
    """Makes an empty namespace, in "sqlite" or "postgresql". Each collector starts when first needed."""
    collectors = {}
    async with AsyncExitStack() as stack:

        async def make(kind="sqlite"):
            if kind not in collectors:
                if kind == "sqlite":
                    location = str(tmp_path_factory.mktemp("collector") / "runs.sqlite")
                else:
                    location = stack.enter_context(serve_postgres("fsync=off")) + "/postgres?sslmode=disable"
                collectors[kind] = await stack.enter_async_context(a_collector(location, PEOPLE))
            return Team(collectors[kind], f"team-{uuid.uuid4().hex[:8]}")

        yield make


@pytest_asyncio.fixture(params=["sqlite", "postgresql"], loop_scope="session")
async def team(request, new_team):
    """An empty namespace in each kind of database."""
    return await new_team(request.param)


@pytest_asyncio.fixture(loop_scope="session")
async def any_team(new_team):
    """An empty namespace, for a test in which the database makes no difference."""
    return await new_team()


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def shown(new_team):
    """The ids of the showcase's runs, and their `team`. Tests must not change them."""
    return await showcase(await new_team())
