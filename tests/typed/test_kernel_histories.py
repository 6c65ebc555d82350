"""Seeded histories hold the kernels to the model, whenever they flush and whatever they merge."""

import os
import random

import pytest

from hypercell.model.units import SECOND
from tests.typed.histories import DEFINITIONS, History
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
