"""Cells as the client takes and returns them."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from hypercell.model.kernels.packing import Families, unpack


class Flag(IntEnum):
    DELETE_ROW = 0
    DELETE_FAMILY = 1
    DELETE_CELL = 2
    DELETE_VERSION = 3
    INSERT = 255


class Cell(NamedTuple):
    row: bytes
    family: bytes
    qualifier: bytes
    value: bytes
    timestamp: int
    revision: int
    flag: int


class Cells(NamedTuple):
    """Packed cells (see kernels/cell.pxd), and the families that their ids refer to."""

    packed: bytes
    families: Families

    def unpack(self) -> list[Cell]:
        """Make a Python object of each cell. Bulk paths hand `packed` to a kernel instead."""
        return [Cell(*cell) for cell in unpack(self.packed, self.families)]
