import itertools

import pytest

import hypercell
from tests.cql.oracle import REPLICATION
from tests.support.cluster import RealCluster

_numbers = itertools.count()


@pytest.fixture(scope="session")
def small_cluster(tmp_path_factory):
    """Two servers, with pages and ranges so small that a little data has many."""
    options = "--range-servers=2", "--monitor-port=0", "--set=scan.page_size=16384", "--set=range.split_size=4000000"
    with RealCluster(tmp_path_factory.mktemp("analytics"), *options) as running:
        yield running


@pytest.fixture
def db(small_cluster):
    with hypercell.connect(dir=small_cluster.dir) as root:
        yield root.namespace(f"test{next(_numbers)}", create=True)


@pytest.fixture
def create(db):
    def create(name="t", families="f, g, n COUNTER", splits="SPLIT AT ('h', 'p')"):
        db.execute(f"CREATE TABLE {name} ({families}) {splits}")
        return db.table(name)

    return create


@pytest.fixture
def table(create):
    return create()


@pytest.fixture
def keyspace(small_cluster):
    with hypercell.connect(dir=small_cluster.dir) as root:
        root.cql(f"CREATE KEYSPACE {(name := f'typed{next(_numbers)}')} WITH {REPLICATION}")
        yield root.namespace(name)


@pytest.fixture
def create_typed(keyspace):
    def create_typed(definition, name="t"):
        keyspace.cql(f"CREATE TABLE {name} {definition}")
        return keyspace.table(name)

    return create_typed
