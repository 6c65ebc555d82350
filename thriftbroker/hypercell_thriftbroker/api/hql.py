"""HQL: one statement in each call."""

from __future__ import annotations

from collections.abc import Iterable

from hypercell.client.mutator import Mutator
from hypercell.client.scanner import Scanner
from hypercell.client.table import Table
from hypercell.hql.results import Lines, Nothing, Scan, Written
from hypercell.hql.session import Session
from hypercell.model.errors import HypercellError
from hypercell.runtime.budget import Claim
from hypercell_idl.thrift import hql as idl
from hypercell_thriftbroker.api.mutators import MutatorHandle
from hypercell_thriftbroker.api.reads import read_all
from hypercell_thriftbroker.api.scanners import ScannerHandle
from hypercell_thriftbroker.caller import Caller, NamespaceHandle
from hypercell_thriftbroker.codec import StructOfCells
from hypercell_thriftbroker.kernels.thrift_encode import Encoding

CELLS_FIELD = 2


async def execute(
    caller: Caller,
    ns: int,
    command: bytes,
    noflush: bool = False,
    unbuffered: bool = False,
    *,
    encoding: Encoding,
    claim: Claim,
) -> object:
    """The IDL's three result structs differ only in their cells, so one of them serves for everything else."""
    session = Session(caller.client, caller.get(NamespaceHandle, ns).path, caller.files, allow_use=False)
    result = await session.execute(command, flush=not noflush)
    warnings = _encoded([result.warning]) if isinstance(result, Written | Nothing) and result.warning else None
    match result:
        case Scan(scanner) if unbuffered:
            return idl.HqlResult(scanner=_hand_over_scanner(caller, scanner))
        case Scan(scanner):
            return StructOfCells(CELLS_FIELD, await read_all(caller, scanner, encoding, claim))
        case Written(table, unflushed=mutator) if mutator:
            return idl.HqlResult(mutator=await _hand_over_mutator(caller, table, mutator), results=warnings)
        case Lines(lines) if lines:
            return idl.HqlResult(results=_encoded(lines))
    return idl.HqlResult(results=warnings)


def _encoded(lines: Iterable[str]) -> list[bytes]:
    return [line.encode(errors="surrogateescape") for line in lines]


def _hand_over_scanner(caller: Caller, scanner: Scanner) -> int:
    try:
        return caller.open(lambda: ScannerHandle(scanner, caller.clock, caller.memory.buffers))
    except HypercellError:
        scanner.close()
        raise


async def _hand_over_mutator(caller: Caller, table: Table, mutator: Mutator) -> int:
    try:
        return caller.open(lambda: MutatorHandle(table, mutator, caller.tasks, caller.memory.buffers))
    except HypercellError:
        await mutator.close()
        raise
