"""Why pyproject.toml caps kazoo: `Link` uses private names, for what kazoo's public interface does not offer."""

import inspect

from kazoo.client import KazooClient


def test_its_socket_can_be_reached_to_leave_a_server_that_has_gone_silent():
    assert KazooClient()._connection._socket is None


def test_connecting_can_be_wrapped_to_learn_the_session_timeout_that_the_server_granted():
    connect = KazooClient()._connection._connect
    assert [*inspect.signature(connect).parameters] == ["host", "hostip", "port"]
    assert "return read_timeout, connect_timeout" in inspect.getsource(connect)


def test_its_watchers_can_be_reached_to_drop_those_of_a_closed_connection():
    client = KazooClient()
    assert client._data_watchers["/a"] == client._child_watchers["/a"] == set()
