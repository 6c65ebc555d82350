"""A flush that fails leaves no file behind, though its server lives on."""

import pytest

from hypercell.model.errors import Code, Unavailable
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.lifecycle import maintenance
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.waiting import until


@pytest.mark.parametrize("lost", ["create", "append", "finish"])
@pytest.mark.parametrize("calls_refused", [0, 10])
async def test_a_file_that_a_dying_dfs_broker_left_is_removed(lost, calls_refused, monkeypatch):
    monkeypatch.setattr(maintenance, "RETRY_SECONDS", 0.01)
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, (b"row", b"f", b"", b"value"))
        server, refusals = cluster["rs1"], None
        incarnation, call = server.incarnation, server.storage.call

        def call_a_broker_that_dies(function, *arguments, **options):
            nonlocal refusals
            if refusals is None and function.__name__ == lost:
                refusals = calls_refused
                return call(function, *arguments, lose_reply=True)
            if refusals and function.__name__ == "delete":
                refusals -= 1
                raise Unavailable(Code.COMM_NOT_CONNECTED, "the broker is down")
            return call(function, *arguments, **options)

        server.storage.call = call_a_broker_that_dies
        await table.compact(Compaction.MINOR)
        assert refusals is not None
        await until(cluster.has_no_leaks)
        assert server.incarnation is incarnation
        assert await values(table) == [(b"row", b"value")]
