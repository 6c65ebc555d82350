"""The oracle's own checks: the conformance cases, and the rules that those do not reach."""

import json

from hypercell.model.cells import Flag
from hypercell.model.scanspec import (
    MAX_TIME,
    MIN_TIME,
    CellInterval,
    Column,
    Match,
    Pattern,
    Predicate,
    RowInterval,
    ScanSpec,
)
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, Schema
from hypercell.model.units import SECOND
from tests.support.model import Model

MATCHES = {1: Match.EXACT, 2: Match.PREFIX, 4: Match.REGEX}
NUMBERS = {
    "4": "versions",
    "5": "row_limit",
    "9": "keys_only",
    "10": "cell_limit_per_family",
    "13": "scan_and_filter_rows",
    "14": "cell_limit",
    "15": "row_offset",
    "16": "cell_offset",
}


def schema_of(**families):
    numbered = (Family(name, FamilyOptions(**families[name]), id=at) for at, name in enumerate(families, 1))
    return Schema((AccessGroup("default", tuple(numbered)),))


def text(struct, field):
    return struct.get(field, "").encode("latin-1")


def column_of(selector):
    family, colon, qualifier = selector.partition(":")
    match = {"^": Match.PREFIX, "/": Match.REGEX}.get(qualifier[:1], Match.EXACT)
    return Column(family, Pattern(match, qualifier.strip("^/").encode()) if colon else None)


def predicate_of(struct):
    tests = (struct["3"] >> 8, "2"), (struct["3"] & 7, "4")
    return Predicate(struct["1"], *(Pattern(MATCHES[bit], text(struct, at)) if bit else None for bit, at in tests))


def spec_of(struct):
    return ScanSpec(
        row_intervals=tuple(RowInterval(text(i, "1"), i["2"], text(i, "3"), i["4"]) for i in struct.get("1", [])),
        cell_intervals=tuple(
            CellInterval(text(i, "1"), text(i, "2"), i["3"], text(i, "4"), text(i, "5"), i["6"])
            for i in struct.get("2", [])
        ),
        columns=tuple(map(column_of, struct.get("8", []))),
        predicates=tuple(map(predicate_of, struct.get("17", []))),
        start_time=struct.get("6", {"i64": MIN_TIME})["i64"],
        end_time=struct.get("7", {"i64": MAX_TIME})["i64"],
        row_regexp=text(struct, "11"),
        value_regexp=text(struct, "12"),
        **{name: struct[field] for field, name in NUMBERS.items() if field in struct},
    )


def test_the_model_answers_the_conformance_scans(shared):
    model = Model(
        schema_of(plain={}, two={"max_versions": 2}, first={"time_order_desc": True}, hits={"counter": True}, tag={})
    )
    scans = 0
    for line in (shared / "conformance/thrift/scans_plain_2.jsonl").read_text().splitlines():
        step = json.loads(line)
        if step["call"] == "set_cells":
            for cell in step["args"][2]:
                key = cell["1"]
                model.write(0, text(key, "1"), key["2"], text(key, "3"), text(cell, "2"), key["4"]["i64"], key["6"])
        elif step["call"] == "get_cells_as_arrays":
            found = model.scan(0, spec_of(step["args"][2]))
            assert [[r.decode(), f, q.decode(), v.decode(), str(t)] for r, f, q, v, t in found] == step["result"], line
            scans += 1
    assert scans > 100


