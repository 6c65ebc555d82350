"""JSON Lines. Every field is text: a string as its content, and any other value as its JSON.

pyarrow's reader is not used, as it turns strings that look like dates into timestamps, rounds long integers, and
refuses a field whose type changes from one line to the next.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import msgspec
import pyarrow as pa

from hypercell.bulk.load_report import Stop, bad_input
from hypercell.bulk.readers.batches import BadLine, Batch, Input
from hypercell.model.errors import Code, quote

MAX_BATCH_VALUES = 2**20  # limits records * fields, which grows fast if each line has different keys


class _Number(str):
    """A number as it was written."""

    __slots__ = ()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError(f"an object has the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice")
    return members


_DECODER = json.JSONDecoder(
    parse_int=_Number, parse_float=_Number, parse_constant=_Number, object_pairs_hook=_object, strict=False
)
_ENCODER = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(number.encode()))
_FRAME_BY_COLUMNS = re.compile(rb'\{"[^"]*":\{"0":[^{}]*\},"[^"]*":\{"0":')  # what pandas writes by default
_TEXT_TYPES = {str, _Number, type(None)}


def read_json_lines(runs: Iterator[bytes], bad_line: BadLine) -> Input:
    batches = _batches(runs, bad_line)
    first = next(batches, None)
    return Input(first.records.schema, chain([first], batches)) if first else Input(pa.schema([]), batches)


def _batches(runs: Iterator[bytes], bad_line: BadLine) -> Iterator[Batch]:
    number, has_started = 0, False
    for run in runs:
        records, numbers = [], []
        for line in run.splitlines():
            number += 1
            if not (line := line.strip()):
                continue
            if not has_started and (line.startswith(b"[") or line == b"{"):
                cause = "this is one JSON document, and not an object on each line; jq -c '.[]' converts an array"
                raise Stop(Code.HQL_BAD_LOAD_FILE_FORMAT, cause, number)
            if not has_started and _FRAME_BY_COLUMNS.match(line):
                cause = "this is a data frame by columns; have pandas write it with orient='records', lines=True"
                raise Stop(Code.HQL_BAD_LOAD_FILE_FORMAT, cause, number)
            has_started = True
            try:
                record = _record(line)
            except (ValueError, RecursionError) as error:
                bad_line(number, bad_input(f"{quote(line, 40)} is no JSON object: {_cause(error)}"))
                continue
            if record:
                records.append(record)
                numbers.append(number)
        yield from _as_batches(records, numbers)


def _record(line: bytes) -> dict[str, Any]:
    record = _DECODER.decode(line.decode())
    if not isinstance(record, dict):
        raise ValueError("it does not start with {")
    if b"\\ud" in line or b"\\uD" in line:
        json.dumps(record, ensure_ascii=False).encode()  # raises on a lone surrogate
    return record


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at column {error.colno}"
    if isinstance(error, UnicodeEncodeError):
        return "a \\u escape is half of a surrogate pair"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _as_batches(records: list[dict[str, Any]], numbers: list[int]) -> Iterator[Batch]:
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if len(records) > 1 and len(records) * len(names) > MAX_BATCH_VALUES:
        half = len(records) // 2
        yield from _as_batches(records[:half], numbers[:half])
        yield from _as_batches(records[half:], numbers[half:])
    elif records:
        columns = [_column(list(map(dict.get, records, repeat(name)))) for name in names]
        batch = pa.RecordBatch.from_arrays(columns, names)
        yield Batch(batch, numbers.__getitem__, lambda name: bytes(name not in record for record in records))


def _column(values: list[Any]) -> Any:
    if not _TEXT_TYPES.issuperset(map(type, values)):
        values = [value if type(value) in _TEXT_TYPES else _ENCODER.encode(value) for value in values]
    return pa.array(values, pa.large_string())
