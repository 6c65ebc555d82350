"""Reads one page of a SELECT from its source, a piece at a time."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from hypercell.cql import paging
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.options import Options
from hypercell.cql.results import Columns, Row, Rows, pack_rows, unpack_rows
from hypercell.cql.selection import Projection, Source
from hypercell.cql.selection.grouping import CHUNK_BYTES, CHUNK_ROWS
from hypercell.model.limits import MAX_FRAME_BYTES, MIB
from hypercell.model.typed_schema import Column, TypedTable
from hypercell.typed.kernels.clustering_key import ClusteringCodec
from hypercell.typed.requests import NO_LIMIT, Read
from hypercell_idl.typed_rows import Page, Position

PIECE_BYTES = 4 * MIB  # that are read before `Options.hold` is asked for more room
PAGE_BYTES = 32 * MIB  # a page ends once it has this much, even with fewer rows than the client asked for
MAX_RESULT_BYTES = MAX_FRAME_BYTES - MIB  # which leaves room for the metadata


class Reader:
    """`storage_id` is that of the rows that the source is expected to read. The caller checks that it did."""

    def __init__(self, source: Source, projection: Projection, options: Options, storage_id: str) -> None:
        self._source, self._options, self._storage_id = source, options, storage_id
        self.follows_other_rows = False  # the page before was read from another `storage_id`
        self._convert, self._width = projection.convert, len(projection.leaves)
        self._size = 0

    async def page(self, read: Read, limit: int, columns: Columns, table: TypedTable) -> Rows:
        """`limit` is the statement's, which counts the rows of all pages."""
        given, page_size = 0, self._options.page_size
        if self._options.paging_state is not None:
            state = paging.decode_state(self._options.paging_state, paging.Continuation, table.id)
            if not _includes(read, state.row_key):
                raise paging.bad_state()
            self.follows_other_rows = state.storage_id != self._storage_id
            read, given = replace(read, after=Position(state.row_key, state.clustering_key, state.results)), state.rows
        left = NO_LIMIT if limit == NO_LIMIT else limit - given
        pieces, count, resume = [], 0, None
        async for piece in self._pieces(read, min(left, page_size) if page_size > 0 else left):
            pieces.append(piece.rows)
            count, resume = count + piece.count, piece.resume
            if page_size > 0 and self._size >= PAGE_BYTES:
                break
        if resume and read.partitions and resume.row_key == read.partitions[-1]:
            resume = resume if resume.results < read.query.per_partition_limit else None
        return Rows(columns, count, b"".join(pieces), next_state(resume, given + count, limit, table, self._storage_id))

    async def sorted_rows(self, read: Read, limit: int, columns: Columns, order: Sequence[Column]) -> Rows:
        """Merge the partitions of an IN. Each row ends with the columns to sort by, which the result leaves out."""
        width, codec = len(columns.names), ClusteringCodec(order)

        def key(row: Row) -> bytes:  # a static row has nulls, and comes first
            return codec.before([value for value in row[width:] if value is not None])

        query = read.query
        if not query.functions or query.group_by is not None:  # in an aggregate of all rows, it would leave some out
            query = replace(query, per_partition_limit=min(limit, query.per_partition_limit))
        rows: list[Row] = []
        async for piece in self._pieces(replace(read, query=query), NO_LIMIT):
            rows += unpack_rows(piece.rows, width + len(order))
            if len(rows) > 2 * limit:
                rows = sorted(rows, key=key, reverse=query.reversed)[:limit]
                self._size = sum(4 + len(value or b"") for row in rows for value in row)
        rows = sorted(rows, key=key, reverse=query.reversed)[:limit]
        return Rows(columns, len(rows), pack_rows(row[:width] for row in rows))

    async def _pieces(self, read: Read, wanted: int) -> AsyncIterator[Page]:
        while wanted > 0:
            if self._convert:
                piece = await self._source.read(replace(read, limit=min(wanted, CHUNK_ROWS), max_bytes=CHUNK_BYTES))
                converted = []
                for row in unpack_rows(piece.rows, self._width):  # a row can grow by any factor, so count each
                    converted.append(pack_rows([self._count_row(self._convert(row))]))
                piece = Page(b"".join(converted), piece.count, piece.resume)
            else:
                piece = await self._source.read(replace(read, limit=wanted, max_bytes=PIECE_BYTES))
                self._count(len(piece.rows))
            if self._options.hold:
                await self._options.hold(self._size)
            yield piece
            if piece.resume is None:
                return
            read, wanted = replace(read, after=piece.resume), wanted - piece.count

    def _count_row(self, row: Row) -> Row:
        self._count(sum(4 + len(value or b"") for value in row))
        return row

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > MAX_RESULT_BYTES:
            raise InvalidRequest(f"the result is longer than {MAX_RESULT_BYTES} bytes; ask for it in smaller pages")


def next_state(resume: Position | None, rows: int, limit: int, table: TypedTable, storage_id: str) -> bytes | None:
    """`rows` have been given so far, and the statement's limit may be the last word."""
    if resume is None or (rows >= limit and limit != NO_LIMIT):
        return None
    state = paging.Continuation(resume.row_key, resume.clustering_key, resume.results, rows, storage_id)
    return paging.encode_state(state, table.id)


def _includes(read: Read, row_key: bytes) -> bool:
    return read.start <= row_key < read.end if read.partitions is None else row_key in read.partitions
