from collections.abc import Sequence
from typing import Any

from hypercell.model.data_types import DataType

_Fitted = tuple[Any, Sequence[_Fitted]]

class Values:
    def __init__(self, type: DataType, fitted: _Fitted) -> None: ...
    def serialize(self, index: int) -> bytes | None: ...
