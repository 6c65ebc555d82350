from collections.abc import Callable
from typing import Any

from hypercell.model.errors import HypercellError
from hypercell.model.kernels.packing import Families

Rows = tuple[int, list[Any], dict[tuple[bytes, bytes], list[Any]]]

def cell_columns(
    packed: bytes, families: Families, allocate: Callable[[int], Any]
) -> tuple[int, dict[str, list[Any]]]: ...
def too_wide(max_columns: int) -> HypercellError: ...

class RowWriter:
    def __init__(self, allocate: Callable[[int], Any], max_columns: int) -> None: ...
    def add(self, packed: bytes, families: Families) -> Rows | None: ...
    def take(self) -> Rows | None: ...
