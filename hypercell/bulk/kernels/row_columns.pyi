from collections.abc import Sequence

from hypercell.model.data_types import DataType

_Array = tuple[int, int, list[bytes | None], list[_Array]]

def columns_of(types: Sequence[DataType], rows: bytes, count: int) -> list[_Array]: ...
