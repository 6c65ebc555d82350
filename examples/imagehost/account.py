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
SHOWN_EVENTS = 100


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

    def events(self, before: int | None = None) -> list[tuple[int, str]]:
        """Return the latest, with their timestamps: days in reverse, and versions newest first as always."""
        cells = self._namespace.scan("events", reverse=True, end_time=before, cell_limit=SHOWN_EVENTS)
        return [(cell.timestamp, cell.value.decode()) for cell in cells]

    def settings(self) -> Settings:
        return Settings(**json.loads(self._namespace.get("settings", "gallery", "json") or "{}"))

    def settings_history(self) -> list[tuple[int, Settings]]:
        cells = self._namespace.scan("settings", row="gallery")
        return [(cell.timestamp, Settings(**json.loads(cell.value))) for cell in cells]

    def save(self, settings: Settings) -> None:
        if settings.theme not in THEMES:
            raise Refusal("There is no such theme.")
        self._namespace.put("settings", "gallery", {"json": json.dumps(asdict(settings)).encode()})
        self.log("Changed the settings")

    def roll_back(self, timestamp: int) -> None:
        """Write an old version again, so that the roll-back can itself be undone."""
        found = self._namespace.scan("settings", row="gallery", start_time=timestamp, end_time=timestamp + 1)
        if not found:
            raise Refusal("That version is no longer kept.")
        self._namespace.put("settings", "gallery", {"json": found[0].value})
        self.log("Rolled the settings back")
