"""Runs CQL with the additions of `syntax/extensions.py`, for hsh and the Python API."""

from __future__ import annotations

from hypercell.bulk.files import FileAccess
from hypercell.bulk.formats import Format
from hypercell.cql.native.explain import explain
from hypercell.cql.native.runner import BULK_PAGE_ROWS, PAGE_ROWS, Bind, Execution, Runner, no_values
from hypercell.cql.options import Options
from hypercell.cql.results import Rows, Void
from hypercell.cql.syntax.extensions import IntoFile, split_extensions


async def start(
    runner: Runner,
    files: FileAccess,
    text: str,
    keyspace: str | None,
    bind: Bind = no_values,
    page_size: int = PAGE_ROWS,
    stale: float | None = None,
) -> Execution:
    """Like `Runner.start`. A SELECT with INTO FILE has written the whole file when it returns, and gives no rows."""
    statement = split_extensions(text)
    if statement.is_explained:
        await runner.schema()
        prepared = await runner.prepare(statement.text, keyspace)
        options = Options(bind(prepared))
        return Execution(runner.session, prepared, options, await explain(runner.backend.client, prepared, options))
    if statement.file is None:
        return await runner.start(text, keyspace, bind, page_size, stale)
    execution = await runner.start(statement.text, keyspace, bind, BULK_PAGE_ROWS, stale)
    await _export(execution, files, statement.file)
    return execution._replace(first=Void(execution.first.warnings))


async def _export(execution: Execution, files: FileAccess, file: IntoFile) -> None:
    from hypercell.bulk.typed.export import export_rows  # pyarrow is slow to import

    assert isinstance(execution.first, Rows), "only a SELECT takes INTO FILE"
    columns, format = execution.first.columns, file.format and Format[file.format.upper().replace("JSONL", "JSON")]
    pages = ((page.data, page.count) async for page in execution.pages())
    await export_rows(files, file.name, format or None, columns.names, columns.types, pages, file.separator)
