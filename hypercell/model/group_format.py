"""Parses an access group's options into the format of its files."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.model.schema import GroupOptions

DEFAULT_BLOCK_BYTES = 64 * KIB
MAX_BLOCK_BYTES = 64 * MIB  # a larger BLOCKSIZE is accepted, but capped at this
DEFAULT_FALSE_POSITIVE_RATE = 0.01
MAX_BLOOM_BITS_PER_ITEM = 64.0
MAX_BLOOM_HASHES = 32
BEST_ZSTD_LEVEL = 9


class BloomMode(Enum):
    NONE = "none"
    ROWS = "rows"
    ROWS_AND_FAMILIES = "rows+cols"


# Each name's codec and options; True marks an option that takes a number.
_EFFORTS = {"--best": False, "-9": False, "--normal": False}
_COMPRESSORS: dict[str, tuple[str | None, dict[str, bool]]] = {
    "none": (None, {}),
    "lz4": ("lz4", {}),
    "snappy": ("lz4", {}),
    "lzo": ("lz4", {}),
    "quicklz": ("lz4", {}),
    "zstd": ("zstd", _EFFORTS),
    "zlib": ("zstd", _EFFORTS),
    "bmz": ("zstd", {"--fp-len": True, "--offset": True}),
}
_BLOOM_OPTIONS = dict.fromkeys(["--false-positive", "--bits-per-item", "--num-hashes", "--max-approx-items"], True)


@dataclass(frozen=True, slots=True)
class GroupFormat:
    block_size: int  # bytes before compression
    codec: str | None  # "lz4" or "zstd"
    level: int | None  # None is the codec's default
    in_memory: bool
    bloom: BloomMode
    bloom_bits_per_item: float
    bloom_hashes: int

    @classmethod
    def of(cls, options: GroupOptions) -> GroupFormat:
        block_size = min(options.blocksize or DEFAULT_BLOCK_BYTES, MAX_BLOCK_BYTES)
        codec, level = _compressor(options.compressor or "")
        return cls(block_size, codec, level, bool(options.in_memory), *_bloom_filter(options.bloom_filter or ""))


def _compressor(spec: str) -> tuple[str | None, int | None]:
    name, words = _split(spec, default="snappy")
    if name not in _COMPRESSORS:
        raise _bad(spec, f"unknown compressor '{name}'; use one of {', '.join(_COMPRESSORS)}")
    codec, known = _COMPRESSORS[name]
    given = _options(spec, words, known)
    return codec, BEST_ZSTD_LEVEL if given.keys() & {"--best", "-9"} else None


def _bloom_filter(spec: str) -> tuple[BloomMode, float, int]:
    name, words = _split(spec, default="rows")
    mode = _bloom_mode(spec, name)
    given = _options(spec, words, _BLOOM_OPTIONS)
    rate = given.get("--false-positive", DEFAULT_FALSE_POSITIVE_RATE)
    if not 0 < rate < 1:
        raise _bad(spec, "--false-positive must lie between 0 and 1")
    bits = given.get("--bits-per-item") or -math.log(rate) / math.log(2) ** 2
    bits = min(max(bits, 1.0), MAX_BLOOM_BITS_PER_ITEM)
    hashes = given.get("--num-hashes") or bits * math.log(2)
    return mode, bits, min(max(round(hashes), 1), MAX_BLOOM_HASHES)


def _bloom_mode(spec: str, name: str) -> BloomMode:
    if name in ("none", "disabled"):
        return BloomMode.NONE
    if name in ("rows", "row"):
        return BloomMode.ROWS
    if re.fullmatch(r"rows[-+_]cols|row[-+_]col", name):
        return BloomMode.ROWS_AND_FAMILIES
    raise _bad(spec, f"unknown Bloom filter mode '{name}'; use rows, rows+cols or none")


def _split(spec: str, default: str) -> tuple[str, list[str]]:
    words = spec.lower().replace("=", " ").split()
    return (words[0], words[1:]) if words and not words[0].startswith("-") else (default, words)


def _options(spec: str, words: list[str], known: Mapping[str, bool]) -> dict[str, float]:
    given = {}
    rest = iter(words)
    for option in rest:
        if option not in known:
            raise _bad(spec, f"unknown option '{option}'")
        try:
            given[option] = float(next(rest, "")) if known[option] else 1
        except ValueError:
            given[option] = math.nan
        if not 0 <= given[option] < math.inf:
            raise _bad(spec, f"{option} needs a number that is not negative")
    return given


def _bad(spec: str, cause: str) -> HypercellError:
    return HypercellError(Code.SCHEMA_PARSE_ERROR, f'in "{spec}": {cause}')
