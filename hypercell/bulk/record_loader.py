"""Converts Arrow batches to packed cells, for LOAD DATA, `load_arrow` and Spark."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions import check_field, first_failure, to_bytes
from hypercell.bulk.conversions.scalars import literal, pc
from hypercell.bulk.kernels.arrow_read import Records
from hypercell.bulk.layouts import CellLayout, Planner
from hypercell.bulk.load_report import Stop
from hypercell.bulk.loader import Loader
from hypercell.bulk.readers.batches import Batch, decoded_size, records_in_slice
from hypercell.bulk.shapes import NEWEST_FIRST
from hypercell.model.cells import Cells
from hypercell.model.errors import Code


class RecordLoader:
    """The constructor raises if `schema` does not fit. `constants` are extra fields that every record gets."""

    def __init__(
        self,
        loader: Loader,
        planner: Planner,
        schema: pa.Schema,
        *,
        is_text: bool = False,
        constants: Mapping[str, str | None] | None = None,
    ) -> None:
        self._loader, self._planner, self._spec, self._is_text = loader, planner, loader.spec, is_text
        self._constants = constants or {}
        self._is_newest_first = any(NEWEST_FIRST.items() <= (field.metadata or {}).items() for field in schema)
        self._last_cell: list[Any] = []
        self._plan(schema)

    def pack(self, batches: Iterable[Batch]) -> Iterator[Cells]:
        for records, number, _ in batches:
            if not records.schema.equals(self._schema):
                self._plan(records.schema)
            step = records_in_slice(records.num_rows, decoded_size(records))
            for start in range(0, records.num_rows, step):
                yield from self._pack(records.slice(start, step), start, number)

    def _plan(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._added = [name for name in self._constants if name not in schema.names]
        self._layout = self._planner.layout([*schema.names, *self._added])
        self._places = self._layout.order
        for place in self._places:
            if place is not None and place < len(schema):
                check_field(schema.field(place))
        time = None if self._layout.timestamp is None else self._places[self._layout.timestamp]
        kind: Any = schema.field(time).type if time is not None and time < len(schema) else pa.null()
        self._has_instants = pa.types.is_timestamp(kind) and kind.tz is not None
        unit = kind.unit if self._has_instants else self._spec.timestamp_unit
        self._reader = self._loader.reader(self._layout, replace(self._spec, unescape=False, timestamp_unit=unit))
        self._has_exact_times = kind == pa.int64() or getattr(kind, "unit", None) == "ns"

    def _pack(self, records: pa.RecordBatch, start: int, number: Callable[[int], int]) -> Iterator[Cells]:
        arrays = []
        for at, place in enumerate(self._places):
            values = self._values(records, place)
            if values is not None and at == self._layout.timestamp and self._has_instants:
                values = values.view(pa.int64())
            try:
                arrays.append(None if values is None else to_bytes(values))
            except ValueError as error:
                good = first_failure(values, to_bytes)
                yield from self._pack(records[:good], start, number) if good else ()
                cause = f"the field {records.schema.names[place or 0]!r} cannot be stored: {error}"
                raise Stop(Code.BAD_VALUE, cause, number(start + good)) from None
        if self._is_newest_first and isinstance(self._layout, CellLayout) and not self._has_exact_times:
            self._refuse_merged_versions(arrays, lambda index: number(start + index))
        if self._planner.is_key_assumed and not self._loader.cells:
            self._remark_on_equal_keys(arrays[0])
        first = self._reader.lines + 1
        source = Records(arrays, records.num_rows, self._is_text)
        yield from self._loader.pack(self._reader, source, lambda count: number(start + count - first))

    def _values(self, records: pa.RecordBatch, place: int | None) -> Any:
        if place is None or place >= records.num_columns + len(self._added):
            return None
        if place < records.num_columns:
            return records.column(place)
        constant = self._constants[self._added[place - records.num_columns]]
        return None if constant is None else pa.repeat(literal(constant), records.num_rows)

    def _remark_on_equal_keys(self, keys: Any) -> None:
        """Warn if the first records have duplicate keys, since the first field may then be the wrong key."""
        if keys is None or self._spec.timestamp_field or self._spec.random_chars:
            return
        if pc.count_distinct(keys).as_py() < len(keys) - keys.null_count:
            self._loader.findings.remark(
                f"the first field, {self._planner.key}, became the row key, and records that share it became one row; "
                f"{self._spec.option_names.key} chooses the key"
            )

    def _refuse_merged_versions(self, arrays: list[Any], number: Callable[[int], int]) -> None:
        """Raise on several versions of a cell without exact timestamps: the oldest comes last, and would win."""
        before, self._last_cell = self._last_cell, [array[-1:] for array in arrays]
        *keys, values = map(pa.concat_arrays, zip(before, arrays, strict=True)) if before else arrays
        merges = pc.not_equal(values[1:], values[:-1])
        for key in keys:
            merges = pc.and_(merges, pc.equal(key[1:], key[:-1]))
        if merges.true_count:
            cause = (
                "it is an older version of the cell before it, and would hide that; "
                "keep the field `timestamp` in nanoseconds, or read with versions=1"
            )
            raise Stop(Code.BAD_VALUE, cause, number(pc.index(merges, True).as_py() + (not before)))
