from enum import IntEnum

from hypercell.model.kernels.packing import Families
from hypercell_thriftbroker.kernels.thrift_call import Call

class Encoding(IntEnum):
    STRUCTS = 0
    ARRAYS = 1
    SERIALIZED = 2

class Extent(IntEnum):
    BATCH = 0
    ROW = 1
    ALL = 2

class Page:
    def __init__(self, packed: bytes, families: Families) -> None: ...
    @property
    def packed(self) -> bytes: ...
    @property
    def families(self) -> Families: ...
    @property
    def offset(self) -> int: ...
    def copy(self) -> Page: ...

class CellsReply:
    def __init__(self, encoding: Encoding, extent: Extent, writes: bool = False) -> None: ...
    def fill(self, page: Page) -> bool: ...
    def frame(self, call: Call, field: int = 0, other_fields: bytes = b"") -> tuple[bytes, bytes]: ...

def cells_frame(call: Call, encoding: Encoding, packed: bytes, families: Families) -> tuple[bytes, bytes]: ...
