from collections.abc import Coroutine
from typing import Any

from hypercell_rangeserver.engine.read_view import ReadView

def read_points(
    view: ReadView, rows: list[bytes], columns: dict[int, tuple[int, bytes]], durations: list[int]
) -> list[bytes | None] | Coroutine[Any, Any, bytes | None]: ...
