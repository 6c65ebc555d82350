"""One account, which is one namespace: its images, view counters, settings and event log."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from examples.imagehost.counters import Counters
from examples.imagehost.database import Namespace
from examples.imagehost.images import Images
from examples.imagehost.refusal import Refusal

THEMES = ("teal", "plum", "amber", "slate")
KEPT_SETTINGS = 1000
DEFAULTS = 0  # stands for a timestamp: the version that every account starts with is not stored


@dataclass(frozen=True)
class Settings:
    title: str = ""
    theme: str = THEMES[0]
    public: bool = False  # whether others may list the gallery; an image is open to whoever has its address


class Account:
    def __init__(self, name: str, namespace: Namespace, lifetime: int, clock: Callable[[], float]) -> None:
        self.name = name
        self.images = Images(namespace, lifetime, clock)
        self.counters = Counters(namespace, clock)
        self._namespace = namespace
        self._clock = clock

    def install(self) -> None:
        self.images.install()
        self.counters.install()
        self._namespace.execute(f"CREATE TABLE IF NOT EXISTS settings (json MAX_VERSIONS {KEPT_SETTINGS})")
        self._namespace.execute("CREATE TABLE IF NOT EXISTS events (text)")

    def log(self, text: str) -> None:
        """Each event is one more version of the day's cell."""
        self._namespace.put("events", f"{datetime.fromtimestamp(self._clock(), UTC):%Y-%m-%d}", {"text": text.encode()})

    def events(self, limit: int, before: int | None) -> list[tuple[int, str]]:
        """Return the latest, with their timestamps: days in reverse, and versions newest first as always."""
        cells = self._namespace.scan("events", reverse=True, end_time=before, cell_limit=limit)
        return [(cell.timestamp, cell.value.decode()) for cell in cells]

    def settings(self) -> Settings:
        return Settings(**json.loads(self._namespace.get("settings", "gallery", "json") or "{}"))

    def settings_history(self) -> list[tuple[int, Settings]]:
        cells = self._namespace.scan("settings", row="gallery")
        return [(cell.timestamp, Settings(**json.loads(cell.value))) for cell in cells]

    def save(self, settings: Settings) -> None:
        if settings.theme not in THEMES:
            raise Refusal("There is no such theme.")
        self._change(settings, "Changed the settings")

    def roll_back(self, timestamp: int) -> None:
        """Write an old version again, so that the roll-back can itself be undone."""
        found = self._namespace.scan("settings", row="gallery", start_time=timestamp, end_time=timestamp + 1)
        if not found and timestamp != DEFAULTS:
            raise Refusal("That version is no longer kept.")
        self._change(Settings(**json.loads(found[0].value)) if found else Settings(), "Rolled the settings back")

    def _change(self, settings: Settings, event: str) -> None:
        """Add a version unless it equals the latest, as it does after a double click."""
        new = json.dumps(asdict(settings)).encode()
        while (old := self._namespace.get("settings", "gallery", "json")) != new:
            if self._namespace.put_if("settings", "gallery", "json", old or None, {"json": new}):
                self.log(event)
                return