class OneCell:
    """A model of one cell, with times in seconds."""

    def __init__(self, **options):
        self.model = Model(schema_of(f=options))
        self.now = 100

    def write(self, timestamp, value=b"", flag=Flag.INSERT):
        self.model.write(self.now * SECOND, b"r", "f", b"", value, timestamp * SECOND, flag)

    def alter(self, **options):
        self.model.alter(self.now * SECOND, schema_of(f=options))

    def read(self, **spec):
        return {c.timestamp // SECOND: c.value for c in self.model.scan(self.now * SECOND, ScanSpec(**spec))}


def test_a_delete_never_hides_a_later_write():
    cell = OneCell()
    cell.write(5, b"before")
    cell.write(9, flag=Flag.DELETE_ROW)
    cell.write(4, b"after")
    assert cell.read() == {4: b"after"}


def test_a_version_that_was_pushed_out_stays_gone():
    cell = OneCell(max_versions=2)
    for timestamp, value in [(1, b"a"), (2, b"b"), (3, b"c"), (3, b"d")]:
        cell.write(timestamp, value)
    assert cell.read(end_time=3 * SECOND, versions=1) == {2: b"b"}
    cell.write(2, flag=Flag.DELETE_VERSION)
    cell.alter(max_versions=5)
    assert cell.read() == {3: b"d"}


def test_an_expired_put_pushes_nothing_out():
    cell = OneCell(time_order_desc=True, max_versions=1, ttl=10)
    for timestamp, value in [(90, b"first"), (90, b"second"), (89, b"expired")]:
        cell.write(timestamp, value)
    assert cell.read() == {90: b"first"}
    cell.now = 101
    cell.write(95, b"next")
    assert cell.read() == {95: b"next"}


def test_an_alter_expires_under_both_ttls_before_it_trims():
    cell = OneCell(time_order_desc=True, ttl=50)
    for timestamp in (55, 70, 95, 99):
        cell.write(timestamp)
    cell.now = 110
    cell.alter(time_order_desc=True)
    assert list(cell.read()) == [70, 95, 99]
    cell.alter(time_order_desc=True, ttl=20, max_versions=1)
    assert list(cell.read()) == [95]


def test_a_negative_timestamp_ranks_as_newest_but_is_deleted_as_oldest():
    cell = OneCell()
    cell.write(7)
    cell.write(-1)
    assert list(cell.read()) == [-1, 7]
    cell.write(0, flag=Flag.DELETE_CELL)
    assert list(cell.read()) == [7]


def test_a_counter_lives_and_dies_whole():
    cell = OneCell(counter=True, ttl=10)
    for timestamp, change in [(1, b"1000"), (95, b"7"), (92, b"=010"), (1, b"-0x2")]:
        cell.write(timestamp, change)
    cell.write(94, flag=Flag.DELETE_CELL)
    cell.write(92, flag=Flag.DELETE_VERSION)
    assert cell.read(value_regexp=b"ignored") == {95: b"8"}
    cell.now = 106
    cell.write(106, b"%d" % (2**63 - 1))
    cell.write(106, b"+1")
    assert cell.read() == {106: b"%d" % -(2**63)}


def test_a_row_set_comes_last_and_is_limited_as_one():
    model = Model(schema_of(f={}))
    for row in (b"a", b"b", b"c", b"d"):
        model.write(1, row, "f", b"", b"", None, Flag.INSERT)
    intervals = [RowInterval(row, False, row, True) for row in (b"c", b"a", b"a", b"b")] + [RowInterval(b"d")]
    spec = ScanSpec(row_intervals=tuple(intervals), scan_and_filter_rows=True, row_limit=2)
    assert [cell.row for cell in model.scan(1, spec)] == [b"d", b"a", b"b"]


def test_cell_bounds_that_name_a_family_or_no_column():
    model = Model(schema_of(z={}, y={}))
    for row in (b"1", b"2"):
        for family in "yz":
            model.write(1, row, family, b"q", b"", None, Flag.INSERT)

    def between(*interval):
        found = model.scan(1, ScanSpec(cell_intervals=(CellInterval(*interval),)))
        return " ".join(cell.row.decode() + cell.family for cell in found)

    assert between(b"1", b"z", False, b"2", b"z", True) == "1y 2z"
    assert between(b"1", b"z", True, b"2", b"z", False) == "1z 1y"
    assert between(b"2", b"", False, b"2", b"", False) == "2z 2y"
