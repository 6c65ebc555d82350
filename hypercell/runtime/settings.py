"""Every setting, with its default. The key of `range_split_size` is `range.split_size`."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypeVar

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.runtime.quantities import parse_size, parse_time, size_text, time_text

T = TypeVar("T")


class Kind(NamedTuple):
    parse: Callable[[str], Any]  # raises ValueError, with the end of a sentence
    text: Callable[[Any], str]


class Definition(NamedTuple):
    kind: Kind
    default: Any
    least: float | None
    roles: tuple[str, ...]  # of the processes that use it
    meaning: str


def _parse_count(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"must be a whole number, not '{text}'") from None


_SIZE = Kind(parse_size, size_text)  # in bytes
_TIME = Kind(parse_time, time_text)  # in seconds
_COUNT = Kind(_parse_count, str)
_TEXT = Kind(str, str)  # never a secret: SHOW SETTINGS prints it, and `ps` shows `--set`

_HYPERSPACE, _DFS, _MASTER, _SERVER = ("hyperspace",), ("dfsbroker",), ("master",), ("rangeserver",)
_THRIFT, _CQL = ("thriftbroker",), ("cqlbroker",)
_CLIENTS = _MASTER + _SERVER + _THRIFT + _CQL
_ALL = (*_HYPERSPACE, *_DFS, *_CLIENTS, "monitor")


def _setting(kind: Kind, default: T, least: float | None, roles: tuple[str, ...], meaning: str) -> T:
    return field(default=default, metadata={"definition": Definition(kind, default, least, roles, meaning)})


@dataclass(frozen=True)
class Settings:
    memory_budget: int = _setting(_SIZE, 1024 * MIB, MIB, _SERVER, "Cell caches and block cache per range server.")
    memory_in_flight: int = _setting(_SIZE, 64 * MIB, KIB, _ALL, "Large requests, and replies, that a process holds.")
    cellcache_flush_size: int = _setting(_SIZE, 64 * MIB, 1, _SERVER, "A range's cell cache is flushed at this size.")
    range_split_size: int = _setting(_SIZE, 512 * MIB, KIB, _SERVER, "The size of cells at which a range splits.")
    range_merge_delay: float = _setting(
        _TIME, 1200.0, 0.1, _MASTER, "How long small neighbouring ranges must be idle before they merge."
    )
    log_segment_size: int = _setting(_SIZE, 64 * MIB, 1, _SERVER, "The commit log starts a new segment at this size.")
    log_max_size: int = _setting(_SIZE, 512 * MIB, KIB, _SERVER, "Commit log that a recovery may have to replay.")
    compaction_min_files: int = _setting(_COUNT, 4, 2, _SERVER, "Adjacent files of about one size that start a merge.")
    scan_page_size: int = _setting(_SIZE, 512 * KIB, 1, _SERVER, "The size of the cells in one page of a scan.")
    purge_delay: float = _setting(
        _TIME, 14 * 86400.0, 1, (*_SERVER, *_DFS, "monitor"), "The longest that deleted data stays in logs and files."
    )
    snapshot_auto_ttl: float = _setting(_TIME, 86400.0, 0, _MASTER, "How long TRUNCATE, or CQL's DROP, can be undone.")
    session_timeout: float = _setting(
        _TIME, 10.0, 0.5, (*_CLIENTS, "monitor"), "The silence after which a process counts as dead."
    )
    request_timeout: float = _setting(_TIME, 600.0, 0.1, _CLIENTS, "How long a client retries a request.")
    poll_time: float = _setting(
        _TIME, 0.001, 0, _ALL, "How long a service polls between reads before it sleeps; 0 saves CPU."
    )
    hyperspace_reserve_size: int = _setting(
        _SIZE, 4 * MIB, 0, _HYPERSPACE, "Disk that hyperspace keeps for when it is full."
    )
    dfs_cache_size: int = _setting(_SIZE, 1024 * MIB, 0, _DFS, "Local disk that a DFS broker uses to cache S3.")
    dfs_cache_dir: str = _setting(
        _TEXT, "", None, _DFS, "The directory for that cache; empty means the system's temporary one."
    )
    cql_prepared_size: int = _setting(_SIZE, 64 * MIB, 64 * KIB, _CQL, "Prepared statements that a CQL gateway keeps.")
    cql_retire_timeout: float = _setting(_TIME, 86400.0, 0, _CQL, "How long a replaced CQL gateway serves on.")
    thrift_retire_timeout: float = _setting(_TIME, 86400.0, 0, _THRIFT, "How long a replaced Thrift broker serves on.")
    thrift_files_dir: str = _setting(
        _TEXT, "", None, _THRIFT, "The one directory whose files HQL may use over Thrift; empty allows none."
    )

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Settings:
        """Build settings from dotted keys. A value is text, or already has the setting's type."""
        chosen: dict[str, Any] = {}
        for key, value in values.items():
            if key not in DEFINITIONS:
                nearest = difflib.get_close_matches(key, DEFINITIONS, n=1, cutoff=0)[0]
                raise HypercellError(Code.BAD_CONFIGURATION, f"unknown setting '{key}'; did you mean '{nearest}'?")
            try:
                chosen[key.replace(".", "_")] = _convert(DEFINITIONS[key], str(value))
            except ValueError as error:
                raise HypercellError(Code.BAD_CONFIGURATION, f"'{key}' {error}") from None
        return cls(**chosen)

    def used_by(self, role: str) -> dict[str, Any]:
        """Return the values that have an effect in a process of this role, by key."""
        return {key: getattr(self, key.replace(".", "_")) for key, each in DEFINITIONS.items() if role in each.roles}


DEFINITIONS: dict[str, Definition] = {
    each.name.replace("_", ".", 1): each.metadata["definition"] for each in fields(Settings)
}


def _convert(definition: Definition, text: str) -> object:
    value, least = definition.kind.parse(text), definition.least
    if least is not None and not least <= value:
        raise ValueError(f"must be a number of at least {definition.kind.text(least)}, not '{text}'")
    if least is not None and value >= 2**63:
        raise ValueError(f"is too large: '{text}'")
    return value
