"""EXPLAIN SELECT: what a query would read. It has the columns of HQL's, and reads no row."""

from __future__ import annotations

from collections.abc import Iterator

from hypercell.client.client import Client
from hypercell.client.table import Split
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.failures import protocol_error
from hypercell.cql.options import Options
from hypercell.cql.plans.select import Select
from hypercell.cql.prepared import Prepared
from hypercell.cql.results import Columns, Rows, pack_rows
from hypercell.cql.schema import is_system_keyspace
from hypercell.model.data_types import TEXT
from hypercell.model.errors import HypercellError
from hypercell.model.typed_schema import TypedTable
from hypercell.model.units import counted
from hypercell.typed.kernels.partition_key import MAX_TOKEN, MIN_TOKEN, after_token, before_token, row_token
from hypercell.typed.requests import ALL_ROWS, Read

Step = tuple[str, str, str]

_WHOLE_RING = before_token(MIN_TOKEN), after_token(MAX_TOKEN)


async def explain(client: Client, prepared: Prepared, options: Options) -> Rows:
    plan, table = prepared.plan, prepared.tables[0]
    assert isinstance(plan, Select), "only a SELECT takes EXPLAIN"
    if len(options.values) != len(prepared.markers):
        raise InvalidRequest("EXPLAIN needs a value for each bind marker")
    if is_system_keyspace(table.keyspace):
        raise InvalidRequest(f"{table.keyspace}.{table.name} is made from the catalog, and has no ranges")
    try:
        read = plan.read_for(options)
        splits = await (await client.any_table(table.path)).splits()
    except HypercellError as error:
        raise protocol_error(error, options.consistency, None) from None
    steps = [*(_range(split) for split in splits if _is_read(split, read)), *_steps(table, read)]
    steps += [("index", index.name, "") for index in plan.indexes]
    columns = Columns(table.keyspace, table.name, ("uses", "name", "server"), (TEXT,) * 3)
    return Rows(columns, len(steps), pack_rows([text.encode() for text in step] for step in steps))


def _is_read(split: Split, read: Read) -> bool:
    if read.partitions is not None:
        return any(split.start < key and (split.end is None or key <= split.end) for key in read.partitions)
    return read.start < read.end and split.start < read.end and (split.end is None or read.start <= split.end)


def _range(split: Split) -> Step:
    first = row_token(split.start) if split.start else MIN_TOKEN
    last = MAX_TOKEN if split.end is None else row_token(split.end)
    return "range", f"tokens {first}..{last}", split.server or "no server"


def _steps(table: TypedTable, read: Read) -> Iterator[Step]:
    if read.partitions is not None:
        yield "partitions", f"{len(read.partitions)}, by key", ""
    else:
        is_whole = read.start <= _WHOLE_RING[0] and read.end >= _WHOLE_RING[1]
        yield "partitions", "all" if is_whole else "between two tokens", ""
    if table.clustering_key:
        rows = "all" if read.slices == (ALL_ROWS,) else counted(len(read.slices), "slice")
        yield "rows", f"{rows}, in reverse" if read.query.reversed else rows, ""
    names = {column.id: column.name for column in table.columns}
    for name in dict.fromkeys(names[test.selector.column] for test in read.query.filters):
        yield "filter", name, ""
