"""One broker takes the port from another, as under systemd."""

import contextlib
import signal

from hypercell.service.roles import DISMISSED_STATUS
from hypercell.service.socket_handoff import claim
from tests.support.thrift import Entry, Wire, client_on, encoded, stored
from tests.support.thrift_broker import ThriftBroker
from tests.support.waiting import PATIENCE


def test_a_broker_outlasts_a_failed_successor_and_retires_in_time_for_a_good_one(cluster, namespace):
    with ThriftBroker(cluster.hyperspace, "--set", "thrift.retire_timeout=0.5") as old:
        address = f"127.0.0.1:{old.port}"
        handoff = claim("thriftbroker", address)
        for each in (*handoff.listeners, handoff.link):
            each.close()
        with contextlib.closing(client_on(wire := Wire(old.port))) as client:
            ns = client.namespace_open(namespace)
            client.hql_query(ns, "CREATE TABLE t (c)")
            client.mutator_set_cells(client.mutator_open(ns, "t", 0, 0), encoded("", [Entry(b"buffered", b"c")]))
            with ThriftBroker(cluster.hyperspace, "--listen", address, "--take-over") as new:
                assert (old.process.wait(PATIENCE), wire.was_closed()) == (DISMISSED_STATUS, True)
                with contextlib.closing(client_on(Wire(old.port))) as later:
                    assert [cell.row for cell in stored(later, later.namespace_open(namespace))] == [b"buffered"]
                new.process.send_signal(signal.SIGTERM)
                assert new.process.wait(PATIENCE) == 0
