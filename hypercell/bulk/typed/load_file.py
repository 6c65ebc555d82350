"""Loads a file, a folder or a glob into a typed table."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

from hypercell.bulk.files import FileAccess
from hypercell.bulk.formats import Format
from hypercell.bulk.load_report import Findings, Stop
from hypercell.bulk.loadspec import BINARY, LoadSpec
from hypercell.bulk.typed.record_files import RecordFiles
from hypercell.bulk.typed.row_loader import RowLoader
from hypercell.bulk.typed.sending import Mutations, Sender
from hypercell.model.data_types import Kind
from hypercell.model.errors import Code, HypercellError
from hypercell.model.typed_schema import TypedTable
from hypercell.typed.rows import TypedRows


class Loaded(NamedTuple):
    rows: int
    warning: str


async def load_file(
    rows: TypedRows,
    table: TypedTable,
    name: str,
    spec: LoadSpec,
    files: FileAccess,
    progress: Callable[[int, int | None], object] | None = None,
) -> Loaded:
    """Bad lines are skipped, and raise an error once the rest is stored. `progress` gets bytes read and in all."""
    _refuse_options_for_cells(spec)
    findings = Findings()
    loader = RowLoader(table, spec, findings, skips_bad=True)
    opened = RecordFiles(files, name, spec, findings, table.by_name)
    opened.text_columns = [column.name for column in table.columns if column.type.kind in (Kind.ASCII, Kind.TEXT)]

    def batches() -> Generator[Mutations]:
        try:
            for file in opened:
                names = file.data.schema.names
                if file.format is not Format.JSON:
                    loader.columns_for([*names, *(field for field in file.part.fields if field not in names)])
                yield from loader.pack(file.data, is_text=file.is_text, constants=file.part.fields)
        except HypercellError as error:
            if not (isinstance(error, Stop) or findings.has_several_files):
                raise
            findings.stopped(error)

    with closing(batches()) as mutations:
        await Sender(rows).load_all(mutations, lambda: progress and progress(max(opened.bytes_read, 1), opened.size))
    if findings.failed:
        raise findings.failure(f"rows loaded: {loader.rows}")
    return Loaded(loader.rows, findings.warning)


def _refuse_options_for_cells(spec: LoadSpec) -> None:
    options = {
        "ROW_KEY_COLUMN": spec.row_key,
        "DUPLICATE_KEY_COLUMNS": spec.store_key_fields,
        "ROW_UNIQUIFY_CHARS": spec.random_chars,
        "TIMESTAMP_COLUMN": spec.timestamp_field,
        "FAMILY": spec.family,
        "SINGLE_CELL_FORMAT": spec.single_cell_format,
        f"ENCODING = '{BINARY}'": spec.encoding == BINARY,
    }
    if given := next((option for option, value in options.items() if value), None):
        raise HypercellError(Code.INVALID_ARGUMENT, f"{given} is only for cell tables")
