import re

import pytest

from tests.support.broker import BrokerProcess


@pytest.fixture
def name(request):
    """A name for folders and logs that no other test uses."""
    return re.sub(r"\W", "_", request.node.name)


@pytest.fixture
def broker(tmp_path):
    with BrokerProcess(tmp_path / "dfs") as process:
        yield process


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("dfs")) as process:
        yield process


@pytest.fixture(scope="session")
def s3_broker(minio):
    with BrokerProcess(f"{minio.url}/shared/root", minio.env) as process:
        yield process


@pytest.fixture(scope="session")
def hdfs_broker(hdfs):
    with BrokerProcess(f"{hdfs.url}/shared/root", hdfs.env) as process:
        yield process
