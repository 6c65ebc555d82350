from typing import Any

class Records:
    def __init__(self, arrays: list[Any], count: int, is_text: bool = False) -> None: ...
