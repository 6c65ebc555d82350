"""Thrift calls: the frame checker, the three encodings of cells, scan specs and schemas."""

import contextlib
import ctypes
import random
from functools import partial

from hypercell.client.plan import check_spec, make_plan
from hypercell.model.kernels.packing import Packer
from hypercell.model.schema_rules import new_schema
from hypercell_thriftbroker.caller import NamespaceHandle
from hypercell_thriftbroker.kernels.thrift_call import Call
from hypercell_thriftbroker.kernels.thrift_decode import SentCells
from hypercell_thriftbroker.methods import METHODS, SHORTCUTS
from hypercell_thriftbroker.scan_struct import scan_spec_of
from hypercell_thriftbroker.schema_struct import schema_of, struct_of
from tests.fuzz import engine
from tests.fuzz.fuzzer import Fuzzer, Refused
from tests.fuzz.mutation import mutated, mutated_value
from tests.support.broker_in_process import broker_of
from tests.support.local import LocalCluster, put
from tests.support.thrift import AUTO, ENCODINGS, Entry, encoded, idl, message

SCHEMA = new_schema(engine.SCHEMA, 1)
_SPECS = [
    idl.ScanSpec([idl.RowInterval(b"a", True, b"z", False)], columns=[b"a:^q", b"b:/q+/", b"n"], row_regexp=b"r."),
    idl.ScanSpec(None, [idl.CellInterval(b"a", b"a:q", True, b"z", b"b", True)], True, 2, 3, 4, 5),
    idl.ScanSpec(columns=[b"a"], column_predicates=[idl.ColumnPredicate(b"a", b"q", 0x102, b"v")]),
]
CALLS = [
    *(message("get_cells", 1, b"t", spec) for spec in _SPECS),
    message("table_create", 1, b"t", struct_of(SCHEMA)),
    message("shared_mutator_refresh", 1, b"t", idl.MutateSpec(b"app", 10, 0)),
    message("hql_exec", 1, b"SHOW TABLES", True, False, strict=False),
]
NESTS = [b"\x0c\0\x09" * 5000, b"\x0f\0\x09" + b"\x0f\0\0\0\1" * 5000, b"\x0d\0\x09" + b"\x0d\x0d\0\0\0\1" * 5000]


def mutated_call(rng):
    call = rng.choice(CALLS)
    at = rng.randrange(len(call))
    return call[:at] + rng.choice(NESTS) + call[at:] if rng.random() < 0.05 else mutated(rng, call, CALLS)


def mutated_write(encoding, rng):
    """Change the whole call, or only what is inside its strings, so that their lengths stay right."""
    entries = [Entry(*cell[:4], rng.choice([cell[4], AUTO]), cell[5]) for cell in engine.some_cells(rng, 3)]
    cells, method = encoded(encoding, entries), f"set_cells{encoding}"
    if inside := encoding and rng.random() < 0.6:
        cells = mutated_value(rng, cells)
    elif encoding != "_serialized" and rng.random() < 0.3:
        cells, method = cells[0], "set_cell_as_array" if encoding else "set_cell"
    call = message(method, 1, b"t", cells)
    return call if inside else mutated(rng, call)


def check_call(frame):
    # Unlike bytes, which end in a spare NUL, this leaves no room for an overrun of one byte to go unseen.
    exact = memoryview((ctypes.c_ubyte * len(frame)).from_buffer_copy(frame)).cast("B") if frame else frame
    try:
        call = Call(exact)
        if call.name not in METHODS:
            raise Refused
        arguments = call.arguments(METHODS[call.name].parameters)
    except ValueError:
        raise Refused from None
    for argument in arguments:
        _use(argument)
    call.reply(b"\0")


def _use(argument):
    if isinstance(argument, SentCells):
        packer = Packer(engine.FAMILIES)
        argument.pack(packer, skip_unknown=argument.asks_for_flush)
        engine.assert_fit(packer.take())
    elif isinstance(argument, idl.ScanSpec):
        check_spec(spec := scan_spec_of(argument), SCHEMA)
        make_plan(spec, SCHEMA)
    elif isinstance(argument, idl.Schema):
        new_schema(schema_of(argument), 1)


def mutated_small_call(rng):
    if rng.random() < 0.4:
        return mutated_write(rng.choice(ENCODINGS), rng)
    row, family, qualifier, *_ = rng.choice(engine.some_cells(rng, 3))
    reads = [message(f"get_row{encoding}", 1, b"t", row) for encoding in ENCODINGS]
    reads += [message("get_cell", 1, b"t", row, column) for column in (family, family + b":" + qualifier)]
    return rng.choice(reads) if rng.random() < 0.3 else mutated(rng, rng.choice(reads), reads)


@contextlib.asynccontextmanager
async def a_broker():
    async with LocalCluster() as cluster, broker_of(cluster) as broker:
        await put(await cluster.create(engine.SCHEMA), *engine.some_cells(random.Random(3), 60))
        broker.caller.pool.add(1, NamespaceHandle("/"), None)
        yield broker


async def check_fast_path(broker, body):
    """It must answer as the general path does, or end the connection as that does."""
    with contextlib.suppress(ValueError):
        if (name := Call(body).name) in METHODS and name not in SHORTCUTS:
            raise Refused  # it might close the namespace, or drop the table
    (fast,), (general,) = await broker.ask([body]), await broker.ask([body], general=True)
    assert fast == general
    if fast is None:
        raise Refused


FUZZERS = {
    "thrift-fast-path": Fuzzer(mutated_small_call, check_fast_path, 400, a_broker),
    "thrift-calls": Fuzzer(mutated_call, check_call, 4000),
    "thrift-structs": Fuzzer(partial(mutated_write, ""), check_call, 1000),
    "thrift-arrays": Fuzzer(partial(mutated_write, "_as_arrays"), check_call, 1000),
    "thrift-serialized": Fuzzer(partial(mutated_write, "_serialized"), check_call, 2000),
}
