"""Loads a data frame into a typed table, for `load_arrow` and Spark."""

from __future__ import annotations

from collections.abc import Iterator

from hypercell.bulk.load_report import Findings, Stop, loaded_before
from hypercell.bulk.loadspec import LoadSpec
from hypercell.bulk.readers.batches import Input
from hypercell.bulk.typed.row_loader import RowLoader
from hypercell.bulk.typed.sending import Mutations
from hypercell.model.errors import HypercellError
from hypercell.model.typed_schema import TypedTable


class TypedFrameLoad:
    """The constructor raises if the fields do not fit the table. Not thread-safe, and every call blocks."""

    def __init__(self, table: TypedTable, data: Input, spec: LoadSpec) -> None:
        self.findings = Findings()
        self.loader = RowLoader(table, spec, self.findings, skips_bad=False)
        self.loader.columns_for(data.schema.names)
        self._data = data

    def __iter__(self) -> Iterator[Mutations]:
        """The first bad row raises an error that says how many were loaded."""
        try:
            yield from self.loader.pack(self._data)
        except Stop as error:
            cause = f"row {error.number}: {error.cause}; {loaded_before(self.loader.rows, 'row')}"
            raise HypercellError(error.code, cause) from None
