class Retention:
    def __init__(
        self, history: dict[int, tuple[tuple[int, int, int], ...]], credits: tuple[tuple[int, int, int], ...] = ()
    ) -> None: ...
