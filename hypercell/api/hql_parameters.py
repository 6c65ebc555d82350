"""Turns Python values into the parameters of an HQL statement."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

from hypercell.api.kernels.rows import as_bytes
from hypercell.api.values import Parameters, Text, Timestamp, int64, integer, nanoseconds
from hypercell.model.timestamps import EPOCH
from hypercell.model.units import SECOND

_TEXT = str | bytes | bytearray | memoryview


def hql_parameters(given: Parameters) -> list[bytes | int]:
    if isinstance(given, _TEXT) or not isinstance(given, Sequence):
        raise TypeError(f"parameters must be a list or a tuple, not {type(given).__name__}")
    return [_parameter(value, f"parameter {place}") for place, value in enumerate(given, 1)]


def _parameter(value: Text | int | datetime, what: str) -> bytes | int:
    """A time becomes the string that HQL takes for it."""
    if isinstance(value, datetime | Timestamp):
        seconds, rest = divmod(nanoseconds(value, what), SECOND)
        return f"{EPOCH + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}.{rest:09}Z".encode()
    if isinstance(value, _TEXT):
        return as_bytes(value, what)
    return int64(integer(value, what, "str, bytes, an int or a time"), what)
