import json

import pytest

from hypercell.bulk import source, text
from hypercell.bulk.readers import json_lines
from tests.support import loading
from tests.support.loading import encoded


def load(*lines, options="", name="data"):
    return loading.load("\n".join(lines).encode(), options, name, families=["p"])


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ('"2024-01-31T09:00:00"', "2024-01-31T09:00:00"),
        ('"007"', "007"),
        ('"null"', "null"),
        ('""', ""),
        (r'"\u00e9\ud83d\ude00\n\0"'.replace(r"\0", r"\u0000"), "é😀\n\0"),
        ("123456789012345678901234567890", "123456789012345678901234567890"),
        ("1.50", "1.50"),
        ("1E400", "1E400"),
        ("NaN", "NaN"),
        ("true", "true"),
        (r'[1.50, "\u00e9", {"a": null, "b": []}]', '[1.50,"é",{"a":null,"b":[]}]'),
    ],
)
def test_a_value_is_stored_as_it_was_written(written, stored):
    assert load(f'{{"id": 1, "v": {written}}}') == (encoded([("1", "p:v", stored)]), "", False)


def test_later_lines_may_have_other_keys_and_types(monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 32)
    monkeypatch.setattr(text, "READ_BYTES", 32)
    values = [None, 1, 1.5, "text", [1], {"a": 1}, False]
    records = [{f"k{number}": "x", "v": value, "id": number} for number, value in enumerate(values)]
    stored = [(str(n), "p:v", v) for n, v in enumerate(["1", "1.5", "text", "[1]", '{"a":1}', "false"], 1)]
    expected = sorted(encoded([*stored, *((str(n), f"p:k{n}", "x") for n in range(7))]))
    assert load(*map(json.dumps, records)) == (expected, "", False)


def test_lines_that_each_have_keys_of_their_own_make_small_batches(monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_BATCH_VALUES", 100)
    lines = b"".join(b'{"id": 1, "k%d": 1}\n' % number for number in range(100))
    found = [batch.records for batch in json_lines.read_json_lines(iter([lines]), None).batches]
    assert sum(map(len, found)) == 100
    assert max(records.num_rows * records.num_columns for records in found) <= 100


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": 2, "v": 1,}', "at column 1"),
        ('{"id": 2, "v": "cut', "Unterminated string starting at column 16"),
        ("[2]", "it does not start with {"),
        ('{"id": 2, "v": 1, "v": 2}', "an object has the key 'v' twice"),
        (r'{"id": 2, "v": "\ud83d"}', "half of a surrogate pair"),
        ('{"id": 2, "v": ' + "[" * 100_000, "nested too deeply"),
        ('{"v": 2}', "the row key needs the field 'id', which is null"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_is_named_and_the_others_are_loaded(line, cause):
    loaded = load('{"id": 1, "v": 1}\r', " ", line, '{"id": 3, "v": 3}')
    assert ([cell[0] for cell in loaded.cells], loaded.failed) == ([b"1", b"3"], True)
    assert "line 3: " in loaded.message
    assert cause in loaded.message


@pytest.mark.parametrize("name", ["data", "data.json"])
@pytest.mark.parametrize("document", ['[{"id": 1, "v": 1}]', '[\n  {\n  "id": 1}]', '{\n  "id": 1\n}'])
def test_one_document_is_refused_as_such(document, name):
    assert "this is one JSON document, and not an object on each line" in load(document, name=name).message


def test_a_data_frame_by_columns_is_not_stored_as_one_row():
    loaded = load('{"id":{"0":"a","1":"b"},"v":{"0":1,"1":2}}')
    assert (loaded.cells, "orient='records', lines=True" in loaded.message) == ([], True)


def test_cells_and_timestamps():
    assert load('{"value": 1, "column": "p:a", "row": "r", "timestamp": 5}').cells == [(b"r", b"p:a", b"1", 5)]
    loaded = load('{"at": 1.5, "v": 1, "id": "r"}', options="FORMAT = JSON TIMESTAMP_COLUMN = at TIMESTAMP_UNIT = s")
    assert loaded.cells == [(b"r", b"p:v", b"1", 1_500_000_000)]
