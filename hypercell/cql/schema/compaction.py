"""Checks a table's `compaction` as Cassandra does, so that a schema is valid in both or in neither."""

from __future__ import annotations

import re

from hypercell.cql.errors import ConfigurationError
from hypercell.cql.schema import option_values as values
from hypercell.cql.schema.option_values import ANYTHING, BOOLEAN, MAX_INT, MAX_LONG, NUMBER, Rule, choice, integer
from hypercell.model.limits import MIB
from hypercell.model.typed_schema import TextMap

PACKAGE = "org.apache.cassandra.db.compaction."
LEVELED = "LeveledCompactionStrategy"
_UNIFIED = "UnifiedCompactionStrategy"
_LEVELS = 9


def _size(text: str) -> float:
    """Return the bytes in a size such as 100MiB, or -1."""
    match = re.fullmatch(r"(\d{1,30}(?:\.\d{1,30})?(?:[eE][+-]?\d{1,3})?) *(?:([KMGTPE])(i?))?B", text, re.ASCII)
    return float(match[1]) * (1024 if match[3] else 1000) ** " KMGTPE".index(match[2] or " ") if match else -1


def _is_share(text: str) -> bool:
    number = values.as_number(text.strip().removesuffix("%"))
    return number is not None and 0 <= number <= (100 if "%" in text else 1)


def _is_scaling(text: str) -> bool:
    return all(re.fullmatch(r"N|[LT]0*([2-9]|[1-9]\d{1,8})|[+-]?\d{1,9}", part.strip()) for part in text.split(","))


_LARGE_SIZE = Rule("a size of at least 1MiB", lambda text: MIB <= _size(text) < MAX_LONG)
_COMMON = {
    **dict.fromkeys(["enabled", "log_all", "unchecked_tombstone_compaction"], BOOLEAN),
    "only_purge_repaired_tombstones": ANYTHING,
    "provide_overlapping_tombstones": choice("NONE", "ROW", "CELL"),
    "tombstone_compaction_interval": integer(0, MAX_LONG),
    "tombstone_threshold": Rule("a number of at least 0", lambda text: NUMBER.allows(text) and text.strip()[0] != "-"),
}
_TIERED = _COMMON | {
    **dict.fromkeys(["bucket_low", "bucket_high"], NUMBER),
    **dict.fromkeys(["min_threshold", "max_threshold"], integer(2)),
    "min_sstable_size": integer(0, MAX_LONG),
}
_STRATEGIES = {
    "SizeTieredCompactionStrategy": _TIERED,
    LEVELED: _TIERED
    | {"fanout_size": integer(1), "single_sstable_uplevel": ANYTHING, "sstable_size_in_mb": integer(1)},
    "TimeWindowCompactionStrategy": {
        **_TIERED,
        "compaction_window_size": integer(1),
        "compaction_window_unit": choice("MINUTES", "HOURS", "DAYS", any_case=False),
        "expired_sstable_check_frequency_seconds": integer(0, MAX_LONG),
        "timestamp_resolution": choice("SECONDS", "MILLISECONDS", "MICROSECONDS", "NANOSECONDS", any_case=False),
        "unsafe_aggressive_sstable_expiration": choice("false"),
    },
    _UNIFIED: {
        **_COMMON,
        "base_shard_count": integer(1),
        "expired_sstable_check_frequency_seconds": integer(1, MAX_LONG),
        "flush_size_override": _LARGE_SIZE,
        "max_sstables_to_compact": integer(-MAX_INT - 1),
        "min_sstable_size": Rule("a size such as 100MiB", lambda text: _size(text) >= 0),
        "overlap_inclusion_method": choice("NONE", "SINGLE", "TRANSITIVE"),
        "scaling_parameters": Rule("a list such as 'T4, N, L10'", _is_scaling),
        "sstable_growth": Rule("a number from 0 to 1", _is_share),
        "target_sstable_size": _LARGE_SIZE,
        "unsafe_aggressive_sstable_expiration": BOOLEAN,
    },
}


def read_compaction(entries: dict[str, str]) -> TextMap:
    strategy = values.take_class(entries, "compaction", PACKAGE, _STRATEGIES)
    values.check_entries(strategy, entries, _STRATEGIES[strategy])
    if strategy == _UNIFIED:
        if _size(entries.get("min_sstable_size", "0B")) >= _size(entries.get("target_sstable_size", "1GiB")) / 2**0.5:
            raise ConfigurationError("min_sstable_size must be less than 70% of target_sstable_size")
    else:
        entries = {"min_threshold": "4", "max_threshold": "32"} | entries
        _check_tiers(entries)
    return values.text_map(entries | {"class": PACKAGE + strategy})


def _check_tiers(entries: dict[str, str]) -> None:
    if int(entries["min_threshold"]) > int(entries["max_threshold"]):
        raise ConfigurationError("min_threshold cannot be greater than max_threshold")
    if (values.as_number(entries.get("bucket_high", "1.5")) or 0) <= (
        values.as_number(entries.get("bucket_low", "0.5")) or 0
    ):
        raise ConfigurationError("bucket_high must be greater than bucket_low")
    if (
        int(entries.get("fanout_size", 10)) ** (_LEVELS - 1) * int(entries.get("sstable_size_in_mb", 1)) * MIB
        > MAX_LONG
    ):
        raise ConfigurationError("with this fanout_size and sstable_size_in_mb, the last level would be too large")
