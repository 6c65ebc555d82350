"""What the monitor remembers: one SQLite file, whose `user_version` is the version of this format.

    points(step, subject, slot, data)   a `Point` for the seconds from slot * step, in MessagePack
    events(source, time, data)          an `Event`; `source` is a unique key, so that it is stored once
    notes(name, data)                   the last `Members`, `TableCounts` and `SlowRequests`; each table's landmarks,
                                        and the period of time in which those were sampled

A reader skips the notes that it does not know, and the fields at the end of a record.

A subject is `cluster`, `server:NAME`, `table:KEY` or `heat:KEY`. Each window has points of its own, and keeps only
those that it shows. A table has no point where it had no load, and the cluster none where no monitor ran.

Landmarks, heat points and the events of ranges name rows, which may since have been deleted. So they are kept only for
a share of `purge.delay`, and what is dropped is overwritten in the file.
"""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import DecodeError, Struct, msgpack

from hypercell.model.errors import HypercellError, require_version
from hypercell.model.limits import MIB
from hypercell.runtime.settings import Settings
from hypercell_monitor.points import Point

T = TypeVar("T")

VERSION = 1
FILE_NAME = "history.sqlite"
MAX_EVENTS = 1000  # the oldest is dropped
MAX_BYTES = 256 * MIB  # past it, the older half of each window is dropped
LANDMARK_SHARE, ROW_SHARE = 1 / 4, 1 / 2  # of purge.delay; a key can pass from a server to a landmark to a heat point
LANDMARKS, PERIOD_NOTE = "landmarks:", "period"
CLUSTER = "cluster"
EVENT_KINDS = "split", "merge", "move", "joined", "stopped", "left", "failover", "handover"
_DAMAGE = DecodeError, UnicodeDecodeError, TypeError  # of a value, of the schema's text, and of a value's type
_FAULTS = sqlite3.Error, *_DAMAGE

