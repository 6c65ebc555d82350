from hypercell_idl.rangeserver import Interval, Page, Progress
from hypercell_rangeserver.engine.kernels.blockreader import StoreCursor
from hypercell_rangeserver.engine.kernels.merge import Cursor
from hypercell_rangeserver.engine.kernels.retention import Retention
from hypercell_rangeserver.engine.kernels.selection import Selection

class Scan:
    def __init__(
        self,
        cursors: list[Cursor],
        retention: Retention,
        selection: Selection,
        intervals: list[Interval],
        progress: Progress | None,
        now: int,
        page_size: int,
    ) -> None: ...
    @property
    def finished(self) -> bool: ...
    @property
    def has_more(self) -> bool: ...
    @property
    def steps(self) -> int: ...
    @property
    def dead_steps(self) -> int: ...
    def run(self) -> StoreCursor | None: ...
    def whole_cells(self) -> bytes | None: ...
    def page(self) -> Page: ...
