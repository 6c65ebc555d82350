"""Runs one HQL statement for the Python API, and gathers its result."""

from __future__ import annotations

import io
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from hypercell.api.hql_parameters import hql_parameters
from hypercell.api.kernels.rows import cells_of
from hypercell.api.values import Cell, Parameters, Result
from hypercell.bulk.files import LocalFiles
from hypercell.client.client import Client
from hypercell.client.scanner import Scanner
from hypercell.hql import results
from hypercell.hql.session import Session
from hypercell.hql.syntax.lexer import StatementLexer, skip_gap
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_FRAME_BYTES, MAX_STATEMENT_BYTES
from hypercell.model.schema_rules import NotCellTable


async def execute(client: Client, namespace: str, statement: bytes, parameters: Parameters = ()) -> Result:
    files = LocalFiles(getattr(sys.stdin, "buffer", None) or io.BytesIO())
    session = Session(client, namespace, files, allow_use=False)
    async with _pointing_to_cql(client, namespace, statement):
        result = await session.execute(_without_semicolon(statement), hql_parameters(parameters))
    match result:
        case results.Lines(lines):
            return Result(lines=[line for entry in lines for line in entry.removesuffix("\n").split("\n")])
        case results.Scan(scanner):
            return Result(cells=await _gather(scanner))
        case results.Written() as written:
            return Result(written=written.cells, warning=written.warning)
        case results.Nothing(warning):
            return Result(warning=warning)
    return Result()


@asynccontextmanager
async def _pointing_to_cql(client: Client, namespace: str, statement: bytes) -> AsyncIterator[None]:
    try:
        yield
    except NotCellTable as error:
        raise HypercellError(error.code, f"{error.cause}; db.cql runs CQL") from None
    except HypercellError as error:
        if error.code is Code.HQL_PARSE_ERROR:
            from hypercell.cql.hints import seems_cql  # the CQL library is slow to import

            if await seems_cql(statement, namespace, client):
                raise HypercellError(error.code, f"{error.cause}\nThis is CQL, which db.cql runs.") from None
        raise


def _without_semicolon(statement: bytes) -> bytes:
    """Strip one final `;`. Overlong input and multiple statements are left for the parser to refuse."""
    ends = StatementLexer().ends(statement) if len(statement.rstrip()) <= MAX_STATEMENT_BYTES + 1 else []
    return statement[: ends[0]] if ends and skip_gap(statement, ends[0] + 1) == len(statement) else statement.rstrip()


async def _gather(scanner: Scanner) -> list[Cell]:
    pages, size = [], 0
    with closing(scanner):
        async for page in scanner:
            pages.append(page)
            if (size := size + len(page.packed)) > MAX_FRAME_BYTES:
                raise HypercellError(Code.LIMIT_EXCEEDED, "the result is over 256 MiB; use Table.cells or INTO FILE")
    return [cell for page in pages for cell in cells_of(*page)]
