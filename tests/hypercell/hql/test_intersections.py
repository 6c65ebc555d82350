import itertools
import random

import pytest

from hypercell.hql.intersections import common_cells, common_rows
from hypercell.model.errors import HypercellError
from hypercell.model.scanspec import CellInterval, RowInterval

IDS = {b"z": 1, b"a": 2}
ROWS = [b"a", b"aa", b"b", b"c", b"d"]
KEYS = list(itertools.product(ROWS, [1, 2], [b"", b"p", b"q"]))


def key_of(row, column):
    family, colon, qualifier = column.partition(b":")
    return (row, IDS[family], qualifier)[: 2 + bool(colon)]


def holds(start, start_inclusive, key, end, end_inclusive):
    after = not start or key[: len(start)] > start or (start_inclusive and key[: len(start)] == start)
    return after and (not end or key[: len(end)] < end or (end_inclusive and key[: len(end)] == end))


def rows_in(intervals):
    def bound(row):
        return (row,) if row else ()

    return {
        row
        for i in intervals
        for row in ROWS
        if holds(bound(i.start), i.start_inclusive, (row,), bound(i.end), i.end_inclusive)
    }


def keys_in(intervals):
    def bounds(i):
        return (i.start_row and key_of(i.start_row, i.start_column)), (i.end_row and key_of(i.end_row, i.end_column))

    return {
        k for i in intervals for k in KEYS if holds(bounds(i)[0], i.start_inclusive, k, bounds(i)[1], i.end_inclusive)
    }


def test_rows_meet_all_conditions():
    seeded = random.Random(1)

    def interval():
        start, end = sorted(seeded.sample(ROWS, 2))
        start, end = seeded.choice([start, start, b""]), seeded.choice([end, end, b""])
        return RowInterval(start, seeded.random() < 0.5, end, seeded.random() < 0.5)

    for _ in range(300):
        conditions = [[interval() for _ in range(seeded.randint(1, 2))] for _ in range(seeded.randint(2, 3))]
        assert rows_in(common_rows(conditions)) == set.intersection(*map(rows_in, conditions)), conditions


def test_cells_meet_all_conditions():
    seeded = random.Random(2)

    def one_sided():
        bound = seeded.choice(ROWS[:2]), seeded.choice([b"z", b"z:", b"z:p", b"a", b"a:q"]), seeded.random() < 0.5
        return CellInterval(*bound) if seeded.random() < 0.5 else CellInterval(b"", b"", True, *bound)

    for _ in range(300):
        conditions = [[one_sided()] for _ in range(seeded.randint(2, 3))]
        assert keys_in(common_cells(conditions, IDS)) == set.intersection(*map(keys_in, conditions)), conditions


def test_the_work_is_bounded():
    with pytest.raises(HypercellError, match="at most"):
        common_rows([[RowInterval()] * 20] * 10)
