"""Seeded histories hold a cluster to the model, through flushes, compactions, splits, merges, restarts and crashes."""

import os
import random

import pytest

from hypercell.model.units import SECOND
from hypercell_idl.rangeserver import Compaction
from tests.cql.samples import USER_TYPES
from tests.support.clock import START
from tests.typed.cluster import TypedCluster
from tests.typed.histories import DEFINITIONS, History

pytestmark = pytest.mark.long

SEEDS = int(os.environ.get("HYPERCELL_TYPED_SEEDS", "2"))
STEPS = 200
WEIGHTS = {"write": 100, "read": 40, "tick": 12, "compact": 8, "split": 6, "alter": 2, "restart": 1, "crash": 1}
WEIGHTS["merge"] = 4


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", DEFINITIONS)
async def test_answers_are_the_models_whatever_the_cluster_does(name, seed):
    history, rng = History(seed, name, START // SECOND), random.Random(seed)
    sizes = {"cellcache_flush_size": rng.choice([2000, 10**7]), "scan_page_size": rng.choice([200, 10**6])}
    async with TypedCluster(servers=1 + seed % 2, seed=seed, **sizes) as cluster:
        await cluster.run(*USER_TYPES)
        grace = f"gc_grace_seconds = {history.table.options.gc_grace_seconds}"
        rows = await cluster.create_typed(
            f"{DEFINITIONS[name]} {'AND' if 'WITH' in DEFINITIONS[name] else 'WITH'} {grace}"
        )
        for step in rng.choices([*WEIGHTS], [*WEIGHTS.values()], k=STEPS):
            if step == "write":
                await history.write(rows)
            elif step == "read":
                await history.check_read(rows)
            elif step == "tick":
                await cluster.let_time_pass(rng.choice([1, 1, 1, 2, 5]))
                history.model.second = cluster.clock.now // SECOND
            elif step == "compact":
                await cluster.compact(rng.choice([Compaction.MINOR, *Compaction]))
            elif step == "split":
                await cluster.split()
            elif step == "merge":
                await cluster.merge()
            elif step == "alter":
                await cluster.run(alteration(history.table, rng))
                history.model.alter((rows := await cluster.open()).table)
            else:
                await (cluster.restart("rs1") if step == "restart" else cluster.crash_and_restart())
                await history.check_everything(rows)
        await history.check_everything(rows)
        await cluster.compact()
        await history.check_everything(rows)


def alteration(table, rng):
    droppable = [column for column in table.columns if not column.is_primary_key and column.name != "p"]
    if len(droppable) > 2 and not table.has_counters and rng.random() < 0.3:
        return f"ALTER TABLE t DROP {rng.choice(droppable).name}"
    return f"ALTER TABLE t WITH gc_grace_seconds = {rng.choice([0, 1, 3, 1000])}"
