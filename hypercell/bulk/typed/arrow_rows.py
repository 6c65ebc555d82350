"""Pages of a SELECT as Arrow data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from hypercell.bulk.kernels.row_columns import columns_of
from hypercell.bulk.typed.arrow_types import NUMBERS, arrow_type, plain_type
from hypercell.bulk.typed.casts import cast, children_of
from hypercell.bulk.typed.decimals import Extent
from hypercell.model.data_types import DataType, Kind
from hypercell.model.errors import Code, HypercellError

Page = tuple[bytes, int]  # rows as the protocol has them, and their count


def to_arrow(names: Sequence[str], types: Sequence[DataType], pages: Iterable[Page]) -> pa.Table:
    columns = ArrowColumns(names, types)
    return columns.table([columns.decode(page) for page in pages])


class ArrowColumns:
    """The columns of one result. Those with decimals or varints get the type that holds the values that were seen."""

    def __init__(self, names: Sequence[str], types: Sequence[DataType]) -> None:
        self.names, self.types = names, types
        self.plain = pa.schema([(name, plain_type(type)) for name, type in zip(names, types, strict=True)])
        self._extents = [{part.kind: Extent() for part in type.walk() if part.kind in NUMBERS} for type in types]

    @property
    def depending_on_values(self) -> list[str]:
        return [name for name, extents in zip(self.names, self._extents, strict=True) if extents]

    def decode(self, page: Page) -> pa.RecordBatch:
        """Return a batch of the plain types."""
        try:
            arrays = map(_array, self.plain.types, columns_of(self.types, *page))
        except ValueError as error:
            raise HypercellError(Code.BAD_VALUE, str(error)) from None
        return pa.RecordBatch.from_arrays([*arrays], schema=self.plain)

    def measure(self, batch: pa.RecordBatch) -> None:
        for type, extents, array in zip(self.types, self._extents, batch.columns, strict=True):
            for kind, leaves in _leaves(type, array) if extents else ():
                if kind in extents:
                    extents[kind].include(leaves)

    def schema(self, given: dict[str, Any] | None = None, *, for_file: bool = False) -> pa.Schema:
        """`given` has types that the user chose. Parquet lacks intervals, and a file must keep each decimal's scale."""

        def type_of(type: DataType, extents: dict[Kind, Extent]) -> Any:
            leaves = {kind: extent.type(keeps_scales=for_file) for kind, extent in extents.items()}
            leaves |= {Kind.DURATION: pa.string()} if for_file else {}
            return arrow_type(type, leaves.get)

        usual = zip(self.names, map(type_of, self.types, self._extents), strict=True)
        return pa.schema([(name, (given or {}).get(name, type)) for name, type in usual])

    def convert(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        """Raise for a value that its field of `schema` cannot hold exactly."""
        if schema == self.plain:
            return batch
        arrays = []
        for type, array, wanted in zip(self.types, batch.columns, schema, strict=True):
            try:
                arrays.append(cast(array, type, wanted.type))
            except (ValueError, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
                cause = f"the column {wanted.name!r} cannot be read as {wanted.type}: {error}"
                raise HypercellError(Code.BAD_VALUE, cause) from None
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    def table(self, batches: Sequence[pa.RecordBatch], given: dict[str, Any] | None = None) -> pa.Table:
        for batch in batches:
            self.measure(batch)
        schema = self.schema(given)
        return pa.Table.from_batches([self.convert(batch, schema) for batch in batches if len(batch)], schema)


def _array(kind: Any, built: Any) -> Any:
    length, nulls, buffers, children = built
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(_array(kind.storage_type, built))
    if pa.types.is_map(kind):
        children = [(children[0][0], 0, [None], children)]
    buffers = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    arrays = [_array(kind.field(place).type, child) for place, child in enumerate(children)]
    return pa.Array.from_buffers(kind, length, buffers, nulls, children=arrays or None)


def _leaves(type: DataType, array: Any) -> Iterator[tuple[Kind, Any]]:
    if not type.parts:
        yield type.kind, array
    for part, child in zip(type.parts, children_of(array) if type.parts else (), strict=True):
        yield from _leaves(part, child)
