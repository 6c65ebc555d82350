"""A cell store, damaged as a disk would do it, or in one part whose checksums are then made to fit."""

import asyncio
import random

import pyarrow as pa
from msgspec import msgpack, structs
from xxhash import xxh3_64_intdigest as checksum

from hypercell_rangeserver.engine.index_candidates import StoreSource
from hypercell_rangeserver.engine.range_tombstones import Mask
from hypercell_rangeserver.engine.store import arrow, format
from hypercell_rangeserver.engine.store.feeder import Feeder
from hypercell_rangeserver.engine.store.format import EXTENT, Extent
from hypercell_rangeserver.engine.store.loading import cached_block
from tests.fuzz import engine
from tests.fuzz.fuzzer import Fuzzer
from tests.fuzz.mutation import mutated, mutated_value

_CACHE = engine.cache_of(engine.packed(engine.some_cells(random.Random(1), 40)))
GOOD, INDEX_OFFSET = asyncio.run(engine.rewritten(_CACHE, complete=False))
INDEX = format.decode_tail("", GOOD[INDEX_OFFSET:])
EXTENTS = [Extent(*fields) for fields in EXTENT.iter_unpack(INDEX.extents)]
BLOCKS = [GOOD[extent.offset :][: extent.size] for extent in EXTENTS]
PAGE = GOOD[INDEX.terms_offset : INDEX_OFFSET]
CELLS = [batch.to_pydict() for batch in pa.ipc.open_file(GOOD).read_all().to_batches()]


def mutated_part(rng):
    """Return (kind of part, which one, its new content)."""
    number = rng.randrange(len(BLOCKS))
    match rng.randrange(8):
        case 0:
            return "file", None, mutated(rng, GOOD)
        case 1:
            return "page", None, mutated(rng, PAGE)
        case 2 | 3:
            return "block", number, mutated(rng, BLOCKS[number], BLOCKS)
        case 4 | 5:
            return "cells", number, _mutated_cells(rng, CELLS[number])
    field = rng.choice([*INDEX.__struct_fields__, "keys", "keys", "extents", "term_pages"])
    return "index", field, mutated_value(rng, msgpack.decode(msgpack.encode(getattr(INDEX, field))))


def _mutated_cells(rng, columns):
    """The block is valid Arrow, but need not be in order, or hold what an operation should."""
    field = rng.choice(list(arrow.SCHEMA))
    values = list(columns[field.name])
    at = rng.randrange(len(values))
    values[at] = mutated_value(rng, values[at])
    if isinstance(values[at], int):
        values[at] = values[at] % 256 if field.type == pa.uint8() else min(values[at], 2**63 - 1)
    return {**columns, field.name: values}


def sealed(kind, which, content):
    """Return the file and the offset of its index."""
    if kind == "file":
        return content, INDEX_OFFSET
    if kind == "cells":
        kind, content = "block", pa.record_batch(content, schema=arrow.SCHEMA).serialize().to_pybytes()
    data, extents, changes = arrow.FILE_START, b"", {which: content} if kind == "index" else {}
    for number, block in enumerate(BLOCKS):
        block = content if (kind, which) == ("block", number) else block
        extents += EXTENT.pack(len(data), len(block), checksum(block), EXTENTS[number].cell_bytes)
        data += block
    page = content if kind == "page" else PAGE
    pages = [structs.replace(*INDEX.term_pages, size=len(page), checksum=checksum(page))]
    index = structs.replace(INDEX, **{"extents": extents, "terms_offset": len(data), "term_pages": pages, **changes})
    return data + page + format.encode_tail(index, b""), len(data + page)


async def check_store(part):
    store = await engine.opened(*sealed(*part))
    for row in (b"", b"r", b"r1", b"z"):
        store.index.may_hold(row, [1, 2, 3])
    await engine.scanned(store)
    await engine.scanned(store, {1: [(("exact", b"qq"), None)], 3: []})
    for complete in (False, True):
        await engine.rewritten(store, complete)
    for number in store.blocks_of(b"", engine.END):
        (await cached_block(Feeder(0), store, number)).row_sizes()
    if hits := await store.hits_of(b"\1", False, b"a", len(GOOD)):
        await StoreSource(store, hits, Mask((), 0)).fill(b"a", 1000)


FUZZERS = {"cell-store": Fuzzer(mutated_part, check_store, 800)}
