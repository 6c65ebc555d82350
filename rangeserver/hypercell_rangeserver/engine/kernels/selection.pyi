from collections.abc import Callable

from hypercell_idl.rangeserver import ScanFilter

class Selection:
    def __init__(self, source: ScanFilter, compile_regex: Callable[[bytes], Callable[[bytes], object]]) -> None: ...
    @property
    def families(self) -> list[int]: ...
