"""Seeded histories give the same answers here and in Cassandra, through flushes, compactions, splits and restarts.

HYPERCELL_CQL_SEED=n runs other histories than the usual ones.
"""

import os
import secrets

import uvloop

from hypercell.client.client import Client as NativeClient
from hypercell_idl.rangeserver import Compaction
from tests.cql.client import Client
from tests.cql.comparison import Comparison
from tests.cql.generated import TYPE, Call, Statements
from tests.cql.generated_indexes import IndexedStatements
from tests.cql.oracle import ASKS_CASSANDRA, REPLICATION
from tests.cql.scripts import new_keyspace
from tests.support.cluster import RealCluster

pytestmark = ASKS_CASSANDRA

FIRST_SEED = int(os.environ.get("HYPERCELL_CQL_SEED", 0))
TABLES, ROUNDS, STEPS = 8, 3, 40
SETTINGS = ("cellcache.flush_size=1000", "range.split_size=2048", "compaction.min_files=2", "scan.page_size=300")


def histories():
    """Half have conditions, half have TTLs and a clock that they move, and a third make mistakes.

    Two more have indexes. They have no TTLs, with which Cassandra's indexes lose rows.
    """
    indexed = [IndexedStatements(FIRST_SEED + at, f"i{at}", sai, conditions=False) for at, sai in enumerate([0.2, 1])]
    plain = [
        Statements(seed, f"t{seed}", conditions=seed % 2 == 1, expiry=seed % 4 >= 2, mistakes=0.02 * (seed % 3 == 0))
        for seed in range(FIRST_SEED, FIRST_SEED + TABLES)
    ]
    return [*plain, *indexed]


def take_steps(comparison, history):
    for _ in range(STEPS):
        write = history.write()
        comparison.check(write)
        comparison.check(Call(f"SELECT * FROM {history.name}", second=write.second), history.rng.choice([None, 5]))
        comparison.check(history.select(), history.rng.choice([None, 1, 2, 3, 7]))


async def compact(cluster, paths):
    """Return how many ranges the cluster has."""
    client = await NativeClient.connect(cluster.hyperspace)
    try:
        for path in paths:
            await (await client.any_table(path)).compact(Compaction.MAJOR)
        return (await client.status()).ranges
    finally:
        await client.close()


def test_histories_give_the_answers_of_cassandra(cassandra, tmp_path):
    options = [part for setting in SETTINGS for part in ("--set", setting)]
    tables, keyspace = histories(), f"cql_{secrets.token_hex(6)}"
    with RealCluster(tmp_path, *options) as cluster, new_keyspace(cassandra, name=keyspace) as (theirs, _):
        comparison = Comparison(None, theirs)
        for round in range(ROUNDS):
            with Client(cluster.cql_address) as comparison.ours:
                comparison.ours.run(f"CREATE KEYSPACE IF NOT EXISTS {keyspace} WITH {REPLICATION}")
                comparison.ours.run(f"USE {keyspace}")
                for statement in () if round else (TYPE, *(each for history in tables for each in history.schema)):
                    comparison.run(statement)
                for history in tables:
                    take_steps(comparison, history)
            ranges = uvloop.run(compact(cluster, [f"/{keyspace}/{history.name}" for history in tables[round::3]]))
            if round < ROUNDS - 1:
                stop = cluster.down if round else cluster.kill_all
                stop()
                cluster.up()
    assert ranges > 2 * TABLES
    assert comparison.answered > 10 * comparison.refused > 0
    assert comparison.rows > comparison.answered
