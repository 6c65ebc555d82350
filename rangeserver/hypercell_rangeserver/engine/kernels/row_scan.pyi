from collections.abc import Iterable

from hypercell.typed.kernels.row_layout import RowLayout
from hypercell_idl.typed_rows import Page
from hypercell_rangeserver.engine.index_lookups import Lookup
from hypercell_rangeserver.engine.kernels.lifetimes import Lifetimes
from hypercell_rangeserver.engine.kernels.row_hits import StoreHitSource
from hypercell_rangeserver.engine.kernels.row_merge import RowSource
from hypercell_rangeserver.engine.kernels.row_store import StoreSource
from hypercell_rangeserver.engine.kernels.row_terms import RowTerms

class RowScan:
    def __init__(
        self,
        layout: RowLayout,
        lifetimes: Lifetimes,
        sources: list[RowSource],
        now: int,
        start: bytes,
        end: bytes,
        query: bytes,
        reads: list[bytes],
        page_size: int,
        most_steps: int,
        partials: Iterable[bytes] = (),
        finish: bool = True,
    ) -> None: ...
    @property
    def finished(self) -> bool: ...
    @property
    def pages(self) -> list[Page]: ...
    @property
    def partial(self) -> bytes: ...
    @property
    def results(self) -> int: ...
    @property
    def result_bytes(self) -> int: ...
    @property
    def steps(self) -> int: ...
    @property
    def dead_steps(self) -> int: ...
    @property
    def row(self) -> bytes: ...
    def lookups(self, terms: RowTerms) -> list[Lookup]: ...
    @property
    def interval(self) -> tuple[bytes, bytes]: ...
    @property
    def wanted(self) -> int: ...
    def follow(self, hits: list[RowSource], finds_rows: bool) -> None: ...
    def run(self) -> StoreSource | StoreHitSource | None: ...
