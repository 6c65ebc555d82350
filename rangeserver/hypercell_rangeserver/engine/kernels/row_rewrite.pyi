from hypercell.typed.kernels.row_layout import RowLayout
from hypercell_rangeserver.engine.kernels.blockbuilder import BlockBuilder
from hypercell_rangeserver.engine.kernels.lifetimes import Lifetimes
from hypercell_rangeserver.engine.kernels.row_merge import RowSource
from hypercell_rangeserver.engine.kernels.row_store import StoreSource

class RowRewrite:
    def __init__(
        self,
        layout: RowLayout,
        lifetimes: Lifetimes,
        sources: list[RowSource],
        now: int,
        complete: bool,
        start: bytes,
        end: bytes,
        out: BlockBuilder,
        restamps: bool = False,
        piece_size: int = ...,
    ) -> None: ...
    @property
    def finished(self) -> bool: ...
    @property
    def deletes(self) -> int: ...
    @property
    def first_expired_at(self) -> int: ...
    @property
    def half_expired_at(self) -> int: ...
    def run(self, cell_bytes: int) -> StoreSource | None: ...
