import pytest

from tests.support.hyperspace import kazoo
from tests.support.zookeeper import chroot, coordinator  # noqa: F401


@pytest.fixture
def hosts(coordinator, chroot):  # noqa: F811
    return coordinator + chroot


@pytest.fixture
def zk(coordinator, chroot):  # noqa: F811
    """Another client's view of the chroot, which it creates."""
    with kazoo(coordinator) as client:
        client.chroot = client.create(chroot)
        yield client
