"""Sizes and times as settings and flags take them: `2GiB`, `512MB`, `10s`, `7d`. What is printed reads back exactly."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fractions import Fraction

SIZE_UNITS = {"B": 1, "kB": 10**3, "KiB": 2**10, "MB": 10**6, "MiB": 2**20}
SIZE_UNITS |= {"GB": 10**9, "GiB": 2**30, "TB": 10**12, "TiB": 2**40}
TIME_UNITS = {"us": Fraction(1, 10**6), "ms": Fraction(1, 1000), "s": Fraction(1)}
TIME_UNITS |= {"m": Fraction(60), "h": Fraction(3600), "d": Fraction(86400)}

_TIME_SPELLINGS = TIME_UNITS | {"µs": TIME_UNITS["us"], "min": TIME_UNITS["m"]}
_WITH_UNIT = re.compile(r"\s*(\d{1,30}(?:_\d{3}){0,9}(?:\.\d{1,30})?|\.\d{1,30})\s*([^\W\d_]{1,20})\s*")


def parse_size(text: str) -> int:
    """Return bytes. The ValueError of a bad text completes a sentence that begins with the name of the setting."""
    if found := _WITH_UNIT.fullmatch(text):
        number, unit = found.groups()
        prefix = unit[0].upper()
        if re.fullmatch(r"[kmgtKMGT]|[KMGT]b", unit):  # programs differ on `G`, and `Gb` may be gigabits
            binary, decimal = f"{prefix}iB", f"{prefix}B".replace("K", "k")
            choices = f"{number}{binary} for powers of 1024, or {number}{decimal} for powers of 1000"
            raise ValueError(f"has an ambiguous unit in '{text}'; write {choices}")
        for name, size in SIZE_UNITS.items():
            if name.lower() == unit.lower():
                return int(Fraction(number.replace("_", "")) * size)
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"must be a whole number of bytes, or {_with_one_of(SIZE_UNITS)}, not '{text}'") from None


def parse_time(text: str, bare_unit: str = "s") -> float:
    """Return seconds. Units are in lower case, since `M` could be minutes or months. Errors are as for a size."""
    if (found := _WITH_UNIT.fullmatch(text)) and found[2] in _TIME_SPELLINGS:
        return float(Fraction(found[1].replace("_", "")) * _TIME_SPELLINGS[found[2]])
    try:
        return float(text) * TIME_UNITS[bare_unit]
    except ValueError:
        bare = {"s": "seconds", "ms": "milliseconds"}[bare_unit]
        raise ValueError(f"must be a number of {bare}, or {_with_one_of(TIME_UNITS)}, not '{text}'") from None


def size_text(size: int) -> str:
    return _in_largest_unit(Fraction(size), SIZE_UNITS) or "0"


def time_text(seconds: float) -> str:
    return _in_largest_unit(Fraction(str(seconds)), TIME_UNITS) or f"{seconds!r}".removesuffix(".0")


def _in_largest_unit(amount: Fraction, units: Mapping[str, int | Fraction]) -> str:
    """Return "" for zero, and if it is no whole number of any unit."""
    fitting = [name for name, unit in units.items() if amount and amount % unit == 0]
    return f"{amount // units[fitting[-1]]}{fitting[-1]}" if fitting else ""


def _with_one_of(units: Mapping[str, object]) -> str:
    *others, last = units
    return f"a number with one unit ({', '.join(others)} or {last})"
