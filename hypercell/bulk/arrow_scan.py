"""A scan as Arrow data."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing, closing
from dataclasses import dataclass, field, replace
from typing import Any, cast

import pyarrow as pa

from hypercell.bulk import shapes
from hypercell.bulk.kernels.arrow_write import too_wide
from hypercell.bulk.scan_order import OldestFirst
from hypercell.bulk.shapes import (
    CELL_FIELDS,
    NEWEST_FIRST,
    WideShape,
    cell_batch,
    cell_schema,
    check_type,
    conformed,
    field_name,
)
from hypercell.client.parallel import parts_of, read_concurrently
from hypercell.client.plan import make_plan
from hypercell.client.table import Table
from hypercell.model.errors import Code, HypercellError
from hypercell.model.scanspec import Column, Match, ScanSpec
from hypercell.model.schema import Schema


@dataclass(frozen=True)
class Form:
    """The layout and types of a scan's records."""

    wide: bool = False
    text: bool = False  # strings instead of bytes
    types: Mapping[str, Any] = field(default_factory=dict)  # by field: a pyarrow type, or its name
    columns: tuple[Column, ...] = ()  # the columns that the caller selected
    keys_only: bool = False  # every value is empty, even a counter's
    oldest_first: bool = False  # the order of a cell's versions

    @property
    def known_columns(self) -> list[str] | None:
        """The fields that follow `row` in the wide form; None if only the data can tell."""
        if not self.wide:
            return []
        exact = [(each.family, each.qualifier) for each in self.columns]
        names = [field_name(family.encode(), q.text) for family, q in exact if q and q.match is Match.EXACT]
        return names if 0 < len(names) == len(exact) else None

    def schema(self, table: Schema, found: Iterable[str] = ()) -> pa.Schema:
        """Return the Arrow schema. `found` are the fields seen so far in the batches of the wide form."""
        plain = self._wide_schema(found) if self.wide else cell_schema()
        families = {family.name: family for family in table.families}
        for name in self.types:
            if name not in plain.names or not (name in CELL_FIELDS or name.partition(":")[0] in families):
                raise ValueError(f"types names '{name}', which the scan does not give")
        has_numbers = self.wide and not self.keys_only
        counters = {name for name, family in families.items() if family.options.counter and has_numbers}
        fields = [each.with_type(self._type_of(each, counters)) for each in plain]
        return pa.schema([each.with_metadata(NEWEST_FIRST) if each.name == "value" else each for each in fields])

    def _wide_schema(self, found: Iterable[str]) -> pa.Schema:
        names = [*dict.fromkeys(self.known_columns or sorted({*found, *self.types}.difference(CELL_FIELDS)))]
        if len(names) > shapes.MAX_WIDE_COLUMNS:
            raise too_wide(shapes.MAX_WIDE_COLUMNS)
        return pa.schema([*cell_schema(["row"]), *(pa.field(name, pa.binary()) for name in names)])

    def _type_of(self, plain: pa.Field[Any], counters: set[str]) -> Any:
        if (wanted := self.types.get(plain.name)) is not None:
            wanted = pa.type_for_alias(cast(Any, wanted)) if isinstance(wanted, str) else wanted
            if not isinstance(wanted, pa.DataType):
                raise TypeError(f"the type of '{plain.name}' must be a pyarrow type or its name, not {wanted!r}")
            check_type(plain.name, plain.type, wanted)
            return wanted
        if plain.name != "row" and plain.name.partition(":")[0] in counters:
            return pa.int64()
        return pa.string() if self.text and plain.type == pa.binary() else plain.type


class ArrowScan:
    """Reads up to `parallel` ranges at once."""

    def __init__(self, table: Table, spec: ScanSpec, form: Form, parallel: int) -> None:
        if spec.return_deletes:
            raise ValueError("Arrow data has no place for tombstones")
        if form.wide and spec.versions > 1:
            raise ValueError("the wide form has one value for each column; leave it out for more versions")
        if parallel < 1:
            raise ValueError("parallel must be at least 1")
        self._table = table
        self._spec = replace(spec, versions=1) if form.wide else spec
        self._form = replace(form, keys_only=spec.keys_only)
        self._parallel = parallel

    async def whole(self) -> pa.Table:
        """Return the whole result, in scan order."""
        schema = await self._checked()
        is_known, found = self._form.known_columns is not None, set[str]()
        batches = []
        async with aclosing(self._numbered(self._spec)) as numbered:
            async for part, batch in numbered:
                batches.append((part, conformed(batch, schema) if is_known else batch))
                if not (is_known or found.issuperset(batch.schema.names)):
                    found.update(batch.schema.names)
                    schema = self._form.schema(self._table.schema, found)
        batches.sort(key=lambda numbered: numbered[0])
        return pa.Table.from_batches([conformed(batch, schema) for _, batch in batches], schema)

    async def schema(self) -> pa.Schema:
        """Return the schema for streaming. Unless all wide columns are named, this scans the keys to find them."""
        schema, found = await self._checked(), set[str]()
        if self._form.known_columns is None:
            async with aclosing(self._numbered(replace(self._spec, keys_only=True))) as numbered:
                async for _, batch in numbered:
                    if not found.issuperset(batch.schema.names):
                        found.update(batch.schema.names)
                        schema = self._form.schema(self._table.schema, found)
        return schema

    async def batches(self, schema: pa.Schema | None = None) -> AsyncGenerator[pa.RecordBatch]:
        """Yield batches as they come, which is in the scan's order only if `parallel` is 1."""
        schema = await self.schema() if schema is None else schema
        async with aclosing(self._numbered(self._spec)) as numbered:
            async for _, batch in numbered:
                yield conformed(batch, schema)

    async def _checked(self) -> pa.Schema:
        """Validate the scan now, not later inside a consumer. Return the fields that are known without reading."""
        await self._table.refresh()
        make_plan(self._spec, self._table.schema)
        return self._form.schema(self._table.schema)

    async def _numbered(self, spec: ScanSpec) -> AsyncGenerator[tuple[int, pa.RecordBatch]]:
        parts, number = await parts_of(self._table, spec, self._parallel), self._table.id
        async with aclosing(read_concurrently(map(self._part, parts), self._parallel)) as numbered:
            async for part, batch in numbered:
                yield part, batch
        if self._table.id != number:  # the table was recreated, and a late part has read the new one
            raise HypercellError(Code.TABLE_NOT_FOUND, f"the table {self._table.path} was dropped under the scan")

    async def _part(self, spec: ScanSpec) -> AsyncGenerator[pa.RecordBatch]:
        wide, schema = WideShape() if self._form.wide else None, cell_schema()
        scanner = self._table.scan(spec)
        with closing(OldestFirst(scanner) if self._form.oldest_first else scanner) as scanner:
            while page := await scanner.next_page():
                await asyncio.sleep(0)  # let the request for the next page go out first
                if batch := wide.add(page) if wide else cell_batch(page, schema):
                    yield batch
        if wide and (batch := wide.finish()):
            yield batch
