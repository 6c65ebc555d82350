import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_FRAME_BYTES, MAX_VALUE_BYTES
from hypercell_thriftbroker.kernels.thrift_call import Call
from hypercell_thriftbroker.kernels.thrift_encode import CellsReply, Encoding, Extent, Page, cells_frame
from tests.support.thrift import SERVICE, Entry, decoded, hql, idl, message, parse_reply, serialize, struct_bytes
from tests.support.thrift_strategies import FAMILIES, mutated, packed, seeded, stored_entries

SUFFIXES = {Encoding.STRUCTS: "", Encoding.ARRAYS: "_as_arrays", Encoding.SERIALIZED: "_serialized"}
BATCH_BYTES = 512_000

each_encoding = pytest.mark.parametrize("encoding", Encoding)


def call_for(encoding):
    return Call(message("get_cells" + SUFFIXES[encoding], sequence=42))


def plain(encoding, entries, last=True):
    """Return what a reply with these cells should hold."""
    if encoding is Encoding.SERIALIZED:
        return serialize(entries, 3 if last else 1)
    if encoding is Encoding.ARRAYS:
        return [[*entry[:4], b"%d" % entry.timestamp] for entry in entries]
    return [idl.Cell(idl.Key(*entry[:3], entry.timestamp, 0, entry.flag), entry.value or None) for entry in entries]


def replies(encoding, extent, entries, page_cells):
    """Cut the cells into pages, and fetch them as a scanner does."""
    pages = (Page(packed(entries[at : at + page_cells]), FAMILIES) for at in range(0, len(entries), page_cells))
    page = next(pages, None)
    while page:
        reply = CellsReply(encoding, extent)
        while page and not reply.fill(page):
            page = next(pages, None)
        yield parse_reply(b"".join(reply.frame(call_for(encoding))))[2].success


def plain_replies(encoding, groups):
    return [plain(encoding, group, group is groups[-1]) for group in groups]


@each_encoding
@seeded
@given(st.lists(stored_entries))
def test_a_reply_has_the_bytes_that_thriftpy2_would_write(encoding, entries):
    call = call_for(encoding)
    result = getattr(SERVICE, f"{call.name.decode()}_result")(success=plain(encoding, entries))
    assert b"".join(cells_frame(call, encoding, packed(entries), FAMILIES)) == call.reply(struct_bytes(result))


def test_the_serialized_layout():
    entries = [Entry(b"r1", b"a", b"x", b"hi", 1000), Entry(b"r1", b"b", b"", b"", 2000)]
    expected = (
        "01000000 40 e803000000000000 723100 6100 7800 02000000 6869 ff 40 d007000000000000 00 6200 00 00000000 ff 03"
    )
    assert list(replies(Encoding.SERIALIZED, Extent.ALL, entries, 1)) == [bytes.fromhex(expected)]


@pytest.mark.parametrize(("encoding", "method"), [(Encoding.STRUCTS, "hql_query"), (Encoding.ARRAYS, "hql_query2")])
@pytest.mark.parametrize("entries", [[], [Entry(b"r", b"a", b"q", b"v", 1)]])
def test_cells_inside_a_struct(encoding, method, entries):
    reply = CellsReply(encoding, Extent.ALL)
    reply.fill(Page(packed(entries), FAMILIES))
    result = parse_reply(b"".join(reply.frame(Call(message(method)), 2)))[2].success
    assert vars(result) == vars(hql.HqlResult(cells=plain(encoding, entries)))


@each_encoding
@seeded
@given(st.lists(stored_entries), st.integers(1, 5))
def test_one_row_at_a_time_wherever_pages_end(encoding, entries, page_cells):
    rows = [list(row) for _, row in itertools.groupby(entries, lambda entry: entry.row)]
    assert list(replies(encoding, Extent.ROW, entries, page_cells)) == plain_replies(encoding, rows)


def plain_batches(encoding, entries):
    batches = [[]]
    for entry in entries:
        batch = batches[-1]
        if encoding is Encoding.SERIALIZED:
            full = batch and len(serialize([*batch, entry])) > BATCH_BYTES
        else:
            full = sum(32 + len(b"".join(cell[:4])) for cell in batch) >= BATCH_BYTES
        if full:
            batches.append([])
        batches[-1].append(entry)
    return batches


@each_encoding
@pytest.mark.parametrize("page_cells", [1, 7, 1000])
def test_batches_follow_the_size_rules_wherever_pages_end(encoding, page_cells):
    rng = random.Random(page_cells)
    sizes = [*(rng.choice([0, 900, 40_000, 130_000]) for _ in range(60)), 600_000, 600_000, 1]
    entries = [Entry(b"row%d" % (n // 4), b"a", b"%d" % n, b"v" * size, n) for n, size in enumerate(sizes)]
    batches = plain_batches(encoding, entries)
    assert len(batches) > 4
    assert list(replies(encoding, Extent.BATCH, entries, page_cells)) == plain_replies(encoding, batches)


@pytest.mark.parametrize(("excess", "counts"), [(0, [2]), (1, [1, 1])])
def test_a_serialized_batch_may_fill_its_limit_exactly(excess, counts):
    first, second = Entry(b"row", b"a", timestamp=1), Entry(b"row", b"b", timestamp=1)
    second = second._replace(value=bytes(BATCH_BYTES - len(serialize([first, second])) + excess))
    batches = replies(Encoding.SERIALIZED, Extent.BATCH, [first, second], 2)
    assert [len(decoded("_serialized", batch)) for batch in batches] == counts


def test_a_reply_stays_within_a_frame():
    page = packed([Entry(b"r", b"a", b"", bytes(MAX_VALUE_BYTES), 1)])
    reply = CellsReply(Encoding.STRUCTS, Extent.ALL)
    for _ in range(MAX_FRAME_BYTES // MAX_VALUE_BYTES - 1):
        assert not reply.fill(Page(page, FAMILIES))
    with pytest.raises(HypercellError, match="scanner") as caught:
        reply.fill(Page(page, FAMILIES))
    assert caught.value.code is Code.LIMIT_EXCEEDED


def test_every_truncation_of_a_packed_cell_is_refused():
    cell = packed([Entry(b"row", b"a", b"q", b"value", 1)])
    for size in range(1, len(cell)):
        with pytest.raises(ValueError, match="middle of a cell"):
            cells_frame(call_for(Encoding.STRUCTS), Encoding.STRUCTS, cell[:size], FAMILIES)


@each_encoding
@seeded
@given(mutated(st.lists(stored_entries, min_size=1).map(packed)))
def test_mutated_packed_cells_are_refused_or_make_a_sound_reply(encoding, cells):
    try:
        frame = b"".join(cells_frame(call_for(encoding), encoding, cells, FAMILIES))
    except ValueError:
        return
    assert parse_reply(frame)[1] == 42
