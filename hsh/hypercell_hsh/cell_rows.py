"""The cells of a scan as columns and rows, for the renderers."""

from __future__ import annotations

from datetime import UTC, datetime

from hypercell.hql.results import Scan, Value
from hypercell.model.cells import Cell, Cells, Flag
from hypercell.model.units import SECOND

_DELETED: dict[int, str] = {
    Flag.DELETE_ROW: "row",
    Flag.DELETE_FAMILY: "family",
    Flag.DELETE_CELL: "column",
    Flag.DELETE_VERSION: "version",
}


class CellRows:
    def __init__(self, scan: Scan, nanoseconds: bool) -> None:
        self.columns = [*scan.display.fields, *["tombstone"] * scan.has_deletes]
        self._nanoseconds = nanoseconds or scan.display.nanoseconds

    def of(self, page: Cells) -> list[list[Value]]:
        return [[self._field(cell, name) for name in self.columns] for cell in page.unpack()]

    def _field(self, cell: Cell, name: str) -> Value:
        match name:
            case "row":
                return cell.row
            case "column":
                return cell.family + b":" + cell.qualifier if cell.qualifier else cell.family
            case "value":
                return cell.value
            case "tombstone":
                return _DELETED.get(cell.flag)
        time = cell.timestamp if name == "timestamp" else cell.revision
        return time if self._nanoseconds else _local_time(time)


def _local_time(nanoseconds: int) -> str:
    """Format a time with its UTC offset, so that it is unambiguous in a statement or a script."""
    seconds, fraction = divmod(nanoseconds, SECOND)
    text = datetime.fromtimestamp(seconds, UTC).astimezone().isoformat(" ")
    return f"{text[:19]}.{fraction:09}{text[19:]}"
