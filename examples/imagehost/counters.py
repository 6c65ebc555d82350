"""Views of each image by minute, hour and day. Each period is a family with its own TTL, so nothing needs clearing."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from examples.imagehost.database import Namespace


class Period(NamedTuple):
    family: str
    seconds: int
    shown: int  # how many are charted, and kept

    def start(self, now: float) -> int:
        return int(now // self.seconds * self.seconds)


PERIODS = (Period("minutes", 60, 60), Period("hours", 3600, 48), Period("days", 86400, 30))


class Counters:
    """A row is an image, and a qualifier the second at which a period starts."""

    def __init__(self, namespace: Namespace, clock: Callable[[], float]) -> None:
        self._namespace = namespace
        self._clock = clock

    def install(self) -> None:
        families = ", ".join(f"{each.family} COUNTER TTL {each.seconds * each.shown}" for each in PERIODS)
        self._namespace.execute(f"CREATE TABLE IF NOT EXISTS views ({families})")

    def count(self, image: str) -> None:
        now = self._clock()
        self._namespace.put("views", image, {f"{period.family}:{period.start(now)}": b"+1" for period in PERIODS})

    def series(self, image: str) -> dict[Period, list[tuple[int, int]]]:
        """Return the start and the views of each period that is shown, oldest first."""
        now, cells = self._clock(), self._namespace.scan("views", row=image)
        views = {(cell.family, int(cell.qualifier)): int(cell.value) for cell in cells}
        series = {}
        for period in PERIODS:
            starts = [period.start(now) - ago * period.seconds for ago in reversed(range(period.shown))]
            series[period] = [(start, views.get((period.family, start), 0)) for start in starts]
        return series

    def forget(self, image: str) -> None:
        self._namespace.delete("views", image)
