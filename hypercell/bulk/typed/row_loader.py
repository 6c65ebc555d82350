"""Converts Arrow batches to the mutations of a typed table, for LOAD DATA, `load_arrow` and Spark."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from hypercell.bulk.conversions.scalars import TEXT, literal, pc
from hypercell.bulk.kernels.arrow_values import Values
from hypercell.bulk.kernels.row_packer import Repeated, RowPacker
from hypercell.bulk.layouts import FieldError, matching
from hypercell.bulk.load_report import Findings, Stop
from hypercell.bulk.loadspec import LoadSpec
from hypercell.bulk.readers.batches import Batch, Input, decoded_size, records_in_slice
from hypercell.bulk.typed.fitting import fit
from hypercell.bulk.typed.parsing import check_zone
from hypercell.bulk.typed.sending import Mutations
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.limits import MIB
from hypercell.model.typed_schema import Column, TypedTable

CALL_BYTES = MIB  # of mutations, which are sent once they take this much
MAX_KNOWN_KEYS = 24_000_000  # whose digests take 512 MiB; then they are forgotten
MAX_FIRST_BAD = 1000  # a load stops if it starts with this many bad records
SHOWN_BYTES = 50  # of a value in an error

_UNNAMED = re.compile(r"(Unnamed: \d+)?")


class _Slice(NamedTuple):
    arrays: dict[Column, Any]
    length: int
    number: Callable[[int], int]
    absent: dict[Column, bytes]

    def part(self, start: int, end: int) -> _Slice:
        arrays = {column: array[start:end] for column, array in self.arrays.items()}
        absent = {column: marks[start:end] for column, marks in self.absent.items()}
        return _Slice(arrays, min(end, self.length) - start, lambda index: self.number(start + index), absent)

    def without(self, indexes: Sequence[int]) -> _Slice:
        """They ascend, and leave some record. Arrow can join the pieces of any array, but cannot filter every kind."""
        runs = [slice(before + 1, at) for before, at in pairwise([-1, *indexes, self.length]) if before + 1 < at]
        arrays = {column: pa.concat_arrays([array[run] for run in runs]) for column, array in self.arrays.items()}
        absent = {column: b"".join(marks[run] for run in runs) for column, marks in self.absent.items()}
        kept = [index for run in runs for index in range(run.start, run.stop)]
        return _Slice(arrays, len(kept), lambda index: self.number(kept[index]), absent)


class RowLoader:
    """One load. With `skips_bad`, a bad record is reported to `findings` and skipped. Otherwise it raises `Stop`."""

    def __init__(self, table: TypedTable, spec: LoadSpec, findings: Findings, *, skips_bad: bool) -> None:
        if spec.time_zone != "UTC":
            check_zone(spec.time_zone)
        self.rows = 0  # in the mutations that were given out
        self._table, self._spec, self._findings, self._skips_bad = table, spec, findings, skips_bad
        self._packer = RowPacker(table, spec.keep_last)
        self.least_digests = self._packer.least_digests

    def columns_for(self, names: Sequence[str], has_all_keys: bool = True) -> dict[Column, int]:
        """Return the place of each column's field. Raise if the fields do not fit the table."""
        table, places = self._table, dict[Column, int]()
        for place, name in enumerate(names):
            if (found := matching(name, table.by_name)) is not None:
                if places.setdefault(table.by_name[found], place) != place:
                    raise FieldError(Code.INVALID_ARGUMENT, f"two fields go to the column {found!r}")
            elif not (self._spec.ignore_unknown_families or _UNNAMED.fullmatch(name)):
                raise self._unknown(name)
        for column in table.columns:
            if has_all_keys and column.is_primary_key and column not in places:
                raise FieldError(
                    Code.INVALID_ARGUMENT, f"no field is named {column.name!r}, which is in the primary key"
                )
        return places

    def pack(
        self, data: Input, *, is_text: bool = False, constants: Mapping[str, str | None] | None = None
    ) -> Iterator[Mutations]:
        """With `is_text`, bytes are UTF-8. `constants` are extra fields. What came before an error is still given."""
        try:
            for records in self._slices(data.batches, is_text, constants or {}):
                if self._packer.known_keys > MAX_KNOWN_KEYS:
                    yield from self._take()
                    self._packer.forget_keys()
                    if not self._spec.keep_last:
                        self._findings.remark(f"repeated keys were sought only within each {MAX_KNOWN_KEYS:,} rows")
                yield from self._pack(records, is_text)
        except Exception:
            yield from self._take()
            raise
        yield from self._take()

    def _unknown(self, name: str) -> FieldError:
        table, option = self._table, self._spec.option_names.ignore_unknown or "`ignore_unknown_columns`"
        near = difflib.get_close_matches(name[:SHOWN_BYTES], table.by_name, 1)
        advice = f"did you mean {near[0]!r}?" if near else f"add it, or give {option}"
        cause = f"{table.keyspace}.{table.name} has no column {name[:SHOWN_BYTES]!r}; {advice}"
        return FieldError(Code.INVALID_ARGUMENT, cause, name)

    def _take(self) -> Iterator[Mutations]:
        if self._packer.size:
            taken = Mutations(*self._packer.take())
            self.rows += taken.rows
            yield taken

    def _slices(self, batches: Iterable[Batch], is_text: bool, constants: Mapping[str, str | None]) -> Iterator[_Slice]:
        for batch in batches:
            records, count = batch.records, batch.records.num_rows
            if not count:
                continue
            fields = [*zip(records.schema.names, records.columns, strict=True)]
            fields = [(name, array.view(TEXT) if is_text else array) for name, array in fields]
            fields += [
                (name, pa.nulls(count) if text is None else pa.repeat(literal(text), count))
                for name, text in constants.items()
                if name not in records.schema.names
            ]
            try:
                places = self.columns_for([name for name, _ in fields], has_all_keys=not batch.absent)
                self._check_fields(records, places.values())
            except FieldError as error:
                first = batch.absent(error.name).find(0) if batch.absent and error.name else 0
                raise Stop(error.code, error.cause, batch.number(max(first, 0))) from None
            arrays: dict[Column, Any] = {
                column: pa.nulls(count) for column in self._table.columns if column.is_primary_key
            }
            arrays |= {column: fields[place][1] for column, place in places.items()}
            absent = {
                column: batch.absent(fields[place][0])
                for column, place in places.items()
                if batch.absent and arrays[column].null_count and place < records.num_columns
            }
            whole, step = _Slice(arrays, count, batch.number, absent), records_in_slice(count, decoded_size(records))
            yield from (whole.part(start, start + step) for start in range(0, count, step))

    def _check_fields(self, records: pa.RecordBatch, used: Iterable[int]) -> None:
        """An unnamed field is skipped if it is empty, or is the first, where pandas and R write row numbers."""
        used = {*used}
        for place, (field, array) in enumerate(zip(records.schema, records.columns, strict=True)):
            if place in used:
                if name := (field.metadata or {}).get(b"ARROW:extension:name"):
                    raise FieldError(
                        Code.INVALID_ARGUMENT, f"the field {field.name!r} has the type {quote(name)}; convert it first"
                    )
            elif array.null_count < len(array) and not self._spec.ignore_unknown_families:
                if place:
                    raise FieldError(Code.INVALID_ARGUMENT, f"field {place + 1} has values, but no name")
                self._findings.remark("the first field has no name, and was not stored")

    def _pack(self, records: _Slice, is_text: bool) -> Iterator[Mutations]:
        fields, unfit = [], dict[Column, str]()
        for column, array in records.arrays.items():
            try:
                values = Values(column.type, fit(array, column.type, self._spec))
                fields.append((column, values, records.absent.get(column)))
            except ValueError as error:
                unfit[column] = str(error)
        if unfit:
            yield from self._pack_what_fits(records, unfit, is_text)
            return
        self._packer.feed(fields, records.length, is_text)
        has_more = True
        while has_more:
            try:
                has_more = self._packer.pack(CALL_BYTES)
            except HypercellError as error:
                index = self._packer.position - 1
                self._bad_record(records.number(index), self._explained(error, records, index))
            if self._packer.size >= CALL_BYTES:
                yield from self._take()

    def _pack_what_fits(self, records: _Slice, unfit: Mapping[Column, str], is_text: bool) -> Iterator[Mutations]:
        """`unfit` has the columns that do not fit as a whole, and why."""
        faults = dict[int, HypercellError]()
        for column, cause in unfit.items():
            array = records.arrays[column]
            for index, own_cause in self._misfits(array, column, cause):
                faults.setdefault(index, _bad_value(column, array[index], own_cause))
        if not faults:  # each value fits, but not together with all the others
            for start, end in pairwise([0, records.length // 2, records.length]):
                yield from self._pack(records.part(start, end), is_text)
            return
        bad = sorted(faults)
        if not self._skips_bad:
            records, bad = records.part(0, bad[0] + 1), bad[:1]
        leading = sum(index == place for place, index in enumerate(bad))
        for index in bad[:leading]:  # first, since they may stop the load
            self._bad_record(records.number(index), faults[index])
        if len(bad) < records.length:
            yield from self._pack(records.without(bad), is_text)
        for index in bad[leading:]:
            self._bad_record(records.number(index), faults[index])

    def _misfits(self, array: Any, column: Column, cause: str) -> list[tuple[int, str]]:
        """Return the index of each value that does not fit, and why; or just the first, if that ends the load."""
        if not self._skips_bad:
            return [*islice(self._bisect(array, column, cause), 1)]
        if array.type != TEXT:
            return [*self._bisect(array, column, cause)]
        coded = array.dictionary_encode()  # a file's bad texts are mostly a few, such as NA, repeated many times
        causes = dict(self._bisect(coded.dictionary, column, cause))
        return [(index, causes[code]) for index, code in enumerate(coded.indices.to_pylist()) if code in causes]

    def _bisect(self, array: Any, column: Column, cause: str, first: int = 0) -> Iterator[tuple[int, str]]:
        """Find the misfits of an array that does not fit for this cause, by trying each half."""
        if len(array) == 1:
            yield first, cause
            return
        for start, end in pairwise([0, len(array) // 2, len(array)]):
            try:
                fit(array[start:end], column.type, self._spec)
            except ValueError as error:
                yield from self._bisect(array[start:end], column, str(error), first + start)

    def _explained(self, error: HypercellError, records: _Slice, index: int) -> HypercellError:
        cause = error.cause
        if isinstance(error, Repeated):
            key = [column for column in self._table.columns if column.is_primary_key]
            shown = ", ".join(f"{column.name} = {_shown(records.arrays[column][index])}" for column in key)
            cause = f"{cause} ({shown}); give {self._spec.option_names.keep_last} if the last is to win"
        column = self._packer.blamed
        return HypercellError(error.code, f"in the column {column.name!r}, {cause}" if column else cause)

    def _bad_record(self, number: int, error: HypercellError) -> None:
        if not self._skips_bad:
            raise Stop(error.code, error.cause, number)
        self._findings.bad_line(number, error)
        if self._findings.bad_lines >= MAX_FIRST_BAD and not (self.rows or self._packer.size):
            raise Stop(error.code, f"the first {self._findings.bad_lines} records are all bad", number)


def _bad_value(column: Column, value: Any, cause: str) -> HypercellError:
    cause = f"{_shown(value)} does not fit the column {column.name!r} ({column.type.kind}): {cause}"
    return HypercellError(Code.BAD_VALUE, cause)


def _shown(value: Any) -> str:
    if value.type == TEXT and value.is_valid:
        return quote(value.as_buffer().to_pybytes(), SHOWN_BYTES)
    with suppress(ValueError, OverflowError, pa.ArrowException):
        given = pc.cast(value, TEXT).as_py() if pa.types.is_temporal(value.type) else value.as_py()
        if isinstance(given, str | bytes) and not pa.types.is_temporal(value.type):
            return quote(given.encode() if isinstance(given, str) else given, SHOWN_BYTES)
        text = "null" if given is None else str(given)
        return text if len(text) <= SHOWN_BYTES else f"{text[:SHOWN_BYTES]}..."
    return "the value"
