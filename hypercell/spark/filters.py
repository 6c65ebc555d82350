"""Pushes Spark's filters down into a scan.

Filters on the row key are enforced exactly. Any other only skips cells that it would reject, and Spark applies it
again.
"""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa
from pyspark.sql import datasource as spark

from hypercell.api.options import NOTHING
from hypercell.model.limits import MAX_PREDICATES
from hypercell.model.ranges import END_ROW
from hypercell.model.scanspec import MAX_TIME, Column, Match, Pattern, Predicate, RowInterval, ScanSpec
from hypercell.model.schema import Schema

Span = tuple[bytes, bytes]  # [start, stop); `key + NUL` is the successor of `key`

FIRST_ROW = b"\x01"


class Pushdown:
    def __init__(self, spec: ScanSpec, fields: pa.Schema, table: Schema, wide: bool) -> None:
        self._spec = spec
        self._types = {field.name: field.type for field in fields}
        self._families = {family.name: family for family in table.families}
        self._wide = wide
        self._rows = [_span_of(interval) for interval in spec.row_intervals]
        self._columns: list[Column] | None = None
        self._value: Pattern | None = None

    def enforce(self, test: spark.Filter) -> bool:
        """Narrow the scan by a filter, and return whether every record of the scan then meets it."""
        name, *nested = getattr(test, "attribute", (None,))
        if nested or name not in self._types:
            return False
        is_text = self._types[name] in (pa.binary(), pa.string())
        if isinstance(test, spark.IsNotNull):
            return name == "row" or not self._wide
        if name == "row":
            return is_text and self._narrow_rows(test)
        if name == "timestamp" and self._types[name] == pa.int64():
            self._narrow_times(test)
        elif is_text and (patterns := _patterns(test)):
            self._narrow_cells(name, patterns)
        return False

    def spec(self) -> ScanSpec:
        if not self._rows or self._columns == [] or self._spec.start_time >= self._spec.end_time:
            return NOTHING
        spec = replace(self._spec, row_intervals=tuple(map(_interval_of, self._rows)), scan_and_filter_rows=True)
        if self._columns is None:
            return spec
        has_counter = any(self._families[column.family].options.counter for column in self._columns)
        if self._value is None or has_counter or len(self._columns) > MAX_PREDICATES:
            return replace(spec, columns=tuple(self._columns))
        return replace(spec, predicates=tuple(Predicate(c.family, c.qualifier, self._value) for c in self._columns))

    def _narrow_rows(self, test: spark.Filter) -> bool:
        if (spans := _spans(test)) is None:
            return False
        if len(spans) > 1 and len(self._rows) > 1:  # both are sets of keys
            self._rows = sorted({*spans} & {*self._rows})
        else:
            common = ((max(a[0], b[0]), min(a[1], b[1])) for a in self._rows for b in spans)
            self._rows = [(start, stop) for start, stop in common if start < stop]
        return True

    def _narrow_times(self, test: spark.Filter) -> None:
        """Skipped with a version limit: versions are counted within the window, so a narrower one adds older ones."""
        time, spec = getattr(test, "value", None), self._spec
        if spec.versions or not isinstance(time, int):
            return
        if isinstance(test, spark.EqualTo | spark.GreaterThan | spark.GreaterThanOrEqual):
            spec = replace(spec, start_time=max(spec.start_time, min(time, MAX_TIME - 1)))
        if isinstance(test, spark.EqualTo | spark.LessThan | spark.LessThanOrEqual):
            spec = replace(spec, end_time=min(spec.end_time, time + 1))
        self._spec = spec

    def _narrow_cells(self, name: str, patterns: list[Pattern]) -> None:
        if self._wide:
            self._use_index(name, patterns)
        elif name == "value" and len(patterns) == 1:
            self._value = patterns[0]
        elif name == "column" and not self._spec.columns:  # a scan's selectors are alternatives
            self._columns = [column for pattern in patterns for column in self._columns_like(pattern)]

    def _columns_like(self, pattern: Pattern) -> list[Column]:
        name, colon, qualifier = pattern.text.partition(b":")
        if pattern.match is Match.PREFIX and not colon:
            return [Column(family) for family in self._families if family.encode().startswith(name)]
        return [
            Column(family, Pattern(pattern.match, qualifier)) for family in self._families if family.encode() == name
        ]

    def _use_index(self, name: str, patterns: list[Pattern]) -> None:
        """A predicate selects whole rows only if it uses an index."""
        family, _, qualifier = name.partition(":")
        indexed = family in self._families and self._families[family].value_index
        if indexed and not self._spec.predicates and len(patterns) <= MAX_PREDICATES:
            exact = Pattern(Match.EXACT, qualifier.encode())
            self._spec = replace(self._spec, predicates=tuple(Predicate(family, exact, value) for value in patterns))


def _patterns(test: spark.Filter) -> list[Pattern] | None:
    """Return the patterns that a filter accepts, of which any one must match; None if it has no such form."""
    if isinstance(test, spark.In):
        texts = [text for text in map(_bytes, test.value) if text is not None]
        return [Pattern(Match.EXACT, text) for text in sorted({*texts})] if len(texts) == len(test.value) else None
    text = _bytes(getattr(test, "value", None))
    if text is not None and isinstance(test, spark.EqualTo | spark.EqualNullSafe | spark.StringStartsWith):
        return [Pattern(Match.PREFIX if isinstance(test, spark.StringStartsWith) else Match.EXACT, text)]
    return None


def _spans(test: spark.Filter) -> list[Span] | None:
    if (patterns := _patterns(test)) is not None:
        return [
            (each.text, each.text + b"\0") if each.match is Match.EXACT else _span_of(RowInterval.prefix(each.text))
            for each in patterns
        ]
    if (key := _bytes(getattr(test, "value", None))) is None:
        return None
    spans: dict[type, list[Span]] = {
        spark.GreaterThan: [(key + b"\0", END_ROW)],
        spark.GreaterThanOrEqual: [(key, END_ROW)],
        spark.LessThan: [(FIRST_ROW, key)],
        spark.LessThanOrEqual: [(FIRST_ROW, key + b"\0")],
    }
    return spans.get(type(test))


def _bytes(value: object) -> bytes | None:
    if isinstance(value, str):
        return value.encode()
    return bytes(value) if isinstance(value, bytes | bytearray) else None


def _span_of(rows: RowInterval) -> Span:
    stop = rows.end + b"\0" * rows.end_inclusive if rows.end else END_ROW
    return max(FIRST_ROW, rows.start + b"\0" * (not rows.start_inclusive)), min(stop, END_ROW)


def _interval_of(span: Span) -> RowInterval:
    start, stop = span
    return RowInterval(start, True, start, True) if stop == start + b"\0" else RowInterval(start, True, stop, False)
