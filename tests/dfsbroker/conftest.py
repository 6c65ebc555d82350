import pytest

from tests.support.broker import BrokerProcess


@pytest.fixture
def broker(tmp_path):
    with BrokerProcess(tmp_path / "dfs") as process:
        yield process


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("dfs")) as process:
        yield process
