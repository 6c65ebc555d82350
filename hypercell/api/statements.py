"""Runs one HQL statement for the Python API, and gathers its result."""

from __future__ import annotations

import io
import logging
import sys
from contextlib import closing

from hypercell.api.values import Cell, Result
from hypercell.bulk.files import LocalFiles
from hypercell.client.client import Client
from hypercell.client.scanner import Scanner
from hypercell.errors import Code, HypercellError
from hypercell.hql import results
from hypercell.hql.session import Session
from hypercell.kernels.rows import cells_of
from hypercell.limits import MAX_FRAME_BYTES

logger = logging.getLogger("hypercell")


async def execute(client: Client, namespace: str, statement: bytes) -> Result:
    files = LocalFiles(getattr(sys.stdin, "buffer", None) or io.BytesIO())
    session = Session(client, namespace, files, allow_use=False)
    match await session.execute(statement.rstrip().removesuffix(b";")):
        case results.Lines(lines):
            return Result(lines=[line for entry in lines for line in entry.removesuffix("\n").split("\n")])
        case results.Scan(scanner):
            return Result(cells=await _gather(scanner))
        case results.Written() as written:
            if written.warning:
                logger.warning("%s", written.warning)
            return Result(written=written.cells)
    return Result()


async def _gather(scanner: Scanner) -> list[Cell]:
    pages, size = [], 0
    with closing(scanner):
        async for page in scanner:
            pages.append(page)
            if (size := size + len(page.packed)) > MAX_FRAME_BYTES:
                raise HypercellError(Code.LIMIT_EXCEEDED, "the result is over 256 MiB; use Table.cells or INTO FILE")
    return [cell for page in pages for cell in cells_of(*page)]
