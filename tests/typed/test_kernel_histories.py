"""Seeded histories hold the kernels to the model, whenever they flush and whatever they merge."""

import os
import random

import pytest

from hypercell.model.units import SECOND
from hypercell.typed.requests import Action, Assignment, Change, Element, Query, Read, Selector, Write
from tests.typed.cluster import int32
from tests.typed.histories import DEFINITIONS, History, mutation_of, split_rows, table_of
from tests.typed.kernel_table import START_SECOND, KernelTable

SEEDS = int(os.environ.get("HYPERCELL_TYPED_SEEDS", "6"))
STEPS = 250


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", DEFINITIONS)
async def test_answers_are_the_models(name, seed):
    history, rng = History(seed, name, START_SECOND), random.Random(seed)
    rows = KernelTable(
        history.table,
        block_size=rng.choice([1, 200, 1000, 65536]),
        page_size=rng.choice([1, 200, 10**6]),
        most_steps=rng.choice([1, 20, 10**6]),
        piece_size=rng.choice([1, 300, 10**6, 10**6]),
    )
    rows.keeps_blocks, flush_rate = rng.random() < 0.5, rng.choice([0, 2, 10, 30])
    for step in rng.choices(
        ["write", "read", "tick", "flush", "merge", "alter"], [100, 40, 12, flush_rate, 4, 1], k=STEPS
    ):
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
            await history.check_everything(rows)
        else:
            rows.alter(history.altered())
    await history.check_everything(rows)
    rows.flush()
    rows.merge()
    await history.check_everything(rows)


async def test_an_elements_own_lapsed_tombstone_hides_no_other_element():
    rows = KernelTable(table_of("(k int PRIMARY KEY, m map<int, int>)", gc_grace_seconds=0))
    for key in (1, 2):
        put = Assignment(2, Action.SET, int32(key), Element(int32(key)))
        rows.apply(mutation_of(rows.layout.table, Write(Change.UPDATE, (int32(0),), (), (put,), timestamp=1)))
    rows.flush()
    delete = Assignment(2, Action.DELETE, None, Element(int32(1)))
    rows.apply(mutation_of(rows.layout.table, Write(Change.UPDATE, (int32(0),), (), (delete,), timestamp=2)))
    rows.now += 2 * SECOND
    page = await rows.read(Read(Query((Selector(2),))))
    assert split_rows(page.rows, page.count) == [(int32(1) + (int32(4) + int32(2)) * 2,)]
