"""Runs LOAD DATA INFILE. A thread parses the next batch while the mutator sends the ones before."""

from __future__ import annotations

from dataclasses import replace

from hypercell.client.mutator import Mutator
from hypercell.errors import HypercellError
from hypercell.hql.context import Context
from hypercell.hql.files import in_thread
from hypercell.hql.load_file import LoadFile
from hypercell.hql.results import Written
from hypercell.hql.statements import Load
from hypercell.kernels.tsv_write import measure
from idl.rangeserver import Durability


async def load(context: Context, statement: Load) -> Written:
    table = await context.table(statement.target, fresh=True)
    file = LoadFile(statement, context.files, table.families)
    mutator = table.mutator(Durability.SYNC if statement.log else Durability.NO_LOG)
    try:
        sizes = await _send(context, file, mutator)
        written = Written(table, *sizes, loaded=True, warning=file.warning)
        if not (context.flush or file.bad_lines or file.ended_by):
            return replace(written, unflushed=mutator)
        await mutator.flush()
    except BaseException:
        await mutator.close()
        raise
    await mutator.close()
    if file.bad_lines or file.ended_by:
        raise _failure(file, written.cells)
    return written


async def _send(context: Context, file: LoadFile, mutator: Mutator) -> tuple[int, int, int]:
    """Return the number of cells, and the bytes of their keys and of their values."""
    report = context.progress or (lambda done, total: None)
    totals = 0, 0, 0
    try:
        batches = await in_thread(file.open)
        report(0, file.size)
        while batch := await in_thread(lambda: next(batches, None)):
            cells, key_bytes, value_bytes = measure(batch.packed)
            totals = totals[0] + cells, totals[1] + key_bytes, totals[2] + value_bytes
            if cells:
                await mutator.add(batch)
            report(file.bytes_read, file.size)
    finally:
        file.close()
    return totals


def _failure(file: LoadFile, cells: int) -> HypercellError:
    summary = [file.ended_by.cause] if file.ended_by else []
    summary += [f"bad lines skipped: {file.bad_lines}"] if file.bad_lines else []
    summary += [f"cells loaded: {cells}"]
    details = [error.cause for error in file.named_lines]
    details += [f"and {file.bad_lines - len(details)} more"] if file.bad_lines > len(details) else []
    details += [file.warning] if file.warning else []
    return HypercellError((file.ended_by or file.named_lines[0]).code, "\n  ".join(["; ".join(summary), *details]))
