"""One range of a typed table, made of the kernels alone: real caches and cell stores, but no log and no server."""

from msgspec.structs import replace

from hypercell.model.group_format import GroupFormat
from hypercell.model.limits import MIB
from hypercell.model.ranges import END_ROW, StoreFile
from hypercell.model.schema import GroupOptions
from hypercell.model.units import SECOND
from hypercell.runtime.budget import Budget, Claim
from hypercell.typed.kernels.read_template import pack_query, pack_read
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell.typed.kernels.write_template import without_reads
from hypercell.typed.requests import Outcome
from hypercell_idl.typed_rows import Page
from hypercell_rangeserver.engine.index_choice import IndexChoice
from hypercell_rangeserver.engine.index_lookups import indexes_of
from hypercell_rangeserver.engine.kernels.lifetimes import Lifetimes
from hypercell_rangeserver.engine.kernels.row_cache import RowCache
from hypercell_rangeserver.engine.kernels.row_rewrite import RowRewrite
from hypercell_rangeserver.engine.kernels.row_scan import RowScan
from hypercell_rangeserver.engine.kernels.row_store import RowIndex, StoreSource
from hypercell_rangeserver.engine.kernels.row_terms import RowTerms
from hypercell_rangeserver.engine.kernels.row_writer import RowWriter
from hypercell_rangeserver.engine.memory import Memory
from hypercell_rangeserver.engine.store import format
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.encoder import StoreEncoder

START_SECOND = 1_800_000_000


class Store:
    path = "a store in memory"

    def __init__(self, data, index_offset, indexes=()):
        self.data, self.index_offset, self.indexes = data, index_offset, indexes
        index = format.decode_tail(self.path, data[index_offset:])
        self.index = RowIndex(format.block_index(self.path, index, index_offset))
        self.extents = [format.Extent(*fields) for fields in format.EXTENT.iter_unpack(index.extents)]
        self.cells = index.cells
        self.cached = {}
        self.blocks_read = 0

    def source(self):
        return StoreSource(self, self.index, self.cached)

    def block(self, number):
        extent = self.extents[number]
        self.blocks_read += 1
        return format.decode_run(self.path, self.data[extent.offset : extent.offset + extent.size], [extent])[0]

    async def opened(self):
        """Return it as the engine's own class, which finds terms."""
        store = _OpenStore(self)
        await store.load()
        return store


class _OpenStore(CellStore):
    def __init__(self, store):
        file = StoreFile(store.path, len(store.data), store.index_offset, 0, 0, 0, 0, 0, indexes=store.indexes)
        super().__init__(file, False, None, Memory(MIB))
        self._data, self.block = store.data, store.block
        self.blocks = self.cached = store.cached

    async def read(self, offset, size):
        return self._data[offset : offset + size]


