"""The table of the types that are not nested: how each is written as text, and read from it."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute

pc: Any = pa.compute  # its type stubs are incomplete

TEXT = pa.large_string()
MAX_WHOLE_FLOAT = 2**53

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}  # of a second's fraction
_SECONDS_WITH_TEXT = range(-62_167_219_200, 253_402_300_800)  # the years 0000 to 9999
_UUID_GROUPS = (0, 8), (8, 12), (12, 16), (16, 20), (20, 32)
_ZONED_TIME = r"^(?P<whole>[^.Z]*)(?:\.(?P<fraction>\d*?)0*)?(?P<zone>Z|[-+]\d\d:?\d\d|)$"
_DURATION = r"^(?P<sign>-?)PT(?P<whole>\d+)(?:\.(?P<fraction>\d*?)0*)?S$"


class InJson(Enum):
    BARE = auto()
    STRING = auto()
    BASE64 = auto()


class Conversion(NamedTuple):
    matches: Callable[[Any], bool]
    to_text: Callable[[Any], Any]  # gives TEXT, or large_binary for bytes
    from_text: Callable[[Any, Any], Any]  # takes bytes or strings, and the type
    in_json: InJson


def literal(text: str) -> Any:
    """Return a scalar of TEXT. `pa.scalar` would import pandas, which takes half a second."""
    data = text.encode()
    offsets = bytes(8) + len(data).to_bytes(8, "little")
    return pa.Array.from_buffers(TEXT, 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])[0]


def joined(*parts: Any) -> Any:
    """Concatenate arrays of TEXT and strings, element by element. Any null gives a null."""
    return pc.binary_join_element_wise(*(literal(part) if isinstance(part, str) else part for part in (*parts, "")))


def _printed(array: Any) -> Any:
    return array.cast(TEXT)


def _parsed(text: Any, kind: Any) -> Any:
    return text.cast(TEXT).cast(kind)


def _null_from_text(text: Any, kind: Any) -> Any:
    if text.null_count < len(text):
        raise ValueError("it is not null")
    return pa.nulls(len(text))


def _float_text(floats: Any) -> Any:
    """Print whole floats as integers: pandas stores ints with nulls as floats, and Arrow would print 1.7e+12."""
    limit = literal(str(MAX_WHOLE_FLOAT)).cast(pa.float64())
    is_whole = pc.and_(pc.equal(pc.trunc(floats), floats), pc.less_equal(pc.abs(floats), limit))
    integers = _printed(floats.cast(pa.int64(), safe=False))
    return pc.if_else(is_whole, integers, _printed(floats)) if is_whole.false_count else integers


def _check_years(counts: Any, per_second: float) -> None:
    extremes = pc.min_max(counts).as_py().values()
    if any(count is not None and int(count // per_second) not in _SECONDS_WITH_TEXT for count in extremes):
        raise ValueError("it is outside the years 0000 to 9999")


def _date_text(dates: Any) -> Any:
    days = dates.cast(pa.date32())
    _check_years(days.view(pa.int32()), 1 / 86400)
    return _printed(days)


def _with_six_digits(array: Any, in_microseconds: Any) -> Any:
    """Print a second's fraction with six digits, or with nine if it needs them."""
    if array.type.unit == "ns":
        return pc.replace_substring_regex(_printed(array), "000$", "")
    return _printed(array.cast(in_microseconds))


def _timestamp_text(times: Any) -> Any:
    _check_years(times.view(pa.int64()), 10 ** _DIGITS[times.type.unit])
    text = _with_six_digits(times.view(pa.timestamp(times.type.unit)), pa.timestamp("us"))
    return joined(text, "Z") if times.type.tz else text


def _timestamp_from_text(text: Any, kind: Any) -> Any:
    try:
        return _parsed(text, kind)
    except pa.ArrowInvalid:  # Arrow refuses extra digits, even zeros, and a Z for a type with no zone
        parts = _parts(text, _ZONED_TIME)
    zone = parts["zone"] if kind.tz else pc.replace_substring(parts["zone"], "Z", "")
    seconds = joined(parts["whole"], zone).cast(pa.timestamp("s", kind.tz)).view(pa.int64())
    # Use decimals: at the earliest nanosecond timestamp, seconds * 10^9 alone overflows int64.
    whole = joined(_printed(seconds), "0" * _DIGITS[kind.unit]).cast(pa.decimal128(30))
    fraction = joined("0", _fraction(parts, kind.unit)).cast(pa.decimal128(30))
    return pc.add(whole, fraction).cast(pa.int64()).view(kind)


def _time_text(times: Any) -> Any:
    times.validate(full=True)
    return _with_six_digits(times, pa.time64("us"))


def _time_from_text(text: Any, kind: Any) -> Any:
    return _timestamp_from_text(joined("1970-01-01 ", text.cast(TEXT)), pa.timestamp(kind.unit)).cast(kind)


