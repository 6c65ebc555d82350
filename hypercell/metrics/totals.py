"""Arithmetic on records whose fields are all whole numbers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple

Numbers = TypeVar("Numbers", bound=Struct)


def total(kind: type[Numbers], parts: Iterable[Numbers]) -> Numbers:
    return kind(*map(sum, zip(*map(astuple, parts), strict=True)))


def difference(now: Numbers, before: Numbers) -> Numbers:
    return type(now)(*(max(new - old, 0) for new, old in zip(astuple(now), astuple(before), strict=True)))


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
