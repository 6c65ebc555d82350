"""The TSV kernels against plain Python."""

import random
import re
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypercell.bulk.display import Display
from hypercell.bulk.kernels.record_packer import CellReader, RowReader
from hypercell.bulk.kernels.tsv_write import LineWriter, measure
from hypercell.bulk.layouts import RowLayout
from hypercell.bulk.loadspec import KeyField, LoadSpec
from hypercell.bulk.times import TimeParser
from hypercell.model.errors import HypercellError
from hypercell.model.kernels.packing import Families, Packer, unpack
from hypercell.model.schema import AccessGroup, Family, Schema
from tests.support.zones import time_zone

FAMILIES = Families(Schema((AccessGroup("default", (Family("a", id=1), Family("b", id=2))),)))
AUTO = -(2**63) + 2
ESCAPES = {b"\n": rb"\n", b"\t": rb"\t", b"\0": rb"\0", b"\\": rb"\\"}
MARKERS = {b"DELETE_ROW": 0, b"DELETE_COLUMN_FAMILY": 1, b"DELETE_CELL": 2, b"DELETE_CELL_VERSION": 3}
LABELS = [b"DELETE ROW", b"DELETE COLUMN FAMILY", b"DELETE CELL", b"DELETE CELL VERSION"]
ZONES = ["UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "Pacific/Apia", "Europe/Dublin"]
BAD = "bad line"

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
separators = st.sampled_from([b"\t", b","])


def made_of(*pieces, least=0):
    return st.lists(st.sampled_from(pieces), min_size=least, max_size=4).map(b"".join)


keys = made_of(b"k", b"\t", b"\n", b"\\", b",", b"\xfe", b"\r", least=1)
values = keys | made_of(b"\0", b"v", b"\\n")
times = st.integers(-(2**63) + 3, 2**63 - 1)
cells = st.tuples(
    keys, st.sampled_from([b"a", b"b"]), keys | st.just(b""), values, times, st.sampled_from([255, 0, 1, 2, 3])
).filter(lambda cell: not (cell[2] and cell[5] == 1))  # a family delete has no qualifier
fields = made_of(b"a", b"b", b":", b"\\", b"n", b"t", b"0", b"\r") | st.sampled_from(
    [b"a", b"b:q", b"12", b"-3", b"NULL", rb"\N", b"DELETE", b"9" * 19, *MARKERS]
)
tables = st.lists(st.lists(fields, min_size=2, max_size=6), max_size=10)


def cell_reader(packer, spec, timestamps, seed=0):
    return CellReader(packer, spec, TimeParser(spec).parse, seed, timestamps)


def row_reader(packer, spec, layout):
    return RowReader(packer, spec, TimeParser(spec).parse, 0, layout)


def packed(cells):
    packer = Packer(FAMILIES)
    for cell in cells:
        packer.add(*cell)
    return packer.take()


def escapes_for(separator):
    return {byte: text for byte, text in ESCAPES.items() if byte != b"\t" or separator == b"\t"}


def plain_line(cell, display):
    def escaped(text):
        table = escapes_for(display.separator) if display.escape else {}
        return b"".join(table.get(bytes([byte]), bytes([byte])) for byte in text)

    row, family, qualifier, value, timestamp, revision, flag = cell
    column = family + (b":" + escaped(qualifier) if qualifier else b"")
    rest = [column, escaped(value)] if flag == 255 else [column] * (flag != 0) + [b"", LABELS[flag]]
    stamps = [b"%d" % revision] * display.revisions + [b"%d" % timestamp] * display.timestamps
    return display.separator.join([*stamps, escaped(row), *([] if display.keys_only else rest)]) + b"\n"


def decoded(text, load):
    table = {text: byte for byte, text in escapes_for(load.separator).items()} if load.unescape else {}
    return re.sub(rb"\\.", lambda found: table.get(found[0], found[0]), text)


def integer_time(text):
    if not re.fullmatch(rb"-?\d+", text) or abs(int(text)) >= 2**63:
        raise ValueError(text)
    return int(text)


def plain_cell(parts, load, timestamps):
    stamp = integer_time(parts[0]) if timestamps else None
    row, column, value, *marker = parts[timestamps:]
    plain_delete = 0 if not column else 2 if timestamps else 1
    flag = {**MARKERS, b"DELETE": plain_delete}.get(marker[0], 255) if marker else 255
    family, _, qualifier = column.partition(b":")
    if not row or (flag and not family) or (flag == 255 and any(marker)):
        raise ValueError(parts)
    if flag and load.ignore_unknown_families and family not in FAMILIES.ids:
        return []
    return [(decoded(row, load), family, decoded(qualifier, load), decoded(value, load), stamp, flag)]


def plain_row(parts, load, layout):
    nulls = b"", b"NULL", rb"\N"
    if len(parts) != layout.width or any(parts[index] in nulls for index, _ in layout.key):
        raise ValueError(parts)
    stamp = None if layout.timestamp is None else integer_time(parts[layout.timestamp])
    pad = {True: bytes.ljust, False: bytes.rjust}
    row = b" ".join(
        pad[key.pad_right](decoded(parts[index], load), key.width, key.padding) for index, key in layout.key
    )
    return [
        (row, family, qualifier, decoded(parts[index], load), stamp)
        for index, family, qualifier in layout.stored
        if parts[index] not in nulls and (family in FAMILIES.ids or not load.ignore_unknown_families)
    ]


def plain_outcome(table, cells_of):
    """Return the packed cells of the good lines, and the numbers of the bad ones."""
    good, bad = b"", []
    for number, parts in enumerate(table, 1):
        if not parts[0] and not b"".join(parts).strip(b"\r"):
            continue
        try:
            good += packed(cells_of(parts))
        except (ValueError, HypercellError):
            bad.append(number)
    return good, bad


def outcome(reader, packer, text):
    reader.feed(text)
    bad = []
    while True:
        try:
            reader.pack(2**40)
        except HypercellError:
            bad.append(reader.lines)
        else:
            count, cells = packer.count, packer.take()
            assert count == measure(cells)[0]
            return cells, bad


def read_times(texts, **chosen):
    packer = Packer(FAMILIES)
    reader = cell_reader(packer, LoadSpec(**chosen), True)
    cells, bad = outcome(reader, packer, "".join(f"{text}\tr\ta\tv\n" for text in texts).encode())
    stamps = iter(cell[4] for cell in unpack(cells, FAMILIES))
    return [BAD if number in bad else next(stamps) for number in range(1, len(texts) + 1)]


loads = st.builds(LoadSpec, separator=separators, unescape=st.booleans(), ignore_unknown_families=st.booleans())


@seeded
@given(st.lists(cells, max_size=5), st.builds(Display, *[st.booleans()] * 4, separators))
def test_lines_are_written_as_plain_python_writes_them(cells, display):
    expected = b"".join(plain_line(cell, display) for cell in unpack(packed(cells), FAMILIES))
    keys = b"".join(cell[0] + cell[2] for cell in unpack(packed(cells), FAMILIES))
    if display.escape and not display.keys_only and display.separator == b"," and b"," in keys:
        with pytest.raises(HypercellError, match="holds the separator"):
            LineWriter(display, nanoseconds=True).lines(packed(cells), FAMILIES)
    else:
        assert LineWriter(display, nanoseconds=True).lines(packed(cells), FAMILIES) == expected


@seeded
@given(st.lists(cells.map(lambda cell: cell[:5]), max_size=5))
def test_written_lines_are_read_as_the_same_cells(cells):
    text = LineWriter(Display(timestamps=True), nanoseconds=True, exact_times=True).lines(packed(cells), FAMILIES)
    packer = Packer(FAMILIES)
    assert outcome(cell_reader(packer, LoadSpec(), True), packer, text) == (packed(cells), [])


@seeded
@given(tables, loads, st.booleans())
def test_cell_lines_are_read_as_plain_python_reads_them(table, load, timestamps):
    table += [[b"5"] * timestamps + [b"r", b"a:q", *parts] for parts in table]
    packer = Packer(FAMILIES)
    text = b"\n".join(load.separator.join(parts) for parts in table)
    expected = plain_outcome(table, lambda parts: plain_cell(parts, load, timestamps))
    assert outcome(cell_reader(packer, load, timestamps), packer, text) == expected


@seeded
@given(
    st.lists(st.lists(fields, min_size=4, max_size=5), max_size=10),
    loads,
    st.builds(
        RowLayout,
        st.just(4),
        st.lists(
            st.tuples(
                st.integers(0, 3),
                st.builds(KeyField, st.none(), st.integers(0, 5), st.sampled_from([b"0", b" "]), st.booleans()),
            ),
            min_size=1,
            max_size=2,
        ),
        st.sampled_from([None, None, 3]),
        st.lists(st.tuples(st.integers(0, 3), st.sampled_from([b"a", b"b", b"a", b"c"]), st.just(b"q")), max_size=3),
    ),
)
def test_row_lines_are_read_as_plain_python_reads_them(table, load, layout):
    packer = Packer(FAMILIES)
    text = b"".join(load.separator.join(parts) + b"\n" for parts in table)
    expected = plain_outcome(table, lambda parts: plain_row(parts, load, layout))
    assert outcome(row_reader(packer, load, layout), packer, text) == expected


def test_a_batch_ends_between_lines():
    packer = Packer(FAMILIES)
    layout = RowLayout(3, ((0, KeyField("k")),), None, ((1, b"a", b""), (2, b"b", b"")))
    reader = row_reader(packer, LoadSpec(), layout)
    reader.feed(b"r\t1\t2\n\ns\t3\t4")
    assert reader.pack(1)
    assert unpack(packer.take(), FAMILIES) == [
        (b"r", b"a", b"", b"1", AUTO, 0, 255),
        (b"r", b"b", b"", b"2", AUTO, 0, 255),
    ]
    assert not reader.pack(1)
    assert (packer.count, reader.lines) == (2, 3)


def test_a_line_may_have_more_fields_than_are_kept():
    packer = Packer(FAMILIES)
    reader = row_reader(packer, LoadSpec(), RowLayout(255, ((0, KeyField("k")),), None, ((254, b"a", b""),)))
    cells, bad = outcome(reader, packer, b"r" + b"\tv" * 254 + b"\nr" + b"\tv" * 5000)
    assert (cells, bad) == (packed([(b"r", b"a", b"", b"v")]), [2])


def test_a_layout_that_reaches_outside_its_fields_is_refused():
    with pytest.raises(ValueError, match="layout"):
        row_reader(Packer(FAMILIES), LoadSpec(), RowLayout(2, ((2, KeyField("k")),), None, ()))


def test_each_line_gets_new_random_characters():
    packer = Packer(FAMILIES)
    cells, _ = outcome(cell_reader(packer, LoadSpec(random_chars=8), False, seed=1), packer, b"r\ta\tv\n" * 500)
    rows = {cell[0] for cell in unpack(cells, FAMILIES)}
    assert len(rows) == 500
    assert all(re.fullmatch(rb"r [A-Za-z0-9+/]{8}", row) for row in rows)


def test_measure_counts_cells_keys_and_values():
    assert measure(packed([(b"row", b"a", b"q", b"value"), (b"r", b"b")])) == (2, 5, 5)


def moments():
    """Every half hour of a year in which each of ZONES but two moves its clocks, and times all over the range."""
    seeded = random.Random(1)
    yield from (datetime(2011, 1, 2) + timedelta(minutes=30 * step) for step in range(365 * 48))
    yield from (datetime(1680, 1, 1) + timedelta(seconds=seeded.randrange(580 * 365 * 86400)) for _ in range(2000))


@pytest.mark.parametrize("zone", ZONES)
def test_local_times_agree_with_datetime(zone):
    with time_zone(zone):
        readings = [{int(moment.replace(fold=fold).timestamp()) * 10**9 + 7 for fold in (0, 1)} for moment in moments()]
        expected = [BAD if len(both) == 2 else min(both) for both in readings]
        assert read_times([f"{moment}.000000007" for moment in moments()]) == expected
        instants = [int((moment - datetime(1970, 1, 1)).total_seconds()) for moment in moments()]
        cells = packed((b"r", b"a", b"", b"", instant * 10**9 + 7) for instant in instants)
        text = LineWriter(Display(timestamps=True, keys_only=True), nanoseconds=False).lines(cells, FAMILIES)
        assert text.decode().splitlines() == [f"{datetime.fromtimestamp(s)}.000000007\tr" for s in instants]
        exact = LineWriter(Display(timestamps=True, keys_only=True), False, exact_times=True).lines(cells, FAMILIES)
    with time_zone("Asia/Tokyo"):
        assert read_times(exact.decode().split("\tr\n")[:-1]) == [instant * 10**9 + 7 for instant in instants]


def test_spellings_of_a_time():
    spellings = {
        "1970-01-01T00:00:01": 10**9,
        "1970-01-01 00:00:01Z": 10**9,
        "1970-01-01 00:00:00.25": 250_000_000,
        "1970-01-01 00:00:00.1234567899": 123_456_789,
        "1970-01-01 00:00:00:25": 25,
        "1970-01-01 02:00:01+02:00": 10**9,
        "1969-12-31T18:30:01.5-05:30": 1_500_000_000,
        "1970-01-01 02:00:00 PM": 14 * 3600 * 10**9,
        "1970-01-01 00:00:01 UTC": 10**9,
        "0000000001700000000": 1_700_000_000,
        "-5": -5,
        "-9223372036854775808": -(2**63),
        "9223372036854775807": 2**63 - 1,
    }
    refused = ["", "-", "-9223372036854775809", "1970-13-01 00:00:00", "1970-01-01 24:00:00", "1e9"]
    refused += ["1970-02-30 00:00:00", "1970-01-01 00:00:00 EST", "1970-01-01 00:00:00 x", "1700000000", "1.5"]
    refused += [
        "1970-01-01 00:00:60",
        "1970-01-01 00:00:00+24:00",
        "1970-01-01 00:00:00+02:60",
        "1970-01-01 00:00:00\0",
    ]
    refused += ["9223372036854775808", "2263-01-01 00:00:00", "0000-01-01 00:00:00"]
    with time_zone("UTC"):
        assert read_times([*spellings, *refused]) == [*spellings.values(), *[BAD] * len(refused)]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%-m/%-d", "%Y.%m.%d %H:%M", "%Y-%-m-%-dT%-H:%M:%S", "%d.%m.%Y %H:%M:%S", "%-d %b %Y"),
        *("%d-%b-%Y %H:%M", "%B %-d, %Y %-I:%M %p", "%a, %d %b %Y %H:%M:%S %z", "%A %d %B %Y", "%Y/%m/%d %H:%M%z"),
    ],
)
def test_dates_as_people_spell_them_agree_with_strptime(spelling):
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (0, 330, -480)]
    texts = [
        moment.replace(tzinfo=zones[n % 3]).strftime(spelling) for n, moment in enumerate(moments()) if n % 61 == 0
    ]
    with time_zone("America/New_York"):
        parsed = [datetime.strptime(text, spelling.replace("%-", "%")) for text in texts]
        readings = [{int(moment.replace(fold=fold).timestamp()) * 10**9 for fold in (0, 1)} for moment in parsed]
        assert read_times(texts) == [BAD if len(both) == 2 else min(both) for both in readings]


@pytest.mark.parametrize(
    ("text", "either", "day_first", "month_first"),
    [
        ("2/1/1970", BAD, 1, 31),
        ("02-01-1970", BAD, 1, 31),
        ("02.01.1970", 1, 1, 31),
        ("2/2/1970", 32, 32, 32),
        ("13/1/1970", 12, 12, BAD),
        ("1/13/1970", 12, BAD, 12),
        *[(text, BAD, BAD, BAD) for text in ("1/1/70", "29/2/1970", "1970/2/29")],
        *[(text, BAD, BAD, BAD) for text in ("1 Ju 1970", "Jan 1970", "1970/1/1 9:00 EST", "1970/1/1 13:00 PM")],
    ],
)
def test_the_order_of_day_and_month_is_never_guessed(text, either, day_first, month_first):
    with time_zone("UTC"):
        found = [read_times([text], date_order=order)[0] for order in (None, "DMY", "MDY")]
    assert found == [days if days is BAD else days * 86400 * 10**9 for days in (either, day_first, month_first)]
