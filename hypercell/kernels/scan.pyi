from hypercell.kernels.blockreader import StoreCursor
from hypercell.kernels.merge import Cursor
from hypercell.kernels.retention import Retention
from hypercell.kernels.selection import Selection
from idl.rangeserver import Interval, Page, Progress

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
