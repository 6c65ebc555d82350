"""Every setting, with its default. The key of `range_split_size` is `range.split_size`."""

from __future__ import annotations

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB, MIB

T = TypeVar("T")


def _setting(default: T, meaning: str, least: float = 0) -> T:
    assert type(default) in (int, float, str), "`_convert` reads no other type"
    return field(default=default, metadata={"meaning": meaning, "least": least})


@dataclass(frozen=True)
class Settings:
    memory_budget: int = _setting(1024 * MIB, "Bytes of cell caches and block cache per range server.", MIB)
    memory_in_flight: int = _setting(64 * MIB, "Bytes of large requests, and of replies, that a process holds.", KIB)
    cellcache_flush_size: int = _setting(64 * MIB, "Bytes in a range's cell cache that start a flush.", 1)
    range_split_size: int = _setting(512 * MIB, "Bytes of cells at which a range splits.", KIB)
    log_segment_size: int = _setting(64 * MIB, "Bytes after which the commit log starts a new segment.", 1)
    log_max_size: int = _setting(512 * MIB, "Bytes of commit log that a recovery may have to replay.", KIB)
    compaction_min_files: int = _setting(4, "Adjacent files of about one size that start a merge.", 2)
    scan_page_size: int = _setting(512 * KIB, "Bytes of cells in one page of a scan.", 1)
    snapshot_auto_ttl: float = _setting(86400.0, "Seconds for which TRUNCATE, or CQL's DROP, can be undone.", 0)
    session_timeout: float = _setting(10.0, "Seconds of silence after which a process counts as dead.", 0.5)
    request_timeout: float = _setting(600.0, "Seconds for which a client retries a request.", 0.1)
    poll_time: float = _setting(0.001, "Seconds for which a busy service may poll before it sleeps; 0 saves CPU.", 0)
    hyperspace_reserve_size: int = _setting(4 * MIB, "Bytes of disk that hyperspace keeps for when it is full.", 0)
    dfs_cache_size: int = _setting(1024 * MIB, "Bytes of local disk that a DFS broker uses to cache S3.", 0)
    dfs_cache_dir: str = _setting("", "The directory for that cache; empty means the system's temporary one.")
    cql_prepared_size: int = _setting(64 * MIB, "Bytes of prepared statements that a CQL gateway keeps.", 64 * KIB)
    cql_retire_timeout: float = _setting(86400.0, "Seconds for which a replaced CQL gateway serves on.", 0)
    thrift_retire_timeout: float = _setting(86400.0, "Seconds for which a replaced Thrift broker serves on.", 0)
    thrift_files_dir: str = _setting("", "The one directory whose files HQL may use over Thrift; empty allows none.")

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Settings:
        """Build settings from dotted keys. A value is text, or already has the setting's type."""
        known = {key_of(setting.name): setting for setting in fields(cls)}
        chosen: dict[str, Any] = {}
        for key, value in values.items():
            if key not in known:
                nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
                raise HypercellError(Code.BAD_CONFIGURATION, f"unknown setting '{key}'; did you mean '{nearest}'?")
            setting = known[key]
            chosen[setting.name] = _convert(key, value, type(setting.default), setting.metadata["least"])
        return cls(**chosen)


def key_of(attribute: str) -> str:
    return attribute.replace("_", ".", 1)


def _convert(key: str, value: object, kind: type, least: float) -> object:
    if kind is str:
        return str(value)
    try:
        number = kind(str(value))
    except ValueError:
        number = math.nan
    if not least <= number < 2**63:
        wanted = "a whole number" if kind is int else "a number"
        raise HypercellError(Code.BAD_CONFIGURATION, f"'{key}' must be {wanted} of at least {least}, not '{value}'")
    return number
