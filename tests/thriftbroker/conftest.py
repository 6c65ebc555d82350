from contextlib import ExitStack, closing

import pytest

from tests.support.thrift import Wire, client_on, idl
from tests.support.thrift_broker import ThriftBroker


@pytest.fixture
def dial(cluster):
    """Open a socket to the broker, from a loopback address of the test's choice."""
    with ExitStack() as stack:
        yield lambda source="127.0.0.1", port=cluster.thrift_port: stack.enter_context(closing(Wire(port, source)))


@pytest.fixture
def own_broker(cluster):
    with ThriftBroker(cluster.hyperspace) as broker:
        yield broker


@pytest.fixture
def client(dial):
    return client_on(dial())


@pytest.fixture
def root(client):
    return client.namespace_open("/")


@pytest.fixture
def ns(client, namespace):
    """The handle of a new namespace, whose table `t` has the families a, b and the counter n."""
    handle = client.namespace_open(namespace)
    families = {name: idl.ColumnFamilySpec(name) for name in "abn"}
    families["n"].options = idl.ColumnFamilyOptions(counter=True)
    client.table_create(handle, "t", idl.Schema(column_families=families))
    return handle
