"""What the kernels of typed tables decode: mutations, queries, reads, partial aggregates, logged cells and blocks."""

import contextlib
import functools
import random

from msgspec.structs import replace

from hypercell.bulk.kernels.cell_changes import cell_change_rows
from hypercell.bulk.kernels.row_changes import RowChanges
from hypercell.model.errors import HypercellError
from hypercell.model.kernels.changes import select_changes
from hypercell.model.kernels.packing import Families
from hypercell.model.schema import schema_of_typed
from hypercell.typed.kernels.read_template import pack_query, pack_read
from hypercell.typed.requests import Aspect, Query, Read, Selector
from hypercell_rangeserver.engine.kernels.blockreader import decode_blocks
from tests.fuzz.fuzzer import Fuzzer, Refused
from tests.fuzz.mutation import mutated
from tests.typed.histories import DEFINITIONS, History, mutation_of
from tests.typed.indexed_histories import IndexedHistory, possible_indexes
from tests.typed.kernel_table import START_SECOND, KernelTable

MAX_STEPS = 10**6  # far more than any table here has keys


class Sample:
    """A small table's history, as the bytes that reach a range server."""

    def __init__(self, name):
        history = History(3, name, START_SECOND)
        self.table = replace(history.table, indexes=() if name == "counters" else (*possible_indexes(history.table),))
        self.mutations = [mutation_of(self.table, *history.next_writes()) for _ in range(40)]
        self.reads = [each.next_read() for each in (history, IndexedHistory(3, name, START_SECOND)) for _ in range(40)]
        self.rows, self.cells = self.empty(), []
        for number, mutation in enumerate(self.mutations):
            with contextlib.suppress(HypercellError):  # a list index that is out of bounds
                self.cells.append(self.rows.resolved(mutation)[1])
                self.rows.apply(mutation)
            if number in (15, 30):
                self.rows.flush()

    def empty(self):
        rows = KernelTable(self.table, block_size=400, most_steps=MAX_STEPS, piece_size=200)
        rows.compressor = "none"
        return rows

    def copy(self):
        """It shares the stores, and has an empty cache."""
        rows = self.empty()
        rows.stores, rows.first_revisions, rows.now = self.rows.stores[:], self.rows.first_revisions[:], self.rows.now
        return rows


sample_of = functools.cache(Sample)


def read_everything(rows):
    columns = rows.layout.table.columns
    outputs = tuple(Selector(column.id, aspect=aspect) for column in columns for aspect in (Aspect.VALUE, Aspect.TTL))
    for reverse in (False, True):
        query = Query(outputs, reversed=reverse, static_rows=True)
        scan = rows.finish(rows.scan(pack_query(rows.layout, query), [pack_read(Read(query))]))
        assert scan.steps < MAX_STEPS, "the scan does not end"


def rewrite_and_read(rows):
    read_everything(rows)
    rows.flush()
    rows.merge()
    read_everything(rows)


@contextlib.contextmanager
def value_errors_refuse():
    try:
        yield
    except ValueError:
        raise Refused from None


def _mutated_one_of(rng, kind):
    name = rng.choice([*DEFINITIONS])
    others = getattr(sample_of(name), kind)
    return name, mutated(rng, rng.choice(others), others)


def check_mutation(given):
    """Whatever a range server accepts from a client, it must be able to read and to compact."""
    rows = sample_of(given[0]).copy()
    with value_errors_refuse():
        _, cells = rows.resolved(given[1])
    rows.cache.insert(cells)
    rows.now += 10**6
    try:
        RowChanges(cells, rows.layout, False).take(2**30)
        rewrite_and_read(rows)
    except Exception as error:
        raise AssertionError("this mutation should have been refused") from error


def check_cells(given):
    rows = sample_of(given[0]).copy()
    with value_errors_refuse():
        rows.cache.insert(given[1])
        rewrite_and_read(rows)


def mutated_read(rng):
    sample = sample_of(name := rng.choice([*DEFINITIONS]))
    read = rng.choice(sample.reads)
    query, packed = pack_query(sample.rows.layout, read.query), pack_read(read)
    partial = sample.rows.finish(sample.rows.scan(query, [packed], finish=False)).partial
    parts = [query, packed, partial]
    at = rng.randrange(3 if partial else 2)
    parts[at] = mutated(rng, parts[at], parts)
    return name, *parts


def guided(rows, scan):
    """Its stores are in memory, so the choice of an index never waits."""
    with contextlib.suppress(StopIteration):
        rows.guided(scan).send(None)
        raise AssertionError("it waited")
    return scan


def check_read(given):
    name, query, read, partial = given
    rows = sample_of(name).rows
    with value_errors_refuse():
        rows.finish(guided(rows, rows.scan(query, [read], [partial] if partial else [])))


def mutated_block(rng):
    name = rng.choice([*DEFINITIONS])
    store = rng.randrange(len(stores := sample_of(name).rows.stores))
    return name, store, rng.randrange(len(stores[store].extents)), rng.randrange(2**32)


class _DamagedStore:
    """One of its blocks has other bytes, as if their checksum were right."""

    path = "a damaged store"

    def __init__(self, store, number, seed):
        self.index, self.cached, self._store, self._number = store.index, {}, store, number
        extent, rng = store.extents[number], random.Random(seed)
        data = bytearray(store.data[extent.offset : extent.offset + extent.size])
        for _ in range(rng.choice([1, 1, 3])):
            data[rng.randrange(len(data) // 2, len(data))] ^= rng.choice([1, 2, 4, 0x10, 0x80, 0xFF])
        self._blocks = decode_blocks(memoryview(bytes(data)), [len(data)])
        self.source = functools.partial(type(store).source, self)

    def block(self, number):
        if number == self._number and not self._blocks:
            raise Refused
        return self._blocks[0] if number == self._number else self._store.block(number)


def check_block(given):
    name, store, number, seed = given
    rows = sample_of(name).copy()
    rows.stores[store] = _DamagedStore(rows.stores[store], number, seed)
    with value_errors_refuse():
        rewrite_and_read(rows)


def check_changes(given):
    name, cells = given
    with value_errors_refuse():
        cell_change_rows(
            select_changes(cells, b"A", b"\xf0", 0), Families(schema_of_typed(sample_of(name).table, 1)), False
        )
        RowChanges(cells, sample_of(name).rows.layout, False).take(2**30)


FUZZERS = {
    "typed-mutations": Fuzzer(functools.partial(_mutated_one_of, kind="mutations"), check_mutation, 500),
    "typed-cells": Fuzzer(functools.partial(_mutated_one_of, kind="cells"), check_cells, 300),
    "changes": Fuzzer(functools.partial(_mutated_one_of, kind="cells"), check_changes, 500),
    "typed-reads": Fuzzer(mutated_read, check_read, 1000),
    "typed-blocks": Fuzzer(mutated_block, check_block, 200),
}
