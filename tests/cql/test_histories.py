"""Seeded histories give the same answers here and in Cassandra, through flushes, compactions, splits and restarts.

HYPERCELL_CQL_SEED=n runs other histories than the usual ones.
"""

import os
import random
import secrets
from itertools import chain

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
from tests.views.model import SeededView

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


def views_of(history):
    """Cassandra's views drift when timestamps tie or go back, so only tables whose servers choose them have any."""
    rng, names = random.Random(history.create), [f"{history.name}_{letter}" for letter in "ab"]
    return [SeededView(rng, history.table, name, sound=True) for name in names] if history.has_conditions else []


def take_steps(comparison, history, views):
    for _ in range(STEPS):
        write = history.write()
        comparison.check(write)
        comparison.check(Call(f"SELECT * FROM {history.name}", second=write.second), history.rng.choice([None, 5]))
        for view in views:
            select = Call(f"SELECT {view.selectors(times=['ttl'])} FROM {view.name}", second=write.second)
            comparison.check(select, history.rng.choice([None, 5]))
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
    views = {history: views_of(history) for history in tables}
    with RealCluster(tmp_path, *options) as cluster, new_keyspace(cassandra, name=keyspace) as (theirs, _):
        comparison = Comparison(None, theirs)
        for round in range(ROUNDS):
            with Client(cluster.cql_address) as comparison.ours:
                comparison.ours.run(f"CREATE KEYSPACE IF NOT EXISTS {keyspace} WITH {REPLICATION}")
                comparison.ours.run(f"USE {keyspace}")
                for statement in () if round else (TYPE, *(each for history in tables for each in history.schema)):
                    comparison.run(statement)
                for view in () if round else chain(*views.values()):
                    comparison.run(view.create)
                for history in tables:
                    take_steps(comparison, history, views[history])
            ranges = uvloop.run(compact(cluster, [f"/{keyspace}/{history.name}" for history in tables[round::3]]))
            if round < ROUNDS - 1:
                stop = cluster.down if round else cluster.kill_all
                stop()
                cluster.up()
    assert ranges > 2 * TABLES
    assert comparison.answered > 10 * comparison.refused > 0
    assert comparison.rows > comparison.answered
