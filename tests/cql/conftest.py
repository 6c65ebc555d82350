import secrets

import pytest

from tests.cql.oracle import Oracle
from tests.support.cassandra import cassandra  # noqa: F401 - a fixture


@pytest.fixture(scope="session")
def oracle(cassandra):  # noqa: F811
    """A connection to Cassandra, in a new keyspace."""
    with Oracle(cassandra, f"cql_{secrets.token_hex(6)}") as connected:
        yield connected
