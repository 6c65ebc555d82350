"""The packer, the batch kernels and the cell cache, each against a few lines of plain Python."""

import random
import struct

import pytest

from hypercell.model.cells import Cells, Flag
from hypercell.model.errors import Code
from hypercell.model.kernels.batch import partition, stamp
from hypercell.model.kernels.packing import Families, Packer
from hypercell.model.limits import MAX_KEY_BYTES, MAX_VALUE_BYTES
from hypercell.model.regexps import compile_regex
from hypercell.model.schema_rules import new_schema
from hypercell_idl.rangeserver import ScanFilter
from hypercell_rangeserver.engine.kernels.cellcache import CellCache
from hypercell_rangeserver.engine.kernels.retention import Retention
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.kernels.selection import Selection
from tests.support.local import schema_of
from tests.support.storage import fails_with

FAMILIES = Families(new_schema(schema_of(f={}, n={"counter": True}), 1))
END = b"\xff\xff"


def packed(*cells):
    packer = Packer(FAMILIES)
    for cell in cells:
        packer.add(*cell)
    return packer.take()


def unpacked(data):
    return Cells(data, FAMILIES).unpack()


def scan_of(cache, now):
    selection = Selection(ScanFilter({1: []}), compile_regex)
    return Scan(
        [cache.cursor(0)], Retention({1: ((0, 0, 0),)}), selection, [((b"", 0, b""), (END, 0, b""))], None, now, 10**9
    )


@pytest.mark.parametrize(
    ("text", "op", "amount"),
    [
        (b"", 253, 0),
        (b"5", 253, 5),
        (b" +010", 253, 10),
        (b"-0x1F", 253, -31),
        (b"=-7", 254, -7),
        (b"9223372036854775807", 253, 2**63 - 1),
        (b"-9223372036854775808", 253, -(2**63)),
    ],
)
def test_counter_values(text, op, amount):
    (cell,) = unpacked(packed((b"k", b"n", b"", text)))
    assert (cell.flag, cell.value) == (op, struct.pack("<q", amount))


@pytest.mark.parametrize(
    ("cell", "code", "cause"),
    [
        ((b"", b"f"), Code.BAD_KEY, "empty"),
        ((b"\xff\xffx", b"f"), Code.BAD_KEY, "0xff"),
        ((b"a\0b", b"f"), Code.BAD_KEY, "NUL"),
        ((b"k", b"f", b"\0"), Code.BAD_KEY, "NUL"),
        ((b"k" * (MAX_KEY_BYTES + 1), b"f"), Code.BAD_KEY, "64 KiB"),
        ((b"k", b"g"), Code.BAD_KEY, "unknown column family 'g'"),
        ((b"k", b"f", b"", b"", None, Flag.DELETE_VERSION), Code.BAD_KEY, "needs a timestamp"),
        ((b"k", b"f", b"q", b"", None, Flag.DELETE_FAMILY), Code.BAD_KEY, "use DELETE_CELL"),
        *(
            ((b"k", b"n", b"", text), Code.BAD_KEY, "64 bits")
            for text in (b"9" * 30, b"%d" % 2**63, b"0x1" + b"0" * 16)
        ),
        ((b"k", b"f", b"", b"", None, 4), Code.BAD_KEY, "flag 4"),
        *(((b"k", b"n", b"", text), Code.BAD_KEY, "a counter takes") for text in (b"x", b"1 ", b"=", b"0x", b"1.5")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_cell_is_refused_and_leaves_the_others(cell, code, cause):
    packer = Packer(FAMILIES)
    packer.add(b"good", b"f")
    with fails_with(code, cause):
        packer.add(*cell)
    assert [cell.row for cell in unpacked(packer.take())] == [b"good"]


def test_the_largest_cell_fits():
    key = b"k" * MAX_KEY_BYTES
    assert len(packed((key, b"f", key, bytes(MAX_VALUE_BYTES)))) == 32 + 2 * MAX_KEY_BYTES + MAX_VALUE_BYTES
    with fails_with(Code.BAD_VALUE, "64 MiB"):
        packed((b"k", b"f", b"", bytes(MAX_VALUE_BYTES + 1)))


def test_a_batch_is_split_by_range_and_keeps_its_order():
    rng, ends = random.Random(0), [b"c", b"cc", b"m", END]
    cells = [(bytes(rng.choices(b"acmz", k=rng.randint(1, 3))), b"f", b"", b"%d" % n) for n in range(500)]
    expected = {}
    for cell in cells:
        expected.setdefault(sum(end < cell[0] for end in ends), []).append(cell)
    assert partition(packed(*cells), ends) == {index: packed(*part) for index, part in expected.items()}


def test_stamping_gives_revisions_and_checks_the_range_and_the_lengths():
    batch = packed((b"b", b"f"), (b"c", b"f", b"", b"", 5))
    stamped, last = stamp(batch, FAMILIES, b"a", b"c", 100)
    assert ([(cell.timestamp, cell.revision) for cell in unpacked(stamped)], last) == ([(101, 101), (5, 102)], 102)
    with fails_with(Code.NOT_SERVING, "'b'"):
        stamp(batch, FAMILIES, b"b", b"c", 100)
    with pytest.raises(ValueError, match="middle of a cell"):
        stamp(batch[:-1], FAMILIES, b"a", b"c", 100)


def test_deletes_that_release_0_1_0_stored_keep_their_meaning():
    """It gave a delete with no timestamp its revision for one, and let a family delete have a qualifier."""

    def stored(op, row, qualifier, timestamp, revision):
        family = 0 if op == Flag.DELETE_ROW else 1
        return (
            struct.pack("<4B3I2q", op, 0, family, 0, len(row), len(qualifier), 0, timestamp, revision) + row + qualifier
        )

    cache = CellCache([[1]])
    puts = [(b"r", b"past", 1), (b"r", b"future", 99), (b"s", b"a", 1), (b"s", b"b", 1), (b"s", b"c", 1)]
    cache.insert(b"".join(stored(Flag.INSERT, *put, revision) for revision, put in enumerate(puts, 1)))
    cache.insert(stored(Flag.DELETE_ROW, b"r", b"", 10, 10) + stored(Flag.DELETE_FAMILY, b"s", b"b", 11, 11))
    scan = scan_of(cache, 20)
    scan.run()
    assert [(cell.row, cell.qualifier) for cell in unpacked(scan.page().cells)] == [(b"r", b"future"), (b"s", b"a")]


def test_the_cell_cache_sorts_and_a_scan_keeps_its_snapshot_while_the_tree_grows():
    rng, cache, revision = random.Random(1), CellCache([[1]]), 0

    def insert(count):
        nonlocal revision
        rows = [rng.choice([b"", b"a long common prefix "]) + b"%d" % rng.randrange(30_000) for _ in range(count)]
        stamped, revision = stamp(packed(*((row, b"f") for row in rows)), FAMILIES, b"", END, revision)
        cache.insert(stamped)
        return unpacked(stamped)

    before = insert(100_000)
    scan, pauses = scan_of(cache, revision), 0
    while scan.run() is None and not scan.finished:
        insert(5000)
        pauses += 1
    assert pauses > 3
    assert unpacked(scan.page().cells) == sorted(before, key=lambda cell: (cell.row, -cell.timestamp))
