"""The checker, on small histories whose verdict is plain."""

import pytest

from tests.chaos.history import Read, Write, cells_of, check

ONE = Write(b"1", (b"p",), 1, 2)
BOTH_ROWS = Write(b"2", (b"p", b"q"), 3, 4)
FAILED = Write(b"3", (b"p", b"q"), 5, None)
WRITES = [ONE, BOTH_ROWS, FAILED]


def row(key, *writes, count=None):
    halves = sorted(cell for write in writes for cell in cells_of(write.id, key)[:2])
    return [*halves, (key, b"n", b"", b"%d" % (len(writes) if count is None else count))]


def read(began, ended, cells, first=b"p", last=b"q"):
    return Read(first, last, began, ended, cells)


P, Q = row(b"p", ONE, BOTH_ROWS), row(b"q", BOTH_ROWS)
P_WITH_FAILED = row(b"p", *WRITES)

GOOD = {
    "all acknowledged writes": [read(8, 9, P + Q)],
    "nothing yet": [read(0, 0.5, [])],
    "a write under way, seen": [read(3.1, 3.2, P + Q)],
    "a write under way, not seen": [read(3.1, 9, row(b"p", ONE))],
    "a write under way, seen in one row": [read(3.1, 3.2, P)],
    "a failed write that reached one row": [read(8, 9, P_WITH_FAILED + Q)],
    "a failed write that lands late": [read(8, 9, P + Q), read(10, 11, P_WITH_FAILED + Q)],
    "overlapping reads that differ": [read(6, 8, P_WITH_FAILED + Q), read(7, 9, P + Q)],
    "one row": [read(8, 9, Q, first=b"q")],
}

BAD = {
    "a lost write": ("missing", [read(8, 9, row(b"p", BOTH_ROWS) + Q)]),
    "a lost row": ("missing", [read(8, 9, P)]),
    "a stale read, though a later one is right": ("missing", [read(5, 6, row(b"p", ONE) + Q), read(8, 9, P + Q)]),
    "a failed write that comes and goes": ("vanished", [read(8, 9, P + Q), read(6, 7, P_WITH_FAILED + Q)]),
    "a second version": ("repeated", [read(8, 9, P[:1] + P + Q)]),
    "an increment applied twice": ("miscounted", [read(8, 9, P + row(b"q", BOTH_ROWS, count=2))]),
    "a lost counter": ("miscounted", [read(8, 9, P + Q[:-1])]),
    "a counter ahead of its cells": ("miscounted", [read(0, 1.5, row(b"p", count=1))]),
    "half of a row": ("torn", [read(8, 9, P + Q[1:])]),
    "half of a failed write": ("torn", [read(8, 9, sorted([*P, cells_of(FAILED.id, b"p")[0]]) + Q)]),
    "rows out of order": ("disordered", [read(8, 9, Q + P)]),
    "a page sent again": ("disordered", [read(8, 9, P + P + Q)]),
    "a write from the future": ("invented", [read(2.1, 2.2, P + Q)]),
    "a write in another's row": ("invented", [read(8, 9, P + row(b"q", ONE, BOTH_ROWS))]),
    "a row out of bounds": ("invented", [read(8, 9, P + Q, last=b"p")]),
    "a changed value": ("invented", [read(8, 9, [(*P[0][:3], b"other"), *P[1:], *Q])]),
}


@pytest.mark.parametrize("case", GOOD)
def test_a_correct_history_passes(case):
    assert check(WRITES, GOOD[case]) == []


@pytest.mark.parametrize("case", BAD)
def test_a_wrong_history_is_caught(case):
    kind, reads = BAD[case]
    assert {violation.kind for violation in check(WRITES, reads)} == {kind}
