"""What the fuzzers have found, each cut down to its cause."""

import struct

import pytest
from msgspec import msgpack

from hypercell.model.errors import Code, Corrupt
from hypercell_hyperspace import tree
from hypercell_idl.rangeserver import InsideRow, Progress, ScanFilter
from hypercell_rangeserver.engine.store.format import EXTENT
from hypercell_rangeserver.log.format import PLAIN, ZSTD, Body
from tests.fuzz import calls, cellstore, engine, logs, thrift
from tests.fuzz.cellstore import CELLS, INDEX
from tests.fuzz.fuzzer import Refused, framed
from tests.support.storage import fails_with
from tests.support.thrift import Entry, encoded, message


@pytest.mark.parametrize("flag", [-1, -255, -16776961])
def test_a_negative_key_flag_is_not_taken_for_its_last_byte(flag):
    with fails_with(Code.BAD_KEY, f"unknown key flag {flag}"):
        thrift.check_call(message("set_cells", 1, b"t", encoded("", [Entry(b"r", b"a", flag=flag)])))


async def test_a_deeply_nested_reply_fails_its_call():
    with fails_with(Code.COMM_BROKEN_CONNECTION, "bad reply"):
        await calls.check_replies([framed(b"\x93\1\0" + calls.NESTED)])


@pytest.mark.parametrize(
    ("filter", "intervals", "progress"),
    [
        (ScanFilter({1: []}, end_time=2**63), calls.INTERVALS, Progress()),
        (ScanFilter({0: []}), calls.INTERVALS, Progress()),
        (ScanFilter({1: [(("near", b"q"), None)]}), calls.INTERVALS, Progress()),
        (ScanFilter({1: []}), [((b"a", -1, b""), (b"z", 0, b""))], Progress()),
        (ScanFilter({1: []}), calls.INTERVALS, Progress(inside_row=InsideRow(5, 2**63, 1))),
    ],
)
async def test_a_scan_that_the_kernels_cannot_hold_is_not_a_call(filter, intervals, progress):
    with pytest.raises(Refused):
        await calls.check_scan((None, "range", 1), [filter, intervals, progress])


async def test_a_range_server_names_what_is_wrong_with_a_call():
    async with calls.a_range() as setting:
        with fails_with(Code.BAD_SCAN_SPEC, "ends before it starts"):
            await calls.check_scan(setting, [calls.FILTERS[2], [((b"z", 0, b""), (b"a", 0, b""))], Progress()])
        with fails_with(Code.INVALID_ARGUMENT, "middle of a cell"):
            await calls.check_write(setting, engine.packed([(b"r", b"a")])[:-1])


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (("index", "keys", INDEX.keys[:-1]), "middle of a cell"),
        (("index", "extents", b""), "contradicts itself"),
        (("index", "extents", EXTENT.pack(0, 2**62, 0, 0) * len(CELLS)), "points outside"),
        (("index", "terms_offset", -1), "points outside"),
        (("index", "bloom_probes", 2**31 - 1), "contradicts itself"),
        (("page", None, b"\2\1"), "middle of a term"),
        (("page", None, b"\2\1\1\1\0\0\0\x7f"), "past the end of a block"),
        (("page", None, b"\2\1\1\6\0\0\0\x80\x80\x80\x80\x80\1"), "past its last block"),
        (("cells", 0, {**CELLS[0], "row": [b""] * len(CELLS[0]["row"])}), "ends before its index entry"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_nonsense_behind_a_checksum_names_the_cell_store(part, cause):
    with pytest.raises(Corrupt, match=f"store is damaged: .*{cause}"):
        await cellstore.check_store(part)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (Body(PLAIN, b"\1"), "Expected `array`"),
        (Body(ZSTD, logs.BODIES[3].data[:-1]), "decompression error"),
        (Body(ZSTD, b"\x28\xb5\x2f\xfd\xe0" + struct.pack("<Q", 2**40) + bytes(9)), "claims more"),
    ],
)
async def test_nonsense_behind_a_checksum_is_not_a_torn_tail(body, cause):
    with pytest.raises(Corrupt, match=f"commit log .* is damaged: .*{cause}"):
        await logs.check_log((True, logs.segments_of([*logs.BODIES[:3], body])))


@pytest.mark.parametrize("record", [1, [tree.Transaction(1, 0, [tree.Deleted("/missing")])]])
def test_nonsense_behind_a_checksum_names_the_journal(tmp_path, record):
    with pytest.raises(Corrupt, match=r"journal is damaged: .*cannot be replayed"):
        logs.check_journal(tmp_path, logs.journal_of(map(msgpack.encode, [tree.EMPTY, record])))
