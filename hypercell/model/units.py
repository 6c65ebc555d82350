"""Formats numbers for people. None, which means that there is no value yet, is shown as a dash."""

from __future__ import annotations

SECOND = 1_000_000_000  # times are nanoseconds

ABSENT = "-"


def size(count: float | None) -> str:
    return _scaled(count, 1024, (" B", " KiB", " MiB", " GiB", " TiB", " PiB"))


def amount(number: float | None) -> str:
    return _scaled(number, 1000, ("", " k", " M", " G", " T"))


def duration(seconds: float | None) -> str:
    return _scaled(None if seconds is None else seconds * 1e6, 1000, (" µs", " ms", " s"))


def exact(count: int | None) -> str:
    return ABSENT if count is None else f"{count:,}"


def percent(share: float | None) -> str:
    return ABSENT if share is None else f"{100 * share:.1f}%"


def factor(ratio: float | None) -> str:
    return ABSENT if ratio is None else f"{ratio:.{2 if ratio < 0.1 else 1}f}x"


def age(seconds: float | None) -> str:
    if seconds is None:
        return ABSENT
    for unit, name in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * unit:
            return f"{seconds // unit:.0f} {name}"
    return f"{seconds:.0f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _scaled(number: float | None, step: int, units: tuple[str, ...]) -> str:
    """Scale to a unit, and round to three significant digits without trailing zeros."""
    if number is None:
        return ABSENT
    power = 0
    while number >= 999.5 and power < len(units) - 1:
        number, power = number / step, power + 1
    return f"{round(number, 2 if number < 10 else 1 if number < 100 else 0):g}{units[power]}"
