from collections.abc import Iterable

from hypercell.kernels.row_layout import RowLayout
from hypercell.model.typed_requests import Values, Write

class WriteTemplate:
    def __init__(self, layout: RowLayout, write: Write) -> None: ...
    def bind(
        self, values: Values = (), timestamp: int | None = None, now: int | None = None, list_id: int = 0
    ) -> bytes: ...

def combine(mutations: Iterable[bytes]) -> list[bytes]: ...
