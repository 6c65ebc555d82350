from collections.abc import Iterable

class Lifetimes:
    def __init__(
        self, graces: Iterable[tuple[int, int]] = ..., credits: Iterable[tuple[int, int, int]] = ()
    ) -> None: ...
