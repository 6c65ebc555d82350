"""After any history, each view equals its query over its table, with the same write times and TTLs.

HYPERCELL_VIEW_SEEDS=n runs more histories than the usual ones.
"""

import contextlib
import os
import random
from collections import Counter

import pytest

from hypercell.cql.errors import InvalidRequest
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.serving.views import base_range, steps
from tests.cql.generated import TYPE, Statements
from tests.views.cluster import ViewCluster
from tests.views.model import SeededView

pytestmark = pytest.mark.long

SEEDS = int(os.environ.get("HYPERCELL_VIEW_SEEDS", "3"))
STEPS = 70
WEIGHTS = {"write": 100, "tick": 12, "compact": 6, "split": 4, "new view": 3, "fail": 4, "restart": 1, "crash": 1}
WEIGHTS["merge"] = 5
FAILPOINTS = ("view.delivered", "view.rows_swept", "view.sweep_logged", "flush.written", "flush.committed")


class History:
    def __init__(self, cluster, seed):
        self.cluster, self.rng, self.views, self.counts = cluster, random.Random(seed), [], Counter()
        self.statements = Statements(seed, "t", conditions=seed % 2 == 1, expiry=seed % 3 > 0)

    async def start(self):
        grace = (
            f" {'AND' if 'WITH' in self.statements.create else 'WITH'} gc_grace_seconds = {self.rng.choice([2, 999])}"
        )
        await self.cluster.run(TYPE, self.statements.create + grace)
        for _ in range(3):
            await self.add_view()

    async def add_view(self):
        if len(self.views) > 3:
            await self.cluster.cql(f"DROP MATERIALIZED VIEW {self.views.pop(0).name}")
        self.counts["views"] += 1
        self.views.append(view := SeededView(self.rng, self.statements.table, f"v{self.counts['views']}"))
        await self.cluster.cql(view.create)
        await self.cluster.until_built(view.name)

    async def write(self):
        call = self.statements.write()
        with contextlib.suppress(InvalidRequest):  # such as an index past the end of a list
            await self.cluster.cql(call.text, *call.values)
        return call

    async def check(self, after):
        cluster = self.cluster
        for view in self.views:
            base, table = await cluster.cql(view.query_of_base), cluster.runner.backend.schema.tables["k"][view.name]
            shown = [*(await cluster.cql(f"SELECT {view.selectors()} FROM {view.name}")).values()]
            assert shown == view.expected(base.values(), table), f"{view.create}\nafter {after}"
            self.counts["rows"] += len(shown)


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_views_equal_their_queries_whatever_the_cluster_does(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(steps, "STEP_BYTES", rng.choice([1, 600, steps.STEP_BYTES]))
    monkeypatch.setattr(base_range, "STINT_SECONDS", rng.choice([0.003, base_range.STINT_SECONDS]))
    async with ViewCluster(1 + seed % 2, seed=seed, cellcache_flush_size=rng.choice([3000, 10**7])) as cluster:
        history = History(cluster, seed)
        await history.start()
        for step in rng.choices([*WEIGHTS], [*WEIGHTS.values()], k=STEPS):
            done = step
            if step == "write":
                done = await history.write()
            elif step == "tick":
                await cluster.let_time_pass(rng.choice([1, 3, 10, 30]))
            elif step == "compact":
                await cluster.compact(rng.choice([Compaction.MINOR, *Compaction]))
            elif step == "split":
                await cluster.split()
            elif step == "merge":
                await cluster.merge()
            elif step == "new view":
                await history.add_view()
            elif step == "fail":
                async with cluster.failing_at(rng.choice(FAILPOINTS)):
                    done = [await history.write() for _ in range(3)]
                await cluster.until_caught_up()
            else:
                await (cluster.restart("rs1") if step == "restart" else cluster.crash_and_restart())
            await history.check(done)
        assert history.counts["rows"] > STEPS / 2
