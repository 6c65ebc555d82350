"""Checks a table's options, and brings them into the form in which Cassandra shows them."""

from __future__ import annotations

import re
from collections.abc import Callable
from uuid import UUID

from msgspec.structs import replace

from hypercell.cql.errors import ConfigurationError, shown
from hypercell.cql.schema import compaction
from hypercell.cql.schema import option_values as values
from hypercell.cql.schema.option_values import MAX_INT, Rule, choice, get_map, get_text, integer
from hypercell.cql.syntax import ast
from hypercell.cql.values.float_text import double_text
from hypercell.model.replicas import MAX_READ_REPLICAS
from hypercell.model.typed_schema import TableOptions, TextMap

MAX_TTL_SECONDS = 20 * 365 * 86_400
_MIN_FALSE_POSITIVES = 6.71e-5

_COMPRESSION_PACKAGE = "org.apache.cassandra.io.compress."
_CHUNKS = {
    "chunk_length_in_kb": Rule("a power of two", lambda text: values.as_integer(text) in [1 << n for n in range(21)]),
    "min_compress_ratio": Rule(
        "0, or at least 1", lambda text: (ratio := values.as_number(text)) is not None and (ratio == 0 or ratio >= 1)
    ),
}
_COMPRESSORS = {
    "LZ4Compressor": {
        "lz4_compressor_type": choice("fast", "high", any_case=False),
        "lz4_high_compressor_level": integer(1, 17),
    },
    "ZstdCompressor": {"compression_level": integer(-131_072, 22)},
    **{name: {} for name in ("SnappyCompressor", "DeflateCompressor", "NoopCompressor")},
}
_CACHING = {
    "keys": choice("ALL", "NONE"),
    "rows_per_partition": Rule(
        "ALL, NONE or a number", lambda text: choice("ALL", "NONE").allows(text) or integer(0).allows(text)
    ),
}


def _compression(options: ast.Options, name: str) -> TextMap:
    entries = get_map(options, name)
    if not entries or entries.pop("enabled", "true").lower() != "true":
        if entries:
            raise ConfigurationError("compression that is not enabled takes no other options")
        return (("enabled", "false"),)
    compressor = values.take_class(entries, name, _COMPRESSION_PACKAGE, _COMPRESSORS)
    values.check_entries(compressor, entries, _CHUNKS | _COMPRESSORS[compressor])
    if ratio := values.as_number(entries.pop("min_compress_ratio", "0")):
        entries["min_compress_ratio"] = double_text(ratio)
    entries["chunk_length_in_kb"] = str(int(entries.get("chunk_length_in_kb", 16)))
    return values.text_map(entries | {"class": _COMPRESSION_PACKAGE + compressor})


def _caching(options: ast.Options, name: str) -> TextMap:
    entries = dict.fromkeys(_CACHING, "NONE") | get_map(options, name)
    values.check_entries(name, entries, _CACHING)
    if (rows := values.as_integer(entries["rows_per_partition"])) is not None:
        entries["rows_per_partition"] = {0: "NONE", MAX_INT: "ALL"}.get(rows, str(rows))
    return values.text_map({key: text.upper() for key, text in entries.items()})


def _retry_policy(options: ast.Options, name: str) -> str:
    text = get_text(options, name)
    if text.upper() in ("ALWAYS", "NEVER", "NONE"):
        return text.upper().replace("NONE", "NEVER")
    if match := re.fullmatch(r"(?i)(MIN|MAX)\(([\w.]+)\s*,\s*([\w.]+)\)", text):
        by_unit = {threshold[-1]: threshold for threshold in map(_threshold, match.groups()[1:]) if threshold}
        if len(by_unit) == 2:
            return f"{match[1].upper()}({by_unit['p']},{by_unit['s']})"
    elif threshold := _threshold(text):
        return threshold
    raise ConfigurationError(f"{name} must be like ALWAYS, NEVER, 99p, 50ms or MIN(99p,50ms), not {shown(text)}")


