from typing import Any

from hypercell_rangeserver.engine.kernels.blockreader import Block, BlockIndex
from hypercell_rangeserver.engine.kernels.row_merge import RowSource

class RowIndex:
    def __init__(self, blocks: BlockIndex) -> None: ...

class StoreSource(RowSource):
    is_bulk: bool
    def __init__(
        self, store: object, index: RowIndex, cached: dict[int, Block], counted: bool = True, is_bulk: bool = False
    ) -> None: ...
    @property
    def store(self) -> Any: ...
    @property
    def needs(self) -> int: ...
    def feed(self, *blocks: Block) -> None: ...
