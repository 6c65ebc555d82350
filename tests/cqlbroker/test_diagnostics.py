"""Traces, and the tables of `system_views`, through the Python driver."""

import asyncio
import uuid

import pytest
from cassandra.cluster import Cluster

from hypercell.rpc.address import split_address
from tests.cqlbroker.rig import DRIVER_TIMEOUTS, INSERT, local_gateway
from tests.support.cql_wire import connected

QUERY = "SELECT * FROM k.t"


def traced_requests(address, version):
    host, port = split_address(address)
    with Cluster([host], port, protocol_version=version, **DRIVER_TIMEOUTS) as cluster:
        session = cluster.connect("k")
        written = session.execute(session.prepare(INSERT), (1, 2, "v"), trace=True)
        read = session.execute(QUERY, trace=True)
        assert [tuple(row) for row in read] == [(1, 2, "v")]
        assert written.get_query_trace().request_type == "Execute CQL3 prepared query"
        assert "clients" in cluster.metadata.keyspaces["system_views"].tables
        clients = session.execute("SELECT * FROM system_views.clients WHERE keyspace_name = 'k'")
        assert {(row.protocol_version, "Python" in row.driver_name) for row in clients} == {(version, True)}
        return read.get_query_trace()


@pytest.mark.parametrize("version", [4, 5])
async def test_a_driver_gets_its_trace_from_any_gateway(version):
    async with local_gateway() as (cluster, address, client):
        trace = await asyncio.to_thread(traced_requests, address, version)
        assert (trace.parameters["query"], trace.coordinator, trace.client) == (QUERY, "127.0.0.1", "127.0.0.1")
        assert [event.source_elapsed for event in trace.events] == [trace.duration]
        assert trace.duration.microseconds
        select = "SELECT duration FROM system_traces.sessions WHERE session_id = {}"
        async with connected(await cluster.start_gateway()) as other:
            assert await other.select(select.format(trace.trace_id)) == await client.select(
                select.format(trace.trace_id)
            )
            assert len(await other.select(select.format(trace.trace_id))) == 1
            for unknown in (uuid.UUID(int=trace.trace_id.int + 1), uuid.UUID(int=2**128 - 1)):
                assert await other.select(select.format(unknown)) == []


async def test_settings_have_cassandras_names():
    async with local_gateway(snapshot_auto_ttl=0) as (_, _, client):
        assert await client.select("SELECT value FROM system_views.settings WHERE name = 'auto_snapshot'") == [
            ("false",)
        ]
