"""Reads a typed table as Arrow data, with one SELECT for each span of tokens."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from itertools import pairwise
from typing import Any

import pyarrow as pa

from hypercell.api.analytics import PARALLEL_RANGES
from hypercell.api.cql_parameters import bind, collected
from hypercell.api.typed_options import ReadOptions, names_of
from hypercell.api.values import integer, stale_seconds
from hypercell.bulk.typed.arrow_rows import ArrowColumns, Page
from hypercell.client.parallel import read_concurrently
from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.native.runner import Runner
from hypercell.cql.results import Rows
from hypercell.cql.syntax import ast, parse, quote_name
from hypercell.model.spelling import did_you_mean
from hypercell.model.typed_schema import TypedTable
from hypercell.runtime.tasks import dismiss
from hypercell.typed.kernels.partition_key import MAX_TOKEN, MIN_TOKEN, row_token

Span = tuple[int, int] | None  # the tokens in (start, end], or whatever the filter names

PAGE_ROWS = 16_384
LEAST_SPANS = 4  # so that a range server builds one page while it sends another


class TypedScan:
    """Spans are bounded by tokens, so together they give each row once, even if ranges split or move."""

    def __init__(self, runner: Runner, table: TypedTable, options: ReadOptions) -> None:
        self._runner, self._table = runner, table
        names = [*table.by_name] if (given := options.get("columns")) is None else names_of(given)
        if unknown := [name for name in names if name not in table.by_name]:
            hint = did_you_mean(name := str(unknown[0]), table.by_name)
            raise InvalidRequest(f"{table.keyspace}.{table.name} has no column {shown(name)}{hint}")
        if not 0 < len(names) == len({*names}):
            raise ValueError("columns must name one or more, and each only once")
        self.columns = ArrowColumns(names, [table.by_name[name].type for name in names])
        self._given_types = _arrow_types(options.get("types"), names)
        self._where, self._bind = options.get("where"), partial(bind, collected(options.get("parameters", ())))
        if not isinstance(self._where, str | None):
            raise TypeError(f"where must be CQL in a str, not {type(self._where).__name__}")
        self._stale = stale_seconds(options.get("stale"))
        self._relations: ast.Where = ()
        self._parallel = integer(options.get("parallel", PARALLEL_RANGES), "parallel")
        if self._parallel < 1:
            raise ValueError("parallel must be at least 1")

    async def count(self) -> int:
        result = await self._runner.run(self._statement("count(*)", None), bind=self._bind, stale=self._stale)
        assert isinstance(result, Rows)
        return int.from_bytes(result.values()[0][0] or b"")

    async def whole(self) -> pa.Table:
        """Return the result in the order of a SELECT."""
        async with aclosing(self._numbered(self.columns)) as numbered:
            found = sorted([each async for each in numbered], key=lambda each: each[0])
        batches = [batch for _, batch in found]
        if self._given_types or self.columns.depending_on_values:
            return await asyncio.to_thread(self.columns.table, batches, self._given_types)
        return self.columns.table(batches)

    async def schema(self) -> pa.Schema:
        """Return the schema for streaming. This reads the columns that have decimals, unless their types are given."""
        if names := [name for name in self.columns.depending_on_values if name not in self._given_types]:
            numbers = ArrowColumns(names, [self._table.by_name[name].type for name in names])
            async with aclosing(self._numbered(numbers)) as numbered:
                async for _, batch in numbered:
                    numbers.measure(batch)
            return self.columns.schema({field.name: field.type for field in numbers.schema()} | self._given_types)
        return self.columns.schema(self._given_types)

    async def check(self) -> None:
        """Call this first. It raises for a bad filter, which would otherwise show only inside a consumer."""
        select = _parsed(text := self._statement("*", None))
        if select.limit or select.per_partition_limit or select.order_by or select.group_by:
            raise InvalidRequest("where takes only conditions; use db.cql(...).to_arrow() for any other query")
        self._relations = select.where
        self._bind(await self._runner.prepare(text))

    async def batches(
        self, schema: pa.Schema | None = None, spans: Sequence[Span] | None = None
    ) -> AsyncGenerator[pa.RecordBatch]:
        """Yield batches as they come, which is in order only if `parallel` is 1."""
        schema = await self.schema() if schema is None else schema
        async with aclosing(self._numbered(self.columns, spans)) as numbered:
            async for _, batch in numbered:
                yield self.columns.convert(batch, schema)

    async def spans(self, least: int = 1) -> list[Span]:
        """Return one for each range, or more if that makes fewer than `least`."""
        if self._names_partitions():
            return [None]
        table = await self._runner.backend.client.any_table(self._table.path)
        ends = sorted({MIN_TOKEN, MAX_TOKEN, *(row_token(split.end) for split in await table.splits() if split.end)})
        parts = -(-least // (len(ends) - 1))
        ends = sorted(
            {start + (end - start) * part // parts for start, end in pairwise(ends) for part in range(parts + 1)}
        )
        return [*pairwise(ends)]

    async def pages(self, span: Span = None, columns: ArrowColumns | None = None) -> AsyncGenerator[Page]:
        """Each page is read while the one before it is used."""
        columns = columns or self.columns
        statement = self._statement(", ".join(map(quote_name, columns.names)), span)
        execution = await self._runner.start(statement, None, self._bind, PAGE_ROWS, self._stale)
        page = execution.first if isinstance(execution.first, Rows) else None
        if page and [*page.columns.types] != [*columns.types]:
            raise InvalidRequest("the table's columns were changed while it was read; read it again")
        while page:
            following = asyncio.ensure_future(execution.after(page))
            following.add_done_callback(dismiss)
            try:
                await asyncio.sleep(0)  # let its request go out first
                if page.count:
                    yield page.data, page.count
                page = await following
            finally:
                following.cancel()

    async def _numbered(
        self, columns: ArrowColumns, spans: Iterable[Span] | None = None
    ) -> AsyncGenerator[tuple[int, pa.RecordBatch]]:
        spans = await self.spans(min(self._parallel, LEAST_SPANS)) if spans is None else spans
        async with aclosing(read_concurrently((self.pages(s, columns) for s in spans), self._parallel)) as pages:
            async for part, page in pages:
                yield part, columns.decode(page)

    def _names_partitions(self) -> bool:
        """Whether the filter has tokens of its own, or = or IN for the whole partition key."""
        equalities = ast.Operator.EQ, ast.Operator.IN
        named = {
            each.column for each in self._relations if isinstance(each, ast.Relation) and each.operator in equalities
        }
        has_tokens = any(isinstance(each, ast.TokenRelation) for each in self._relations)
        return has_tokens or all(column.name in named for column in self._table.partition_key)

    def _statement(self, selectors: str, span: Span) -> str:
        table, conditions = self._table, [f"{self._where}\n"] if self._where else []  # which may end in a comment
        if span:
            token = f"token({', '.join(quote_name(column.name) for column in table.partition_key)})"
            conditions += [f"{token} > {span[0]}", f"{token} <= {span[1]}"]
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        return f"SELECT {selectors} FROM {quote_name(table.keyspace)}.{quote_name(table.name)}{where} ALLOW FILTERING"


def _parsed(select: str) -> ast.Select:
    statement = parse(select).statement
    assert isinstance(statement, ast.Select)
    return statement


def _arrow_types(given: Mapping[str, Any] | pa.Schema | None, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(given, pa.Schema):
        return {field.name: field.type for field in given if field.name in names}
    types: dict[str, Any] = {}
    for name, wanted in (given or {}).items():
        if name not in names:
            raise ValueError(f"types names '{name}', which the scan does not give")
        types[name] = pa.type_for_alias(wanted) if isinstance(wanted, str) else wanted  # type: ignore[call-overload]
        if not isinstance(types[name], pa.DataType):
            raise TypeError(f"the type of '{name}' must be a pyarrow type or its name, not {wanted!r}")
    return types
