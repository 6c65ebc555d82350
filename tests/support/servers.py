"""A pytest plugin with the outside servers that tests share: MinIO, HDFS and ZooKeeper.

All the tests that use one of them run on the same xdist worker, so it starts once in a run. A test uses a server if it
asks for its fixture, or has a parameter in `BY_PARAMETER`, by which its fixtures choose one.
"""

import pytest

from tests.support.hdfs import Hdfs
from tests.support.minio import Minio
from tests.support.zookeeper import ANY_SESSION_TIMEOUT, ZooKeeper

BY_PARAMETER = {"s3": "minio", "hdfs": "hdfs", "zookeeper": "zookeeper"}
ONCE = {*BY_PARAMETER.values(), "secure", "small_cluster"}  # the last two are clusters that few tests use


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in the same hook
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        chosen = {BY_PARAMETER.get(value) for value in parameters if isinstance(value, str)}
        for server in ONCE & {*item.fixturenames, *chosen}:
            item.add_marker(pytest.mark.xdist_group(server))


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with Hdfs(tmp_path_factory.mktemp("hdfs")) as server:
        yield server


@pytest.fixture(scope="session")
def zookeeper():
    """The address of a standalone ZooKeeper."""
    with ZooKeeper(**ANY_SESSION_TIMEOUT) as server:
        yield server.hosts
