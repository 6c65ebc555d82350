from collections.abc import Callable
from typing import Any

from hypercell.typed.kernels.row_layout import RowLayout
from hypercell_rangeserver.engine.kernels.blockreader import Block
from hypercell_rangeserver.engine.kernels.lifetimes import Lifetimes
from hypercell_rangeserver.engine.kernels.row_merge import RowSource
from hypercell_rangeserver.engine.kernels.view_projection import Projection

class ViewUpdater:
    def __init__(
        self,
        layout: RowLayout,
        lifetimes: Lifetimes,
        views: list[Projection],
        incomplete: frozenset[str],
        open_sources: Callable[[], list[RowSource] | None],
        queued: bytes,
        held: dict[tuple[Any, int], Block],
        cells: bytes,
        version: int,
        applied: int,
    ) -> None: ...
    @property
    def needs(self) -> set[tuple[Any, int]]: ...
    @property
    def long_keys(self) -> int: ...
    @property
    def deleted_partitions(self) -> list[bytes]: ...
    def take(self) -> bytes: ...
    def written_rows(self) -> None: ...
    def deleted_rows(self, partition: bytes, bound: bytes, step_bytes: int) -> tuple[bytes, bytes] | None: ...
    def all_rows(self, partition: bytes, bound: bytes, stop: bytes, step_bytes: int) -> tuple[bytes, bytes] | None: ...
