"""Arrow data, long or wide, as packed cells. It uses the readers of LOAD DATA."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from hypercell.arrow.text import as_text, has_text, slices, whole_numbers_in_full
from hypercell.cells import Cells
from hypercell.client.mutator import LOAD_BYTES
from hypercell.errors import Code, HypercellError, quote
from hypercell.hql.loading.layouts import MAX_FIELDS, RowLayout
from hypercell.hql.statements import KeyField, Load, Name
from hypercell.kernels.arrow_read import Records
from hypercell.kernels.increments import split_increments
from hypercell.kernels.packing import Families, Packer, UnknownFamily
from hypercell.kernels.tsv_read import CellReader, LineReader, RowReader
from hypercell.schema import Schema

UNNAMED_INDEX = "__index_level_"  # how Arrow names a data frame's index that has no name

_LITERALLY = Load(Name(""), Name(""), unescape=False)


@dataclass(frozen=True)
class Roles:
    """What the fields of the wide form stand for, and what a number does to a counter."""

    key: str = "row"
    timestamp: str | None = None
    family: str | None = None  # of the fields whose names have no colon
    increment: bool = False


class _Group(NamedTuple):
    reader: LineReader
    fields: list[str]  # in the order in which it takes them


def reader_of(data: Any) -> pa.RecordBatchReader:
    if isinstance(data, pa.RecordBatchReader):
        return data
    if isinstance(data, Mapping):
        data = pa.table(dict(data))
    elif (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        data = pa.Table.from_pandas(data, preserve_index=any(data.index.names))  # its own stream leaves out a range
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(f"expected an Arrow table or reader, a data frame or a dict, not {type(data).__name__}")
    return pa.RecordBatchReader.from_stream(data)


class Loader:
    """Refuses at once the fields that do not fit the table. One thread at a time may use it, and its calls block."""

    def __init__(self, table: Schema, families: Families, fields: pa.Schema, roles: Roles) -> None:
        self.cells = 0
        self._records = 0  # that the batches so far cover
        self._packer = Packer(families)
        self._sets_counters = not roles.increment and any(family.options.counter for family in table.families)
        names = [name for name in fields.names if not name.startswith(UNNAMED_INDEX)]
        _check_fields(fields, names, roles)
        time = roles.timestamp or ("timestamp" if "timestamp" in names else None)
        is_long = roles.family is None and set(names) - {time} == {roles.key, "column", "value"}
        self._time = time if is_long else roles.timestamp
        if is_long:
            order = [*filter(None, [time]), roles.key, "column", "value"]
            self._groups = [_Group(CellReader(self._packer, _LITERALLY, 0, time is not None), order)]
        else:
            self._groups = self._row_groups(names, roles)

    def pack(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Cells]:
        """Yield the cells. The first bad record ends them, with an error that says how many records came before."""
        # A record's cells stay together, so with several readers a batch can only end where a slice does.
        until = LOAD_BYTES if len(self._groups) == 1 else sys.maxsize
        for part in (part for batch in batches for part in slices(batch)):
            for reader, fields in self._groups:
                reader.feed(Records([self._text(part, name) for name in fields], part.num_rows))
                while self._fill(reader, until):
                    yield self._take(reader)
            yield self._take(reader)

    def _row_groups(self, names: list[str], roles: Roles) -> list[_Group]:
        shared = [roles.key, *filter(None, [roles.timestamp])]
        targets = {name: self._column(name, roles) for name in names if name not in shared}
        if not targets:
            raise ValueError("the data has no field to store")
        # A server takes the cells of a row fastest in the order in which it keeps them.
        stored = sorted(targets, key=lambda name: (self._packer.families.ids[targets[name][0]], targets[name][1]))
        groups, step = [], MAX_FIELDS - len(shared)
        for start in range(0, len(stored), step):
            fields = [*shared, *stored[start : start + step]]
            columns = tuple((at, *targets[name]) for at, name in enumerate(fields) if at >= len(shared))
            layout = RowLayout(len(fields), ((0, KeyField(Name(""))),), 1 if roles.timestamp else None, columns)
            groups.append(_Group(RowReader(self._packer, _LITERALLY, 0, layout), fields))
        return groups

    def _column(self, name: str, roles: Roles) -> tuple[bytes, bytes]:
        column = name if ":" in name or roles.family is None else f"{roles.family}:{name}"
        family, _, qualifier = column.encode().partition(b":")
        if family not in self._packer.families.ids:
            hint = "" if ":" in column else "; name it family:qualifier, or give `family`"
            raise UnknownFamily(Code.BAD_KEY, f"unknown column family {quote(family)}, in the field '{name}'{hint}")
        return family, qualifier

    def _text(self, part: pa.RecordBatch, name: str) -> Any:
        values = part.column(name)
        try:
            return as_text(whole_numbers_in_full(values) if values.type == pa.float64() else values, name == self._time)
        except pa.ArrowInvalid as error:
            raise self._stopped(Code.BAD_VALUE, f"the field '{name}' cannot be stored: {error}") from None

    def _fill(self, reader: LineReader, until: int) -> bool:
        try:
            return reader.pack(until)
        except HypercellError as error:
            raise self._stopped(error.code, f"record {reader.lines}: {error.cause}") from None

    def _stopped(self, code: Code, cause: str) -> HypercellError:
        return HypercellError(code, f"{cause}; only the first {self._records} records were loaded")

    def _take(self, reader: LineReader) -> Cells:
        self.cells, self._records = self.cells + self._packer.count, reader.lines
        packed = self._packer.take()
        return Cells(
            split_increments(packed, as_totals=True)[0] if self._sets_counters else packed, self._packer.families
        )


def _check_fields(fields: pa.Schema, names: list[str], roles: Roles) -> None:
    for role, name in (("key", roles.key), ("timestamp", roles.timestamp)):
        if name is not None and name not in names:
            raise ValueError(f"the data has no field '{name}'; give `{role}` as one of {', '.join(names[:20])}")
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the data has {count} fields named '{name}'")
        if not has_text(kind := fields.field(name).type):
            raise TypeError(f"the field '{name}' is a {kind}, which a cell cannot hold")
