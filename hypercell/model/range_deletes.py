"""A range delete, as the commit log holds it: an entry whose only cell (see kernels/cell.pxd) has these fields.

    op 4 | family 0 | timestamp 2**63 - 1 | revision | row: the first row | qualifier: the stop row | no value

It hides every operation that has a lower revision, in the rows from the first up to but not including the stop row.
Either may end in a NUL, and then stands for the place just after a row.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from hypercell.model.scanspec import MAX_TIME

DELETE_ROWS = 4

_HEADER = struct.Struct("<BxxxII4xqq")


class RangeDelete(NamedTuple):
    start: bytes
    stop: bytes
    revision: int

    def packed(self) -> bytes:
        return (
            _HEADER.pack(DELETE_ROWS, len(self.start), len(self.stop), MAX_TIME, self.revision) + self.start + self.stop
        )


def range_delete_in(cells: bytes) -> RangeDelete | None:
    """Return the range delete that a log entry of a cell table holds, if it holds one."""
    if not cells or cells[0] != DELETE_ROWS:
        return None
    _, start_size, stop_size, _, revision = _HEADER.unpack_from(cells)
    middle = _HEADER.size + start_size
    return RangeDelete(cells[_HEADER.size : middle], cells[middle : middle + stop_size], revision)
