"""What a read needs of a range, or of a replica of one."""

from __future__ import annotations

from typing import Protocol

from hypercell_rangeserver.engine.read_view import ReadView
from hypercell_rangeserver.engine.row_view import RowView
from hypercell_rangeserver.engine.tree import LsmTree
from hypercell_rangeserver.metrics.requests import RequestMetrics


class Readable(Protocol):
    metrics: RequestMetrics

    @property
    def tree(self) -> LsmTree: ...

    def require_serving(self, generation: int, typed: bool = False) -> None: ...

    def read_view(self) -> ReadView: ...

    def row_view(self) -> RowView: ...
