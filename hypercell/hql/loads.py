"""Runs LOAD DATA INFILE. A thread parses the next batch while the mutator sends the ones before."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from hypercell.bulk.display import Display
from hypercell.bulk.export import Target, writing
from hypercell.bulk.files import in_thread
from hypercell.bulk.formats import Format, format_by_name
from hypercell.bulk.kernels.tsv_write import measure
from hypercell.bulk.layouts import FieldError
from hypercell.bulk.load_file import FileLoad
from hypercell.hql.context import Context
from hypercell.hql.located_errors import StatementError
from hypercell.hql.results import Nothing, Written
from hypercell.hql.statements import Load
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.packing import Families
from hypercell.model.schema import Schema
from hypercell.model.schema_rules import NotCellTable
from hypercell_idl.rangeserver import Durability


async def load(context: Context, statement: Load) -> Written | Nothing:
    try:
        return await (_into_file if statement.spec.adds_families else _into_table)(context, statement)
    except FieldError as error:
        if named := next((field for field in statement.fields if field.text == error.name), None):
            raise StatementError(error.code, error.cause, named.offset) from None
        raise


async def _into_table(context: Context, statement: Load) -> Written:
    try:
        table = await context.table(statement.target, fresh=True)
    except NotCellTable:
        return await _into_typed_table(context, statement)
    _refuse_typed_option(statement)
    file = FileLoad(statement.file.text, statement.spec, context.files, table.families)
    mutator = table.mutator(Durability.SYNC if statement.log else Durability.NO_LOG)
    try:
        with closing(file):
            sizes = await _send(context, file, await in_thread(file.open), mutator.load)
        written = Written(table, *sizes, loaded=True, key_fields=file.key, warning=file.findings.warning)
        if not (context.flush or file.findings.failed):
            return replace(written, unflushed=mutator)
        await mutator.flush()
    except BaseException:
        await mutator.close()
        raise
    await mutator.close()
    if file.findings.failed:
        raise file.findings.failure(f"cells loaded: {written.cells}")
    return written


async def _into_typed_table(context: Context, statement: Load) -> Written:
    from hypercell.bulk.typed.load_file import load_file  # pyarrow is slow to import

    if not statement.log:
        raise HypercellError(Code.INVALID_ARGUMENT, "NO_LOG is only for cell tables")
    table = await context.any_table(statement.target)
    if (typed := table.schema.typed) is None:
        raise StatementError(Code.TABLE_NOT_FOUND, f"{table.path} was dropped", statement.target.offset)
    rows = context.client.typed_table(typed)
    loaded = await load_file(rows, typed, statement.file.text, statement.spec, context.files, context.progress)
    return Written(table, loaded.rows, 0, 0, loaded=True, warning=loaded.warning, is_typed=True)


def _refuse_typed_option(statement: Load) -> None:
    if option := statement.typed_only:
        raise StatementError(Code.INVALID_ARGUMENT, f"{option.text} is only for typed tables", option.offset)


async def _into_file(context: Context, statement: Load) -> Nothing:
    """Write the cells that a load would store: all of them, or no file."""
    _refuse_typed_option(statement)
    output = Target(statement.target.text, format_by_name(statement.target.text))
    separator = b"," if output.format is Format.CSV else b"\t"
    with closing(FileLoad(statement.file.text, statement.spec, context.files, Families(Schema(())))) as file:
        batches = await in_thread(file.open)
        display = Display(timestamps=file.has_timestamps, separator=separator, markers=True)
        async with writing(context.files, output, display, nanoseconds=True) as write:
            await _send(context, file, batches, lambda cells: in_thread(partial(write, cells)))
            if file.findings.failed:
                raise file.findings.failure(f"'{output.name}' was not written")
            if file.has_deletes and output.format is not Format.TSV:
                cause = f"the input has deletes, for which {output.format.value} has no place; write a .tsv file"
                raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)
    return Nothing(file.findings.warning)


async def _send(
    context: Context, file: FileLoad, batches: Iterator[Cells], take: Callable[[Cells], Awaitable[object]]
) -> tuple[int, int, int]:
    """Return the number of cells, and the bytes of their keys and of their values."""
    report = context.progress or (lambda done, total: None)
    totals = 0, 0, 0
    report(0, file.size)
    while batch := await in_thread(lambda: next(batches, None)):
        cells, key_bytes, value_bytes = measure(batch.packed)
        totals = totals[0] + cells, totals[1] + key_bytes, totals[2] + value_bytes
        if cells:
            await take(batch)
        report(max(file.bytes_read, 1), file.size)
    return totals
