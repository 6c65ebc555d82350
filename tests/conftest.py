import inspect
import itertools
import os
from pathlib import Path

import pytest
import uvloop

from hypercell.client.client import Client
from tests.support.cluster import RealCluster

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

SHARED = Path(__file__).resolve().parents[2] / "shared"
_namespace_numbers = itertools.count()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run an `async def` test on an event loop of its own."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    uvloop.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
    return True


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the conformance cases and outside tools are not in ../shared")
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
