"""A read that leaps over a counter's changes gives what a replay of each one gives."""

import random

import pytest

from hypercell.model.kernels.batch import stamp
from hypercell.model.regexps import compile_regex
from hypercell_idl.rangeserver import ScanFilter
from hypercell_rangeserver.engine.kernels.cellcache import CellCache
from hypercell_rangeserver.engine.kernels.retention import Retention
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.kernels.selection import Selection
from tests.fuzz import engine

SECOND = 10**9
COUNTERS = Selection(ScanFilter({3: []}), compile_regex)


def read(caches, retention, now):
    cursors = [cursor for cache in caches if (cursor := cache.cursor(0))]
    scan = Scan(cursors, retention, COUNTERS, [((b"", 0, b""), (b"z", 0, b""))], None, now, 2**20)
    while not scan.finished:
        scan.run()
    return scan.page().cells, scan.steps


@pytest.mark.parametrize("seed", range(20))
def test_leaps_change_no_answer(seed):
    rng = random.Random(seed)
    retention = Retention({3: ((0, 0, rng.choice([0, 20, 100])),)})
    whole, singles, moments, now = CellCache([[3]]), [], [], SECOND  # alone in its cache, a change is replayed
    for _ in range(600):
        now += rng.choices([SECOND // 10, 25 * SECOND], [100, 1])[0]
        flag = rng.choices([255, 0, 1, 2, 3], [300, 1, 1, 1, 1])[0]
        timestamp = now + rng.randint(-30, 30) * SECOND if rng.random() < (0.03 if flag == 255 else 0.5) else None
        timestamp = max(moments, default=now) if flag == 3 else timestamp
        value = rng.choices([b"1", b"-7", b"=40", b"%d" % (2**63 - 1)], [30, 10, 1, 1])[0]
        cell = rng.choice([b"a", b"b"]), b"n", b"", value, timestamp, flag
        cells, now = stamp(engine.packed([cell]), engine.FAMILIES, b"", engine.END, now)
        whole.insert(cells)
        if rng.random() < 0.01:
            whole.retract(cells)
        else:
            singles.append(CellCache([[3]]))
            singles[-1].insert(cells)
        moments.append(now)
    for moment in [*rng.sample(moments, 30), now]:
        (leapt, few), (replayed, all) = read([whole], retention, moment), read(singles, retention, moment)
        assert leapt == replayed
    assert few < all * 0.7
