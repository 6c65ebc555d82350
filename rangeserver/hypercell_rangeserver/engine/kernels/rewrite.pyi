from hypercell_rangeserver.engine.kernels.blockbuilder import BlockBuilder
from hypercell_rangeserver.engine.kernels.blockreader import StoreCursor
from hypercell_rangeserver.engine.kernels.merge import Cursor
from hypercell_rangeserver.engine.kernels.retention import Retention

class Rewrite:
    def __init__(
        self,
        cursors: list[Cursor],
        retention: Retention,
        now: int,
        complete: bool,
        start: bytes,
        end: bytes,
        out: BlockBuilder,
    ) -> None: ...
    @property
    def finished(self) -> bool: ...
    @property
    def deletes(self) -> int: ...
    @property
    def first_expired_at(self) -> int: ...
    @property
    def half_expired_at(self) -> int: ...
    def run(self, cell_bytes: int) -> StoreCursor | None: ...
