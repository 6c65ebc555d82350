import pytest

import hypercell


@pytest.fixture
def db(cluster, namespace):
    with hypercell.connect(dir=cluster.dir, namespace=namespace) as db:
        yield db


@pytest.fixture
def table(db):
    db.execute("CREATE TABLE t (f, g, n COUNTER) SPLIT AT ('m')")
    return db.table("t")
