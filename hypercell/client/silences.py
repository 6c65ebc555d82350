"""Which ranges of a table with read replicas have an owner that does not answer this client."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Container
from typing import Any

SILENT_SECONDS = 0.2  # without any answer from a suspected range, though it is probed


class Silences:
    def __init__(self) -> None:
        self.silent_from: dict[str, float] = {}  # by suspected range; any answer from its owner removes it
        self.probed: set[str] = set()
        self._answered_at: dict[str, float] = {}

    def note_reply(self, range: str, reply: asyncio.Future[Any]) -> None:
        if not reply.cancelled() and not reply.exception():
            self._answered_at[range] = time.monotonic()
            self.silent_from.pop(range, None)

    def seconds_since_answer(self, range: str) -> float:
        return time.monotonic() - self._answered_at.get(range, -math.inf)

    def keep_only(self, ranges: Container[str]) -> None:
        self._answered_at = {range: at for range, at in self._answered_at.items() if range in ranges}
