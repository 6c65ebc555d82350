import asyncio
import inspect
import itertools
import os
import signal
from pathlib import Path

import pytest
import uvloop

from hypercell.client.client import Client
from tests.support.cluster import RealCluster
from tests.support.no_skips import NO_SHARED

pytest_plugins = ["tests.support.servers"]

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # with it, each of a thousand processes would compile the sources anew

SHARED = Path(__file__).resolve().parents[2] / "shared"
ASYNC_TEST_SECONDS = float(os.environ.get("HYPERCELL_TEST_SECONDS", 240))
_namespace_numbers = itertools.count()


def pytest_configure():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as on Ctrl-C, fixtures then stop what they started
    signal.signal(signal.SIGINT, signal.default_int_handler)  # in a background job, children would ignore it


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run an `async def` test on an event loop of its own."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    uvloop.run(_bounded(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})))
    return True


async def _bounded(test):
    """pytest-timeout raises inside some callback, where the loop swallows it. So a test that hangs is ended here."""
    running = asyncio.ensure_future(test)
    await asyncio.wait([running], timeout=ASYNC_TEST_SECONDS)
    if not running.done():
        waits = "\n".join(sorted(" > ".join(_awaited(task.get_coro())) for task in asyncio.all_tasks()))
        running.cancel()
        await asyncio.wait([running], timeout=10)
        pytest.fail(f"the test hangs; its tasks wait in:\n{waits}", pytrace=False)
    running.result()


def _awaited(coroutine):
    while frame := getattr(coroutine, "cr_frame", None):
        yield f"{frame.f_code.co_qualname}:{frame.f_lineno}"
        coroutine = coroutine.cr_await


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(NO_SHARED)
    return SHARED


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Real processes, shared by the tests that do not harm them."""
    directory = tmp_path_factory.mktemp("cluster")
    (directory / "files").mkdir()
    with RealCluster(directory, "--set", f"thrift.files_dir={directory / 'files'}") as running:
        yield running


@pytest.fixture
def namespace(cluster):
    """The path of a new, empty namespace."""
    path = f"/test{next(_namespace_numbers)}"

    async def create():
        client = await Client.connect(cluster.hyperspace)
        try:
            await client.create_namespace(path)
        finally:
            await client.close()

    uvloop.run(create())
    return path
