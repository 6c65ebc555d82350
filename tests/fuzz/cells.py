"""Packed cells: all that the engine and the output kernels do with a batch that `stamp` lets in."""

from hypercell.bulk.display import Display
from hypercell.bulk.kernels.arrow_write import RowWriter, cell_columns
from hypercell.bulk.kernels.tsv_write import LineWriter
from hypercell.model.kernels.batch import partition
from hypercell.model.kernels.packing import repack, unpack
from hypercell_thriftbroker.kernels.thrift_call import Call
from hypercell_thriftbroker.kernels.thrift_encode import Encoding, cells_frame
from tests.fuzz import engine
from tests.fuzz.engine import END, FAMILIES
from tests.fuzz.fuzzer import Fuzzer, Refused
from tests.fuzz.mutation import mutated
from tests.support.thrift import message

CALL = Call(message("status"))


def mutated_batch(rng):
    records = [engine.packed([cell]) for cell in engine.some_cells(rng, rng.choice([1, 5, 40]))]
    at = rng.randrange(len(records))
    records[at] = mutated(rng, records[at], records)
    return b"".join(records)


async def check_batch(batch):
    try:
        cache = engine.cache_of(batch)
    except ValueError:
        raise Refused from None
    assert sum(map(len, partition(batch, [b"r", b"r2", END]).values())) == len(batch)
    assert len(repack(batch, FAMILIES, FAMILIES)) == len(batch)
    if hits := cache.hits_of(b"\1", False, b"", 100):
        hits.take_rows(100)
    cells = await engine.scanned(cache)
    for complete in (False, True):
        store = await engine.opened(*await engine.rewritten(cache, complete))
        assert unpack(await engine.scanned(store, page_size=8), FAMILIES) == unpack(cells, FAMILIES)
    write_out(cells)
    cache.retract(engine.stamped(batch))
    assert not await engine.scanned(cache)


def write_out(cells):
    for encoding in Encoding:
        cells_frame(CALL, encoding, cells, FAMILIES)
    for quoted in (False, True):
        LineWriter(Display(timestamps=True, revisions=True, escape=not quoted), quoted, quoted).lines(cells, FAMILIES)
    cell_columns(cells, FAMILIES, bytearray)
    rows = RowWriter(bytearray, 1000)
    rows.add(cells, FAMILIES)
    rows.add(cells, FAMILIES)
    rows.take()


FUZZERS = {"packed-cells": Fuzzer(mutated_batch, check_batch, 600)}
