"""`drain`, `evict`, and the address under which a server joins."""

import pytest

from hypercell.client.client import Client
from hypercell.runtime.settings import Settings
from hypercell.service.options import MemberOptions
from hypercell.supervisor.ports import reserve
from tests.support.cluster import RealCluster, hypercell
from tests.support.local import put, schema_of, values

ROWS = [b"a", b"b", b"c", b"d"]


def refusal(*arguments):
    result = hypercell(*arguments)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr


async def test_drain_empties_a_server_but_not_the_last(tmp_path):
    with RealCluster(tmp_path, "--range-servers", "2") as cluster:
        client = await Client.connect(cluster.hyperspace)
        try:
            await client.create_table("/t", schema_of(f={}), ROWS)
            table = await client.table("/t")
            await put(table, *((row, b"f", b"", row) for row in ROWS))
            assert {split.server for split in await table.splits()} == {"rs1", "rs2"}
            drained = hypercell("drain", "--dir", tmp_path, "rs1")
            assert (drained.returncode, drained.stdout) == (0, "rs1 has no ranges, and gets none until it restarts\n")
            assert "no other range server" in refusal("drain", "--hyperspace", cluster.hyperspace, "rs2")
            assert "no range server is named 'rs9'" in refusal("drain", "--dir", tmp_path, "rs9")
            assert {split.server for split in await table.splits()} == {"rs2"}
            assert await values(table) == [(row, row) for row in ROWS]
        finally:
            await client.close()


def test_drain_and_evict_say_what_is_wrong(tmp_path):
    assert "no cluster is running" in refusal("drain", "--dir", tmp_path, "rs1")
    assert "--dir --hyperspace is required" in refusal("drain", "rs1")
    with reserve() as absent:
        assert "the origin is empty" in refusal("evict", "--hyperspace", absent, "")
        assert f"no answer from {absent}" in refusal("evict", "--hyperspace", absent, "origin")


@pytest.mark.parametrize(
    ("advertise", "given_out"),
    [
        ("", "0.0.0.0:7"),
        ("node", "node:7"),
        ("node:8", "node:8"),
        ("::1", "[::1]:7"),
        ("[::1]", "[::1]:7"),
        ("[::1]:8", "[::1]:8"),
    ],
)
def test_an_advertised_address_takes_the_listening_port_unless_it_has_one(advertise, given_out):
    assert MemberOptions("rs1", "0.0.0.0:0", Settings(), advertise=advertise).advertised("0.0.0.0:7") == given_out


@pytest.mark.parametrize(
    ("role", "options", "complaint"),
    [
        ("master", ["--listen=0.0.0.0:0"], "--listen 0.0.0.0:0 does not say where others reach this machine"),
        ("rangeserver", ["--listen=[::]:0"], "give that in --advertise"),
        ("rangeserver", ["--advertise=0.0.0.0"], "--advertise 0.0.0.0 does not say"),
        ("rangeserver", ["--advertise=localhost:0"], "no one can reach port 0"),
        ("rangeserver", ["--advertise=localhost:x"], "not an address of the form HOST:PORT"),
    ],
)
def test_an_address_that_no_one_could_call_is_refused(role, options, complaint):
    # A server listens only once its DFS broker has answered, so even a broken guard would not get that far.
    with reserve() as absent:
        peers = [f"--dfs-broker={absent}", f"--hyperspace={absent}"]
        assert complaint in refusal("serve", role, "--insecure", *peers, *options)