def _threshold(text: str) -> str | None:
    match = re.fullmatch(r"(?i)([0-9.]{1,30})(ms|p|percentile)", text)
    if not match or (number := values.as_number(match[1])) is None:
        return None
    if match[2].lower() == "ms":
        return f"{min(int(number), MAX_INT)}ms"
    return f"{number:.4f}".rstrip("0").rstrip(".") + "p" if 0 < number < 100 else None


def _word(*words: str, upper: bool = False) -> Callable[[ast.Options, str], str]:
    def read(options: ast.Options, name: str) -> str:
        text = get_text(options, name).upper() if upper else get_text(options, name)
        if text not in words:
            raise ConfigurationError(f"{name} must be {' or '.join(words)}, not {shown(text)}")
        return text

    return read


_LEAST = {
    **dict.fromkeys(["default_time_to_live", "gc_grace_seconds", "memtable_flush_period_in_ms", "read_replicas"], 0),
    **dict.fromkeys(["cdc_retention_seconds", "min_index_interval", "max_index_interval"], 1),
}
_READERS: dict[str, Callable[[ast.Options, str], object]] = {
    **dict.fromkeys(_LEAST, values.get_integer),
    **dict.fromkeys(["allow_auto_snapshot", "cdc", "incremental_backups"], values.get_boolean),
    **dict.fromkeys(["bloom_filter_fp_chance", "crc_check_chance"], values.get_number),
    **dict.fromkeys(["additional_write_policy", "speculative_retry"], _retry_policy),
    "caching": _caching,
    "comment": get_text,
    "compaction": lambda options, name: compaction.read_compaction(get_map(options, name)),
    "compression": _compression,
    "memtable": _word("default", "skiplist", "trie"),  # the last two are in the cassandra.yaml that Cassandra ships
    "read_repair": _word("BLOCKING", "NONE", upper=True),
}


def new_options(given: ast.Options) -> TableOptions:
    options = _with_changes(TableOptions(), given)
    if "bloom_filter_fp_chance" not in given and dict(options.compaction)["class"].endswith(compaction.LEVELED):
        return replace(options, bloom_filter_fp_chance=0.1)
    return options


def altered_options(options: TableOptions, given: ast.Options) -> TableOptions:
    altered = _with_changes(options, given)
    if "id" in given:
        raise ConfigurationError("a table's id cannot be changed")
    return altered


def chosen_id(given: ast.Options) -> UUID | None:
    if "id" not in given:
        return None
    if not re.fullmatch("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", text := get_text(given, "id")):
        raise ConfigurationError(f"a table's id must be a UUID, not {shown(text)}")
    return UUID(text)


def _with_changes(options: TableOptions, given: ast.Options) -> TableOptions:
    values.refuse_unknown(given, {*_READERS, "auto_repair", "extensions", "id"})  # Cassandra ignores `extensions` too
    if "auto_repair" in given:
        raise ConfigurationError("auto_repair is not supported: there are no replicas to repair")
    options = replace(options, **{name: read(given, name) for name, read in _READERS.items() if name in given})
    for name, least in (_LEAST | {"max_index_interval": max(1, options.min_index_interval)}).items():
        if getattr(options, name) < least:
            raise ConfigurationError(f"{name} must be at least {least}, not {getattr(options, name)}")
    if options.default_time_to_live > MAX_TTL_SECONDS:
        raise ConfigurationError(f"default_time_to_live can be at most {MAX_TTL_SECONDS}, which is 20 years")
    if options.read_replicas > MAX_READ_REPLICAS:
        raise ConfigurationError(f"read_replicas can be at most {MAX_READ_REPLICAS}, not {options.read_replicas}")
    if not _MIN_FALSE_POSITIVES < options.bloom_filter_fp_chance <= 1:
        raise ConfigurationError(f"bloom_filter_fp_chance must be above {_MIN_FALSE_POSITIVES}, and at most 1")
    if not 0 <= options.crc_check_chance <= 1:
        raise ConfigurationError("crc_check_chance must lie between 0 and 1")
    return options
