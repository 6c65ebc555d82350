"""Fixed work for the kernels, with no server around them. `benchmarks.instructions` runs it under callgrind.

Each function prepares its input, and returns the work to count, which checks what it gets. Python is slow under
callgrind, so cells are made and pyarrow is imported only outside it.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, msgpack

from hypercell.model.kernels.batch import partition, stamp
from hypercell.model.kernels.packing import Families, Packer
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, Schema
from hypercell.model.schema_rules import new_schema
from hypercell_idl.rangeserver import Interval, ScanFilter
from hypercell_rangeserver.engine.kernels.blockbuilder import BlockBuilder
from hypercell_rangeserver.engine.kernels.blockreader import Block, BlockIndex, StoreCursor, block_sizes, decode_blocks
from hypercell_rangeserver.engine.kernels.cellcache import CellCache
from hypercell_rangeserver.engine.kernels.merge import Cursor
from hypercell_rangeserver.engine.kernels.retention import Retention
from hypercell_rangeserver.engine.kernels.rewrite import Rewrite
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.kernels.selection import Selection
from hypercell_rangeserver.engine.kernels.terms import Terms
from hypercell_thriftbroker.kernels.thrift_call import Call
from hypercell_thriftbroker.kernels.thrift_decode import Form, SentCells
from hypercell_thriftbroker.kernels.thrift_encode import Encoding, cells_frame

MEMBERS = Family("f", FamilyOptions(max_versions=1)), Family("n", FamilyOptions(counter=True))
FAMILIES = Families(new_schema(Schema((AccessGroup("default", MEMBERS),)), 1))
RETENTION = Retention({1: ((0, 1, 0),), 2: ((0, 0, 0),)})
START, NOW, END = 18 * 10**17, 19 * 10**17, b"\xff\xff"
EVERYTHING = [((b"", 0, b""), (END, 0, b""))]
CALL = Call(b"\x80\x01\x00\x01\0\0\0\x09get_cells\0\0\0\1\0")

Work = Callable[[], None]


class Input(Struct):
    """Cells are packed, and not yet stamped."""

    model: bytes  # see BlockBuilder
    rows: list[bytes]  # some of those of `narrow`
    narrow: list[bytes]  # batches of rows in random order, each with one cell of 100 bytes
    wide: bytes  # rows of a dozen small cells
    untidy: bytes  # overwrites, deletes and increments


def require(holds: object) -> None:
    if not holds:
        raise AssertionError("a kernel gave a wrong answer")


def stamped(*batches: bytes) -> list[bytes]:
    return [stamp(batch, FAMILIES, b"", END, START + number * 10**9)[0] for number, batch in enumerate(batches)]


def cache_of(*batches: bytes) -> CellCache:
    cache = CellCache([[1, 2]])
    for batch in batches:
        cache.insert(batch)
    return cache


def rewritten(given: Input, cursors: list[Cursor]) -> tuple[bytes, bytes]:
    builder = BlockBuilder(given.model, 65536, 10, 7, False, Terms(()))
    kernel = Rewrite(cursors, RETENTION, NOW, True, b"", END, builder)
    while not kernel.finished:
        kernel.run(2**21)
    return builder.take()[:2]


def store_of(given: Input, batch: bytes) -> tuple[BlockIndex, dict[int, Block]]:
    data, keys = rewritten(given, [cache_of(batch).cursor(0)])
    return BlockIndex(keys, 7, False), dict(enumerate(decode_blocks(data, block_sizes(data))))


def selection_of(families: dict[int, list] | None = None, **options: object) -> Selection:
    return Selection(ScanFilter(families or {1: [], 2: []}, **options), lambda _: None)


def scanned(cursors: list[Cursor], selection: Selection, intervals: list[Interval] = EVERYTHING) -> bytes:
    scan = Scan(cursors, RETENTION, selection, intervals, None, NOW, 2**40)
    while not scan.finished:
        scan.run()
    return scan.whole_cells()


def decode_thrift(given: Input) -> Work:
    reply = b"".join(cells_frame(CALL, Encoding.STRUCTS, stamped(given.narrow[0])[0], FAMILIES))
    cells = SentCells(Form.CELL_LIST, reply[reply.index(b"\x0f\0\0\x0c") + 3 : -1])

    def work() -> None:
        cells.pack(packer := Packer(FAMILIES))
        require(packer.size == len(given.narrow[0]))

    return work


def encode_thrift(given: Input) -> Work:
    (cells,) = stamped(given.narrow[0])
    return lambda: require(all(given.rows[0] in cells_frame(CALL, each, cells, FAMILIES)[1] for each in Encoding))


def partition_and_stamp(given: Input) -> Work:
    ends = [*sorted(given.rows[:7]), END]
    return lambda: require(sum(map(len, stamped(*partition(given.narrow[0], ends).values()))) == len(given.narrow[0]))


def insert_at_random(given: Input) -> Work:
    batches = stamped(*given.narrow)
    return lambda: require(cache_of(*batches).size == sum(map(len, batches)))


def insert_wide_rows(given: Input) -> Work:
    (batch,) = stamped(given.wide)
    return lambda: require(cache_of(batch).size == len(batch))


def scan_the_cell_cache(given: Input) -> Work:
    cache, selection = cache_of(*stamped(*given.narrow)), selection_of()
    return lambda: require(len(scanned([cache.cursor(0)], selection)) == cache.size)


def scan_several_stores(given: Input) -> Work:
    stores, selection = [store_of(given, batch) for batch in stamped(*given.narrow)], selection_of()
    size = sum(map(len, given.narrow))
    return lambda: require(len(scanned([StoreCursor(None, *store) for store in stores], selection)) == size)


def scan_with_a_filter(given: Input) -> Work:
    store, selection = store_of(given, *stamped(given.wide)), selection_of({1: [(None, ("prefix", b"1"))]})
    return lambda: require(0 < len(scanned([StoreCursor(None, *store)], selection)) < len(given.wide) / 2)


def scan_past_deletes_and_counters(given: Input) -> Work:
    cache, selection = cache_of(*stamped(given.untidy)), selection_of()
    return lambda: require(0 < len(scanned([cache.cursor(0)], selection)) < cache.size / 2)


def read_rows(given: Input) -> Work:
    stores, selection = [store_of(given, batch) for batch in stamped(*given.narrow)], selection_of(versions=1)

    def work() -> None:
        for row in given.rows:
            cursors = [StoreCursor(None, index, blocks) for index, blocks in stores if index.may_hold(row, [1])]
            require(row in scanned(cursors, selection, [((row, 0, b""), (row + b"\0", 0, b""))]))

    return work


def flush(given: Input) -> Work:
    cache = cache_of(*stamped(given.wide, given.untidy))
    return lambda: require(0 < len(rewritten(given, [cache.cursor(0)])[0]) < cache.size / 2)


def compact(given: Input) -> Work:
    stores = [store_of(given, batch) for batch in stamped(*given.narrow)]
    return lambda: require(rewritten(given, [StoreCursor(None, *store) for store in stores])[0])


def decode_blocks_of_small_cells(given: Input) -> Work:
    data, _ = rewritten(given, [cache_of(*stamped(given.wide)).cursor(0)])
    sizes = block_sizes(data)
    return lambda: require(len(decode_blocks(data, sizes)) == len(sizes) > 1)


PREPARERS = [
    decode_thrift,
    encode_thrift,
    partition_and_stamp,
    insert_at_random,
    insert_wide_rows,
    scan_the_cell_cache,
    scan_several_stores,
    scan_with_a_filter,
    scan_past_deletes_and_counters,
    read_rows,
    flush,
    compact,
    decode_blocks_of_small_cells,
]
MARK = os.getppid  # callgrind writes its counts out at each call of this, which nothing else makes


def main() -> None:
    given = msgpack.decode(Path(sys.argv[1]).read_bytes(), type=Input)
    for prepare in PREPARERS:
        work = prepare(given)
        MARK()
        work()
        MARK()


if __name__ == "__main__":
    main()