_SCHEMA = f"""
    BEGIN;
    CREATE TABLE points (step INTEGER, subject TEXT, slot INTEGER, data BLOB, PRIMARY KEY (step, subject, slot));
    CREATE INDEX points_by_age ON points (step, slot);
    CREATE TABLE events (source TEXT PRIMARY KEY, time REAL, data BLOB);
    CREATE TABLE notes (name TEXT PRIMARY KEY, data BLOB);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""

logger = logging.getLogger(__name__)


class Window(NamedTuple):
    name: str
    step: int  # seconds
    slots: int


WINDOWS = (Window("15m", 5, 180), Window("1h", 30, 120), Window("24h", 600, 144), Window("7d", 3600, 168))


class Event(Struct, array_like=True, frozen=True):
    time: float
    kind: str  # one of EVENT_KINDS
    text: str
    table: str = ""  # its path, if the text tells of a table


class History:
    """The cluster does not depend on it, so no state of the file may stop the monitor.

    A damaged file is set aside, a full one is only read, and an unusable one is left as it is.
    """

    def __init__(self, directory: Path | None, purge_delay: float = Settings.purge_delay) -> None:
        self._purge_delay = purge_delay
        self._has_trimmed = False  # since the write-ahead log was last emptied
        self.failure = ""  # why the last change was not kept
        self._refusal = ""  # why the file is not used
        self._path = directory / FILE_NAME if directory else None
        try:
            self._open()
        except (*_FAULTS, HypercellError, OSError) as error:
            self._start_anew(error)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """One transaction."""
        try:
            with self._database:
                self._database.execute("BEGIN")  # so that a read leaves any damage to the handler below
                yield
            if self._has_trimmed:
                self._has_trimmed = False
                self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.failure = self._refusal
        except _FAULTS as error:
            if _is_damage(error):
                self._start_anew(error)
            elif self.failure != str(error):
                logger.error("cannot keep the history: %s", error)
                self.failure = str(error)

    def add(self, subject: str, time: float, point: Point) -> None:
        for window in WINDOWS:
            key = window.step, subject, int(time // window.step)
            before = self._select(Point, "SELECT 0, data FROM points WHERE step = ? AND subject = ? AND slot = ?", *key)
            data = msgpack.encode(before[0].followed_by(point) if before else point)
            self._database.execute("INSERT OR REPLACE INTO points VALUES (?, ?, ?, ?)", (*key, data))

    def points(self, subject: str, window: Window, first_slot: int) -> dict[int, Point]:
        query = "SELECT slot, data FROM points WHERE step = ? AND subject = ? AND slot >= ? ORDER BY slot"
        return self._select(Point, query, window.step, subject, first_slot)

    def add_event(self, source: str, event: Event) -> None:
        values = source, event.time, msgpack.encode(event)
        self._database.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?)", values)

    def events(self) -> list[Event]:
        """The newest first."""
        query = "SELECT rowid, data FROM events ORDER BY time DESC, rowid DESC LIMIT ?"
        return list(self._select(Event, query, MAX_EVENTS).values())

    def set_note(self, name: str, value: object) -> None:
        self._database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, msgpack.encode(value)))

    def note(self, name: str, kind: type[T]) -> T | None:
        return self._select(kind, "SELECT 0, data FROM notes WHERE name = ?", name).get(0)

    def trim(self, now: float, notes_to_keep: set[str]) -> None:
        execute = self._database.execute
        execute(
            "DELETE FROM events WHERE rowid NOT IN (SELECT rowid FROM events ORDER BY time DESC LIMIT ?)", [MAX_EVENTS]
        )
        for (name,) in execute("SELECT name FROM notes").fetchall():
            if name not in notes_to_keep and name != PERIOD_NOTE:
                execute("DELETE FROM notes WHERE name = ?", [name])
        self._forget_rows(now)
        self._has_trimmed = True
        halvings = 0
        while halvings == 0 or (self._used_bytes() > MAX_BYTES and halvings < 8):
            for _, step, slots in WINDOWS:
                oldest = now // step - (slots >> halvings)
                execute(
                    "DELETE FROM points WHERE step = ? AND slot NOT BETWEEN ? AND ?", (step, oldest, now // step + 1)
                )
            halvings += 1

    def _forget_rows(self, now: float) -> None:
        execute, oldest = self._database.execute, now - ROW_SHARE * self._purge_delay
        period = int(now // (LANDMARK_SHARE * self._purge_delay))
        if self.note(PERIOD_NOTE, int) not in (None, period):
            execute("DELETE FROM notes WHERE name GLOB ?", [f"{LANDMARKS}*"])
        self.set_note(PERIOD_NOTE, period)
        for _, step, _ in WINDOWS:
            execute("DELETE FROM points WHERE step = ? AND slot < ? AND subject GLOB 'heat:*'", (step, oldest // step))
        for rowid, event in self._select(Event, "SELECT rowid, data FROM events WHERE time < ?", oldest).items():
            if event.table:
                execute("DELETE FROM events WHERE rowid = ?", [rowid])

    def _used_bytes(self) -> int:
        pages, free, size = (self._pragma(name) for name in ("page_count", "freelist_count", "page_size"))
        return (pages - free) * size

    def _pragma(self, name: str) -> int:
        return int(self._database.execute(f"PRAGMA {name}").fetchone()[0])

    def _select(self, kind: type[T], query: str, *values: object) -> dict[int, T]:
        try:
            return {key: msgpack.decode(data, type=kind) for key, data in self._database.execute(query, values)}
        except _FAULTS as error:
            if self._database.in_transaction or not _is_damage(error):
                raise
            self._start_anew(error)
            return {}

    def _open(self) -> None:
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(self._path or ":memory:")
        require_version(str(self._path), version := self._pragma("user_version"), VERSION)
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
        )
        if version < VERSION:
            self._database.executescript(_SCHEMA)

    def _start_anew(self, error: Exception) -> None:
        assert self._path, "only a file can be damaged"
        if hasattr(self, "_database"):
            self._database.close()
        if _is_damage(error):
            logger.error("%s is damaged (%s); it is set aside, and the history begins again", self._path, error)
            self._path.replace(self._path.with_suffix(".damaged"))
            for ending in ("-wal", "-shm"):
                Path(f"{self._path}{ending}").unlink(missing_ok=True)
        else:
            logger.error("cannot use %s (%s); the history is kept in memory until a restart", self._path, error)
            self.failure = self._refusal = error.cause if isinstance(error, HypercellError) else str(error)
            self._path = None
        self._open()


def _is_damage(error: Exception) -> bool:
    """Our SQL is valid, so a plain SQLITE_ERROR, such as "no such column", means that the file is damaged."""
    if isinstance(error, sqlite3.OperationalError):
        return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR
    return isinstance(error, _DAMAGE) or type(error) is sqlite3.DatabaseError
