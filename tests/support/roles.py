"""Roles for tests, and the real driver logged in as one."""

import contextlib
import functools

import bcrypt
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster

from tests.support.waiting import PATIENCE


def password_of(name):
    return f"{name}'s sésame: 7"


@functools.cache
def cheap_hash(password):
    """At Cassandra's default cost, which is a quarter of ours."""
    return bcrypt.hashpw(password.encode(), bcrypt.gensalt(10, b"2a")).decode()


def create_user(session, name, *grants):
    session.execute(f"CREATE USER '{name}' WITH HASHED PASSWORD '{cheap_hash(password_of(name))}'")
    for grant in grants:
        session.execute(f"GRANT {grant} TO '{name}'")


@contextlib.contextmanager
def logged_in(cluster, name, password=None, **options):
    login = PlainTextAuthProvider(name, password_of(name) if password is None else password)
    timeouts = {"connect_timeout": PATIENCE, "control_connection_timeout": PATIENCE}
    options = {"protocol_version": 5, "schema_metadata_enabled": False, **timeouts, **options}
    with Cluster(port=cluster.cql_port, auth_provider=login, **options) as driver:
        yield driver.connect()
