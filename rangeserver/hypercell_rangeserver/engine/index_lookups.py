"""How the engine names the indexes of a typed table, and what a query asks of one."""

from __future__ import annotations

import unicodedata
import zlib
from typing import NamedTuple

from hypercell.model.typed_schema import Index, IndexTarget, TypedTable

TARGET_BITS = 2

_TARGETS = {
    IndexTarget.COLUMN: 0,
    IndexTarget.FULL: 0,
    IndexTarget.VALUES: 1,
    IndexTarget.KEYS: 2,
    IndexTarget.ENTRIES: 3,
}


class Lookup(NamedTuple):
    """Every row that passes a query's filters has a term in one of these intervals."""

    indexed: tuple[int, int]  # as `indexes_of` has it
    intervals: list[tuple[bytes, bytes]]  # each includes its start, and not its end
    finds_rows: bool  # or else partitions


def indexes_of(table: TypedTable) -> tuple[tuple[int, int], ...]:
    """Return a column id and a kind for each. Indexes that have the same terms are one."""
    return tuple(sorted({(index.column, _kind(table, index)) for index in table.indexes}))


def _kind(table: TypedTable, index: Index) -> int:
    """Its lowest byte is the target and the analysis. The rest is a checksum of whatever else its terms depend on.

    That is the type of a column that may have had another, and the release of Unicode by which text is analysed. So
    after a change of either, a store counts as lacking the index, and is rewritten.
    """
    depends_on = [unicodedata.unidata_version] if index.analysis else []
    if any(dropped.column.id == index.column for dropped in table.dropped):
        depends_on += [part.kind for part in table.by_id[index.column].type.walk()]
    return zlib.crc32(" ".join(depends_on).encode()) << 8 | index.analysis.value << TARGET_BITS | _TARGETS[index.target]
