from collections import Counter

import pytest

from hypercell.metrics.kernels.meter import Landmarks, RangeMeter, TableMeter, Tally
from hypercell.model.kernels.packing import Families, Packer
from hypercell.model.schema import AccessGroup, Family, Schema
from hypercell_idl.metrics import LATENCY_BOUNDS, Counts, Request

FAMILIES = Families(Schema((AccessGroup("default", (Family("f", id=1),)),)))


def packed(rows):
    packer = Packer(FAMILIES)
    for row in rows:
        packer.add(row, b"f", b"q", b"value")
    return packer.take()


def test_a_request_counts_for_its_range_its_table_and_its_server():
    table, server = TableMeter(), Tally()
    first, second = RangeMeter(table, server), RangeMeter(table, server)
    first.count(Request.WRITE, b"", packed([b"ab", b"cd"]), 1_000_000)
    second.count(Request.READ, b"absent", None, 1_000_001)
    RangeMeter(TableMeter(), server).count(Request.SCAN, b"", packed([b"ab"]), 10**12)
    assert first.tally.counts() == Counts(writes=1, cells_written=2, bytes_written=16)
    assert table.tally.counts() == Counts(reads=1, writes=1, cells_written=2, bytes_written=16)
    assert server.counts() == Counts(1, 1, 1, 1, 2, 8, 16)
    millisecond = LATENCY_BOUNDS.index(0.001)
    assert [each.buckets.index(1) for each in server.latencies()] == [millisecond + 1, len(LATENCY_BOUNDS), millisecond]
    assert (table.read.take().rows, table.written.take().rows, table.read.take().rows) == (
        [b"absent"],
        [b"ab", b"cd"],
        [],
    )


def test_the_sample_is_bounded_and_fair_to_a_periodic_load():
    meter, cells = RangeMeter(table := TableMeter(), Tally()), packed([b"a", b"b", b"b", b"c" * 1000 + b"d"] * 16)
    for _ in range(5000):
        meter.count(Request.SCAN, b"", cells, 0)
    sample = table.read.take()
    assert (sample.cells, 512 <= len(sample.rows) < 1024) == (320_000, True)
    shares = {row: count / len(sample.rows) for row, count in Counter(sample.rows).items()}
    assert shares == pytest.approx({b"a": 0.25, b"b": 0.5, b"c" * 319 + b"d": 0.25}, abs=0.06)


def test_pages_are_noted_by_their_ends_up_to_a_limit():
    meter = RangeMeter(table := TableMeter(), Tally())
    for number in range(1030):
        meter.count_stretch(b"z%d" % number, packed([b"a", b"b"]), 2, 0, number > 0)
    assert {first for first, _ in table.stretches} == {b"a"}
    assert (len(table.stretches), table.read.take().cells) == (1024, 12)
    assert meter.tally.counts() == Counts(scans=1, cells_read=2060, bytes_read=2060 * 7)


@pytest.mark.parametrize("form", [b"%05d", b"user%05d", b"%05d.a.long.tail.of.the.key"])
def test_landmarks_spread_evenly_whatever_is_hot(form):
    rows, landmarks = [form % number for number in range(50_000)], Landmarks()
    landmarks.add(rows[:100] * 500 + rows)
    tenths = Counter(rows.index(row) // 5000 for row in landmarks.rows()[::4])
    assert all(15 <= tenths[tenth] <= 36 for tenth in range(10))


@pytest.mark.parametrize("cut", [1, 10, 37])
def test_cells_that_end_early_are_refused(cut):
    with pytest.raises(ValueError, match="middle of a cell"):
        RangeMeter(TableMeter(), Tally()).count(Request.WRITE, b"", packed([b"a", b"b"])[:-cut], 0)
