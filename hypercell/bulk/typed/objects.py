"""Columns of Python objects, in a dict of lists or a pandas frame.

Arrow refuses some as a whole, such as integers past 64 bits or a mixture of types. It cuts others short: nanoseconds,
or a time among dates. Such a column is turned into text instead, and each value is then fitted or refused by itself.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions.scalars import TEXT
from hypercell.bulk.typed.value_text import duration_text


def with_arrays(data: Any) -> Any:
    """Return the data with an Arrow array in place of each column of objects."""
    if isinstance(data, Mapping):
        return {name: _array(each) if isinstance(each, list | tuple) else each for name, each in data.items()}
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        data = data.copy(deep=False)
        for place in [place for place, dtype in enumerate(data.dtypes) if dtype == "object"]:
            column = data.iloc[:, place]
            data.isetitem(place, pandas.arrays.ArrowExtensionArray(_array(column.where(column.notna(), None).tolist())))
    return data


def _array(values: Sequence[Any]) -> Any:
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(values)
        if not pa.types.is_temporal(array.type) or _are_kept_whole([each for each in values if each is not None]):
            return array
    texts = (each if each is None or isinstance(each, str) else json.dumps(each) for each in map(_plain, values))
    return pa.array([*texts], TEXT)


def _are_kept_whole(times: Sequence[Any]) -> bool:
    zones = {(type(each), getattr(each, "tzinfo", None) is None) for each in times}
    return (len(zones) == 1 and (time, False) not in zones) and not any(map(_nanoseconds, times))


def _nanoseconds(value: Any) -> int:
    """Those past the microsecond, which pandas has."""
    return int(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))


def _plain(value: Any) -> Any:
    """Return None, text, or lists and dicts of those."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        return f"0x{value.hex()}"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return duration_text(0, 0, value // timedelta(microseconds=1) * 1000 + _nanoseconds(value))
    if isinstance(value, Mapping):
        keys = (key if isinstance(key, str) else json.dumps(key) for key in map(_plain, value))
        return dict(zip(keys, map(_plain, value.values()), strict=True))
    return [*map(_plain, value)] if isinstance(value, Iterable) else str(value)
