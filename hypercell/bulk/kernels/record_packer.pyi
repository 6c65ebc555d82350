from collections.abc import Callable

from hypercell.bulk.kernels.arrow_read import Records
from hypercell.bulk.layouts import RowLayout
from hypercell.bulk.loadspec import LoadSpec
from hypercell.model.kernels.packing import Packer

_ParseTime = Callable[[bytes], int]

class LineReader:
    lines: int
    @property
    def data_lines(self) -> int: ...
    @property
    def first_kept_cr(self) -> int: ...
    @property
    def has_deletes(self) -> bool: ...
    def feed(self, source: bytes | Records) -> None: ...
    def pack(self, until: int) -> bool: ...

class CellReader(LineReader):
    def __init__(
        self, packer: Packer, spec: LoadSpec, parse_other_time: _ParseTime, seed: int, timestamps: bool
    ) -> None: ...

class RowReader(LineReader):
    def __init__(
        self, packer: Packer, spec: LoadSpec, parse_other_time: _ParseTime, seed: int, layout: RowLayout
    ) -> None: ...

class StreamingReader(CellReader):
    def __init__(self, packer: Packer, spec: LoadSpec, parse_other_time: _ParseTime) -> None: ...
