"""Loads a data frame, for `load_arrow` and Spark."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hypercell.bulk.kernels.increments import split_increments
from hypercell.bulk.layouts import Planner
from hypercell.bulk.load_report import Findings, Stop, loaded_before
from hypercell.bulk.loader import Loader, OnBadLine
from hypercell.bulk.loadspec import PYTHON_NAMES, KeyField, LoadSpec
from hypercell.bulk.readers.batches import Input
from hypercell.bulk.record_loader import RecordLoader
from hypercell.model.cells import Cells
from hypercell.model.errors import HypercellError
from hypercell.model.kernels.packing import Families
from hypercell.model.schema import Schema
from hypercell.model.timestamps import DateOrder, Unit


@dataclass(frozen=True)
class Roles:
    """How fields map to cells, and whether a number sets a counter or adds to it."""

    key: str | None = None  # None: the field `row`, or else the frame's index
    timestamp: str | None = None
    timestamp_unit: Unit | None = None
    date_order: DateOrder | None = None
    family: str | None = None
    increment: bool = False


class FrameLoad:
    """The constructor raises if the fields do not fit the table. Not thread-safe, and every call blocks."""

    def __init__(self, table: Schema, families: Families, data: Input, roles: Roles) -> None:
        names = data.schema.names
        key = roles.key or (None if data.index and "row" not in names else "row")
        spec = LoadSpec(
            row_key=(KeyField(key),) if key else (),
            timestamp_field=roles.timestamp,
            timestamp_unit=roles.timestamp_unit,
            date_order=roles.date_order,
            family=roles.family,
            option_names=PYTHON_NAMES,
        )
        self.findings = Findings()
        self._data = data
        self._loader = Loader(spec, families, self.findings, OnBadLine.STOP)
        planner = Planner(spec, families.ids, names, self.findings.remark, index=data.index)
        self._records = RecordLoader(self._loader, planner, data.schema)
        self._sets_counters = not roles.increment and any(family.options.counter for family in table.families)

    @property
    def cells(self) -> int:
        return self._loader.cells

    def __iter__(self) -> Iterator[Cells]:
        """Yield the cells. The first bad record raises an error that says how many records were loaded."""
        try:
            for packed, families in self._records.pack(self._data.batches):
                yield Cells(split_increments(packed, as_totals=True)[0] if self._sets_counters else packed, families)
        except Stop as error:
            cause = f"record {error.number}: {error.cause}; {loaded_before(self._loader.lines, 'record')}"
            raise HypercellError(error.code, cause) from None
