"""Opens a file with the reader of its format, and hands its batches to a `RecordLoader`. This imports pyarrow."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hypercell.bulk.dialects import Dialect
from hypercell.bulk.folders import Part
from hypercell.bulk.formats import Format
from hypercell.bulk.layouts import Naming, Planner
from hypercell.bulk.load_report import bad_input
from hypercell.bulk.loader import Loader
from hypercell.bulk.readers.batches import Input, renamed
from hypercell.bulk.readers.columnar import read_columnar
from hypercell.bulk.readers.csv import CsvReader
from hypercell.bulk.readers.json_lines import read_json_lines
from hypercell.bulk.record_loader import RecordLoader
from hypercell.bulk.source import Source
from hypercell.bulk.text import TextFile
from hypercell.model.cells import Cells

_EXPORT_HEADER = re.compile(rb"(revision\W)?(timestamp\W)?row\Wcolumn\Wvalue\n")  # its cells may hold any bytes


@dataclass(frozen=True)
class RecordFile:
    """Each method checks the fields at once, and returns an iterator over the batches of cells."""

    loader: Loader
    plan: Callable[[Sequence[str], Naming, Sequence[str]], Planner]  # takes the names, and those of an index
    part: Part

    def csv(self, text: TextFile, dialect: Dialect) -> Iterator[Cells]:
        header = dialect.header
        runs = text.lines(header.end if header else 0, any_bytes=bool(_EXPORT_HEADER.match(text.sample)))
        if re.search("[\ud800-\udfff]", "".join(dialect.names)):
            raise bad_input("the header is not UTF-8; give its ENCODING")
        planner = self._planner(dialect.names)
        reader = CsvReader(
            dialect.names,
            dialect.separator,
            quotes=dialect.quotes,
            spaced=dialect.spaced,
            nulls=not planner.is_cell_layout,
        )
        data = reader.read(runs, header.next_line if header else 1, self.loader.findings.bad_line)
        return self._cells(planner, data, is_text=True)

    def json_lines(self, text: TextFile) -> Iterator[Cells]:
        data = read_json_lines(text.lines(), self.loader.findings.bad_line)
        return self._cells(self._planner(data.schema.names, Naming.UNORDERED), data) if data.schema.names else iter(())

    def columnar(self, source: Source, format: Format, names: Sequence[str] | None) -> Iterator[Cells]:
        """`names` are those of a HEADER_FILE."""
        self.loader.findings.unit = "record"
        data = read_columnar(source, format)
        if names is not None:
            if len(names) != len(data.schema):
                raise bad_input(f"the HEADER_FILE has {len(names)} fields, and '{source.name}' has {len(data.schema)}")
            data = renamed(data, names)
        return self._cells(self._planner(data.schema.names, index=data.index), data)

    def _planner(self, names: Sequence[str], naming: Naming = Naming.ORDERED, index: Sequence[str] = ()) -> Planner:
        return self.plan([*names, *(name for name in self.part.fields if name not in names)], naming, index)

    def _cells(self, planner: Planner, data: Input, is_text: bool = False) -> Iterator[Cells]:
        records = RecordLoader(self.loader, planner, data.schema, is_text=is_text, constants=self.part.fields)
        return records.pack(data.batches)