class KernelTable:
    """It has the methods of `TypedRows`. `now` is its clock, in nanoseconds."""

    def __init__(self, table, block_size=4096, page_size=MIB, most_steps=10**9, piece_size=MIB):
        self.block_size, self.page_size, self.most_steps, self.piece_size = (
            block_size,
            page_size,
            most_steps,
            piece_size,
        )
        self.now = START_SECOND * SECOND
        self.cache, self.stores, self.first_revisions = RowCache(), [], []
        self.graces, self.credits = [], ()
        self.steps = self.guided_scans = 0  # of reads
        self.keeps_blocks, self.compressor = False, None
        self.alter(table)

    def alter(self, table):
        self.layout = RowLayout(table)
        self.indexes = indexes_of(table)
        if not self.cache.size:
            self.cache = RowCache(self.new_terms())
        self.graces.append((self.now, table.options.gc_grace_seconds))

    def new_terms(self):
        return RowTerms(self.layout, self.indexes) if self.indexes else None

    @property
    def lifetimes(self):
        return Lifetimes(self.graces, self.credits)

    def sources(self, now=2**63 - 1):
        return [*(store.source() for store in self.stores), self.cache.source(now)]

    @property
    def storage_id(self):
        return str(id(self))

    async def write(self, mutations):
        self.apply(mutations)

    async def write_if(self, mutation):
        writer = self.apply(mutation)
        return Outcome(False, *writer.reports[0]) if writer.reports else Outcome(True)

    async def resolve(self, mutation):
        return without_reads(mutation, self.resolved(mutation)[1])

    async def read(self, read):
        query, rows, count, partials = pack_query(self.layout, read.query), b"", 0, []
        while True:
            part = replace(read, limit=read.limit - count, max_bytes=read.max_bytes - len(rows))
            scan = self.finish(await self.guided(self.scan(query, [pack_read(part)], partials)))
            [page], partials = scan.pages, [scan.partial] if scan.partial else []
            rows, count, read = rows + page.rows, count + page.count, replace(read, after=page.resume)
            if page.resume is None or count == read.limit or len(rows) >= read.max_bytes:
                return Page(rows, count, page.resume)

    def scan(self, query, reads, partials=(), finish=True):
        bounds, sizes = (b"", END_ROW), (self.page_size, self.most_steps)
        sources = self.sources(self.now)
        return RowScan(self.layout, self.lifetimes, sources, self.now, *bounds, query, reads, *sizes, partials, finish)

    async def guided(self, scan):
        """Have the scan follow an index if there is one, however many hits it has."""
        if self.indexes and (lookups := scan.lookups(self.new_terms())):
            choice = IndexChoice(scan, [self.cache], [await store.opened() for store in self.stores])
            choice.most_hits = 10**9
            self.guided_scans += await choice.guide(lookups, Claim(Budget(2**30)), is_remote=False)
        return scan

    def finish(self, scan):
        while not scan.finished:
            if hungry := scan.run():
                hungry.feed(block := hungry.store.block(hungry.needs))
                if self.keeps_blocks:
                    hungry.store.cached[hungry.needs] = block
        self.steps += scan.steps
        return scan

    def resolved(self, mutations):
        held = {}
        while True:
            writer = RowWriter(self.layout, b"", END_ROW, self.now)
            cells = writer.resolve(mutations, self.lifetimes, self.sources(), b"", held)
            for error in () if writer.needs else writer.errors.values():
                raise error
            if not writer.needs:
                return writer, cells
            held |= {(store, number): store.block(number) for store, number in writer.needs}

    def apply(self, mutations):
        writer, cells = self.resolved(mutations)
        self.cache.insert(cells)
        self.now = writer.last_revision
        return writer

    def flush(self):
        if self.cache.size:
            self._replace(slice(len(self.stores), None), [self.cache.source()], self.cache.first_revision, self.now)
            self.cache = RowCache(self.new_terms())

    def merge(self, start=0, stop=None, restamps=False):
        stop = len(self.stores) if stop is None else stop
        newer = [*self.first_revisions[stop:], self.cache.first_revision or self.now + 1][0]
        if stores := self.stores[start:stop]:
            sources = [store.source() for store in stores]
            self._replace(slice(start, stop), sources, self.first_revisions[start], newer - 1, restamps)

    def _replace(self, run, sources, first_revision, now, restamps=False):
        options = GroupOptions(blocksize=self.block_size, compressor=self.compressor)
        encoder = StoreEncoder(GroupFormat.of(options), self.new_terms() or ())
        span = now, run.start == 0, b"", END_ROW
        self.rewrite = RowRewrite(
            self.layout, self.lifetimes, sources, *span, encoder.builder, restamps, self.piece_size
        )
        while not self.rewrite.finished:
            if hungry := self.rewrite.run(MIB):
                hungry.feed(hungry.store.block(hungry.needs))
            encoder.collect()
        data = b"".join([*encoder.take(), *encoder.finish()])
        encoder.close()
        stores = [Store(data, encoder.index_offset, self.indexes)] if encoder.builder.cells else []
        self.stores[run], self.first_revisions[run] = stores, [first_revision] * len(stores)
