"""Seeded histories hold indexed reads to the model, which knows nothing of indexes."""

import os
import random

import pytest
from msgspec.structs import replace

from hypercell.cql.schema.indexes import target_text
from hypercell.model.units import SECOND
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine.index_choice import IndexChoice
from hypercell_rangeserver.engine.store import encoder
from tests.cql.samples import USER_TYPES
from tests.support.clock import START
from tests.typed.cluster import TypedCluster
from tests.typed.histories import DEFINITIONS
from tests.typed.indexed_histories import IndexedHistory
from tests.typed.kernel_table import START_SECOND, KernelTable

SEEDS = int(os.environ.get("HYPERCELL_TYPED_SEEDS", "3"))
NAMES = [name for name in DEFINITIONS if name != "counters"]


@pytest.mark.parametrize("seed", sorted({*range(SEEDS - 1), 11}))  # 11 keeps the blocks that hits have read
@pytest.mark.parametrize("name", NAMES)
async def test_indexed_reads_give_the_models_answers(name, seed, monkeypatch):
    history, rng = IndexedHistory(seed, name, START_SECOND), random.Random(seed)
    monkeypatch.setattr(encoder, "TERM_RUN_BYTES", rng.choice([0, 10**9]))
    rows = KernelTable(
        replace(history.table, indexes=history.some_indexes()),
        block_size=rng.choice([1, 200, 1000, 65536]),
        page_size=rng.choice([1, 200, 10**6]),
        most_steps=rng.choice([1, 20, 10**6]),
        piece_size=rng.choice([1, 300, 10**6, 10**6]),
    )
    rows.keeps_blocks, flush_rate = rng.random() < 0.5, rng.choice([0, 2, 10, 30])
    weights = {"write": 100, "read": 100, "tick": 6, "flush": flush_rate, "merge": 6, "alter": 1}
    for step in rng.choices([*weights], [*weights.values()], k=300):
        if step == "write":
            await history.write(rows)
        elif step == "read":
            await history.check_read(rows)
        elif step == "tick":
            history.model.second += rng.choice([1, 1, 1, 2, 5])
            rows.now = history.model.second * SECOND
        elif step == "flush":
            rows.flush()
        elif step == "merge":
            rows.merge(*sorted(rng.choices(range(len(rows.stores) + 1), k=2)))
        else:
            rows.flush()
            rows.alter(replace(history.altered(), indexes=history.some_indexes()))
    assert rows.guided_scans > 20


@pytest.mark.long
@pytest.mark.parametrize("seed", range(max(SEEDS // 3, 1)))
async def test_indexes_come_and_go_whatever_the_cluster_does(seed, monkeypatch):
    name = NAMES[-1 - seed % len(NAMES)]
    history, rng = IndexedHistory(seed, name, START // SECOND), random.Random(seed)
    guided, guide = [], IndexChoice.guide

    async def noting(*arguments):
        guided.append(await guide(*arguments))
        return guided[-1]

    monkeypatch.setattr(IndexChoice, "guide", noting)
    weights = {"write": 100, "read": 100, "compact": 6, "split": 4, "index": 6, "restart": 1, "crash": 1}
    async with TypedCluster(servers=2 - seed % 2, seed=seed, cellcache_flush_size=4000) as cluster:
        await cluster.run(*USER_TYPES)
        rows = await cluster.create_typed(DEFINITIONS[name])
        history.model.alter(rows.table)
        for step in [*["write"] * 30, "compact", "indexes", *rng.choices([*weights], [*weights.values()], k=160)]:
            if step == "write":
                await history.write(rows)
            elif step == "read":
                await history.check_read(rows)
            elif step == "compact":
                await cluster.compact(rng.choice([Compaction.MINOR, *Compaction]))
            elif step == "split":
                await cluster.split()
            elif step in ("index", "indexes"):
                for index in history.some_indexes() if step == "indexes" else rng.sample(history.some_indexes(), 1):
                    create = f"CREATE INDEX {index.name} ON t ({target_text(rows.table, index)})"
                    await cluster.run(f"DROP INDEX {index.name}" if index in rows.table.indexes else create)
                rows = await cluster.open()
            else:
                await (cluster.restart("rs1") if step == "restart" else cluster.crash_and_restart())
    assert sum(guided) > 20
