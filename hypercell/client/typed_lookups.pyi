from collections.abc import Callable
from typing import TypeVar

from hypercell.client.typed_locator import TypedLocator
from hypercell.typed.kernels.read_template import ReadTemplate
from hypercell_idl.typed_rows import Page

_T = TypeVar("_T")

LOOKUPS_PER_CALL: int

class Lookups:
    def __init__(self, locator: TypedLocator, patience: float) -> None: ...
    def look_up_each(
        self,
        template: ReadTemplate,
        lookups: list[tuple[bytes, bytes]],
        tags: list[_T],
        answered: Callable[[list[_T], list[Page] | None], None],
        may_be_stale: bool = False,
    ) -> None: ...
