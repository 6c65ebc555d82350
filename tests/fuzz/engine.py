"""A small table, and the engine's kernels driven over it with no server."""

from hypercell.model.errors import HypercellError
from hypercell.model.group_format import GroupFormat
from hypercell.model.kernels.batch import stamp
from hypercell.model.kernels.packing import Families, Packer
from hypercell.model.ranges import StoreFile
from hypercell.model.regexps import compile_regex
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema
from hypercell.model.schema_rules import new_schema
from hypercell_idl.rangeserver import ScanFilter
from hypercell_rangeserver.engine.kernels.cellcache import CellCache
from hypercell_rangeserver.engine.kernels.retention import Retention
from hypercell_rangeserver.engine.kernels.rewrite import Rewrite
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.kernels.selection import Selection
from hypercell_rangeserver.engine.memory import Memory
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.encoder import StoreEncoder
from hypercell_rangeserver.engine.store.feeder import Feeder
from hypercell_rangeserver.engine.store.loading import cached_block

MEMBERS = (
    Family("a", value_index=True, qualifier_index=True),
    Family("b", FamilyOptions(max_versions=2, time_order_desc=True)),
    Family("n", FamilyOptions(counter=True)),
)
OPTIONS = GroupOptions(blocksize=200, compressor="none", bloom_filter="rows+cols")
SCHEMA = Schema((AccessGroup("default", MEMBERS, OPTIONS),))
FAMILIES = Families(new_schema(SCHEMA, 1))
INDEXES = (1, 1), (1, 2)
RETENTION = Retention({1: ((0, 0, 0),), 2: ((0, 2, 0),), 3: ((0, 0, 0),)})
END = b"\xff\xff"
NOW = 10**6
MAX_READ_BYTES = 2**20
MAX_TURNS = 1000  # of a kernel, or pages of a scan; far more than any input here needs


def some_cells(rng, count):
    """Return (row, family, qualifier, value, timestamp, flag) tuples that often meet in a column."""
    cells = []
    for _ in range(count):
        row, family = rng.choice([b"r", b"r1", b"r2", b"s", b"a long row with many bytes"]), rng.choice(b"aabn")
        flag = rng.choices([255, 0, 1, 2, 3], [40, 1, 1, 2, 2])[0]
        values = (
            [b"5", b"-0x1f", b"=7", b"%d" % (2**63 - 1)]
            if family == ord("n")
            else [b"", b"v", b"value", b"w\0\t\n" * 40]
        )
        qualifier, value = rng.choice([b"", b"q", b"qq"]), rng.choice(values)
        cells.append((row, bytes([family]), b"" if flag == 1 else qualifier, value, rng.randrange(-1, 9), flag))
    return cells


def packed(cells):
    packer = Packer(FAMILIES)
    for cell in cells:
        packer.add(*cell)
    return packer.take()


def stamped(cells):
    return stamp(cells, FAMILIES, b"", END, 0)[0]


def assert_fit(cells):
    """What a client has packed, no range server may refuse."""
    try:
        stamped(cells)
    except HypercellError as error:
        raise AssertionError("these cells should not have been packed") from error


def cache_of(cells):
    cache = CellCache([[1, 2, 3]], INDEXES)
    cache.insert(stamped(cells))
    return cache


def cursors(*sources):
    found = (source.cursor(0) if isinstance(source, CellCache) else source.cursor() for source in sources)
    return [cursor for cursor in found if cursor]


async def finish(kernel, *arguments):
    feeder = Feeder(4096)
    for _ in range(MAX_TURNS):
        if kernel.finished:
            return
        if hungry := kernel.run(*arguments):
            hungry.feed(await cached_block(feeder, hungry.store, hungry.needs))
    raise AssertionError("the kernel does not finish")


async def scanned(source, families=None, page_size=2**20):
    selection = Selection(ScanFilter(families or {1: [], 2: [], 3: []}), compile_regex)
    cells, start, progress = b"", (b"", 0, b""), None
    for _ in range(MAX_TURNS):
        scan = Scan(cursors(source), RETENTION, selection, [(start, (END + b"\0", 0, b""))], progress, NOW, page_size)
        await finish(scan)
        page = scan.page()
        cells, start, progress = cells + page.cells, page.resume, page.progress
        if start is None:
            return cells
    raise AssertionError("the scan does not end")


async def rewritten(source, complete):
    """Return the bytes of a cell store, and the offset of its index."""
    encoder = StoreEncoder(GroupFormat.of(OPTIONS), INDEXES)
    kernel = Rewrite(cursors(source), RETENTION, NOW, complete, b"", END, encoder.builder)
    try:
        await finish(kernel, MAX_READ_BYTES)
        encoder.collect()
        return b"".join(encoder.finish()), encoder.index_offset
    finally:
        encoder.close()


class OneFile:
    """Storage, and its reader. As with a real file, a read sets aside as much room as it is asked for."""

    def __init__(self, data):
        self._data = data

    async def open(self, path):
        return self

    async def read(self, offset, size):
        assert offset >= 0
        assert 0 <= size <= MAX_READ_BYTES, f"a read of {size} bytes"
        return self._data[offset : offset + size]


async def opened(data, index_offset):
    file = StoreFile("store", max(len(data), index_offset), index_offset, 0, 0, 0, 0, 0, indexes=INDEXES)
    store = CellStore(file, False, OneFile(data), Memory(2**24))
    await store.load()
    return store