def _duration_text(durations: Any) -> Any:
    """Write ISO 8601, in seconds alone: PT90S, -PT0.25S."""
    digits = _DIGITS[durations.type.unit]
    counts = pc.replace_substring_regex(_printed(durations.view(pa.int64())), "^-?", r"\0" + "0" * digits)
    parts = _parts(counts, rf"^(?P<sign>-?)0*(?P<whole>\d+)(?P<fraction>\d{{{digits}}})$")
    fraction = pc.utf8_rtrim(pc.utf8_rtrim(joined(".", parts["fraction"]), "0"), ".")
    return joined(parts["sign"], "PT", parts["whole"], fraction, "S")


def _duration_from_text(text: Any, kind: Any) -> Any:
    parts = _parts(text, _DURATION)
    return joined(parts["sign"], parts["whole"], _fraction(parts, kind.unit)).cast(pa.int64()).view(kind)


def _parts(text: Any, pattern: str) -> dict[str, Any]:
    found = pc.extract_regex(text.cast(TEXT), pattern)
    if found.null_count > text.null_count:
        raise ValueError("it has another form")
    return {field.name: part for field, part in zip(found.type, found.flatten(), strict=True)}


def _fraction(parts: dict[str, Any], unit: str) -> Any:
    if (pc.max(pc.binary_length(parts["fraction"])).as_py() or 0) > _DIGITS[unit]:
        raise ValueError("it is finer than the unit")
    return pc.utf8_rpad(parts["fraction"], _DIGITS[unit], "0")


def _uuid_text(uuids: Any) -> Any:
    raw = uuids.storage
    data = raw.buffers()[1][16 * raw.offset : 16 * (raw.offset + len(raw))] if len(raw) else b""
    digits = pa.Array.from_buffers(pa.binary(32), len(raw), [None, pa.py_buffer(bytes(data).hex().encode())])
    digits = pc.if_else(raw.is_valid(), digits.cast(pa.large_binary()).cast(TEXT), pa.nulls(len(raw), TEXT))
    return pc.binary_join_element_wise(*(pc.utf8_slice_codeunits(digits, *at) for at in _UUID_GROUPS), literal("-"))


def _uuid_from_text(text: Any, kind: Any) -> Any:
    pattern = "-".join(f"(?P<from{start}>[0-9A-Fa-f]{{{stop - start}}})" for start, stop in _UUID_GROUPS)
    digits = pc.fill_null(joined(*_parts(text, f"^{pattern}$").values()), literal("0" * 32))
    data = bytes.fromhex(bytes(digits.buffers()[2][: 32 * len(text)]).decode()) if len(text) else b""
    raw = pa.Array.from_buffers(pa.binary(16), len(text), [None, pa.py_buffer(data)])
    return kind.wrap_array(pc.if_else(text.is_valid(), raw, pa.nulls(len(text), raw.type)))


def _any_of(*tests: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda kind: any(test(kind) for test in tests)


def _extension(name: str) -> Callable[[Any], bool]:
    return lambda kind: getattr(kind, "extension_name", None) == name


_types = pa.types
CONVERSIONS = (
    Conversion(
        _any_of(_types.is_binary, _types.is_large_binary, _types.is_binary_view, _types.is_fixed_size_binary),
        lambda array: array.cast(pa.large_binary()),
        lambda text, kind: text.cast(kind),
        InJson.BASE64,
    ),
    Conversion(
        _any_of(_types.is_string, _types.is_large_string, _types.is_string_view),
        _printed,
        lambda text, kind: text.cast(kind),
        InJson.STRING,
    ),
    Conversion(_types.is_null, _printed, _null_from_text, InJson.BARE),
    Conversion(_any_of(_types.is_boolean, _types.is_integer, _types.is_decimal), _printed, _parsed, InJson.BARE),
    Conversion(_types.is_float64, _float_text, _parsed, InJson.BARE),
    Conversion(_types.is_float32, _printed, _parsed, InJson.BARE),
    Conversion(_types.is_float16, lambda array: _printed(array.cast(pa.float32())), _parsed, InJson.BARE),
    Conversion(_types.is_date, _date_text, _parsed, InJson.STRING),
    Conversion(_types.is_time, _time_text, _time_from_text, InJson.STRING),
    Conversion(_types.is_timestamp, _timestamp_text, _timestamp_from_text, InJson.STRING),
    Conversion(_types.is_duration, _duration_text, _duration_from_text, InJson.STRING),
    Conversion(_extension("arrow.uuid"), _uuid_text, _uuid_from_text, InJson.STRING),
    Conversion(
        _extension("arrow.json"),
        lambda array: _printed(array.storage),
        lambda text, kind: kind.wrap_array(_parsed(text, kind.storage_type)),
        InJson.STRING,
    ),
    Conversion(
        _extension("arrow.bool8"),
        lambda array: _printed(array.storage.cast(pa.bool_())),
        lambda text, kind: kind.wrap_array(_parsed(text, pa.bool_()).cast(pa.int8())),
        InJson.BARE,
    ),
)


def conversion_of(kind: Any) -> Conversion | None:
    return next((conversion for conversion in CONVERSIONS if conversion.matches(kind)), None)
