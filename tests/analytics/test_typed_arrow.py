"""Pages of the protocol's bytes as Arrow data."""

import random
from decimal import Decimal

import pyarrow as pa
import pytest

from hypercell.bulk.typed.arrow_rows import ArrowColumns, to_arrow
from hypercell.cql import values
from hypercell.cql.results import pack_rows
from hypercell.model.data_types import BIGINT, DECIMAL, DOUBLE, DURATION, INT, TIMESTAMP, VARINT, list_of, map_of
from hypercell.model.errors import HypercellError
from tests.analytics.typed_values import from_arrow, from_cql, readable_value
from tests.cql.samples import TYPES, damaged, some_value


def column(type, items, wanted=None):
    page = pack_rows([None if item is None else values.from_python(type, item)] for item in items), len(items)
    columns = ArrowColumns(["c"], [type])
    return columns.table([columns.decode(page)], wanted and {"c": wanted})["c"]


@pytest.mark.parametrize("seed", range(3))
def test_every_type_keeps_its_values(seed):
    rng, types = random.Random(seed), [*TYPES.values()]
    rows = [[None if rng.random() < 0.2 else readable_value(rng, type) for type in types] for _ in range(40)]
    parts = rows[:1], [], rows[1:10], rows[10:]
    table = to_arrow([*TYPES], types, [(pack_rows(part), len(part)) for part in parts])
    table.validate(full=True)
    for place, (name, type) in enumerate(TYPES.items()):
        assert [from_arrow(type, each) for each in table[name]] == [from_cql(type, row[place]) for row in rows], name


def test_the_empty_value_is_null_except_as_text_or_a_blob():
    table = to_arrow([*TYPES], [*TYPES.values()], [(pack_rows([[b""] * len(TYPES)]), 1)])
    table.validate(full=True)
    [row] = table.to_pylist()
    assert {name: v for name, v in row.items() if v is not None} == {"c_ascii": "", "c_blob": b"", "c_text": ""}
    with pytest.raises(HypercellError, match="empty value as a key"):
        to_arrow(["m"], [kind := map_of(INT, INT)], [(pack_rows([[values.join(kind, [b"", bytes(4)])]]), 1)])


def test_damaged_rows_are_refused_or_give_whole_arrays():
    rng, refused = random.Random(0), 0
    for type in [*TYPES.values()] * 30:
        try:
            ArrowColumns(["c"], [type]).decode((damaged(rng, pack_rows([[some_value(rng, type)]])), 1)).validate()
        except HypercellError:
            refused += 1
    assert refused > 500


@pytest.mark.parametrize(
    ("type", "numbers", "expected"),
    [
        (DECIMAL, ["1.5", "-0.125", "1E+3"], pa.decimal128(38, 3)),
        (DECIMAL, ["1E+36", "0.001"], pa.decimal256(76, 3)),
        (DECIMAL, ["1E+76", "1E-2000000000"], pa.string()),
        (VARINT, ["-" + "9" * 38], pa.decimal128(38, 0)),
        (VARINT, ["1" + "0" * 38], pa.decimal256(76, 0)),
    ],
)
def test_decimals_get_a_type_that_holds_them_all(type, numbers, expected):
    numbers = [*map(Decimal if type is DECIMAL else int, numbers)]
    found = column(type, numbers)
    assert (found.type, [*map(Decimal, found.to_pylist())]) == (expected, numbers)


def test_another_type_is_given_only_if_it_is_exact():
    assert column(list_of(BIGINT), [[1, 2], None], pa.large_list(pa.uint8())).to_pylist() == [[1, 2], None]
    assert column(DURATION, [(0, 0, -2000), None], pa.duration("us")).cast(pa.int64()).to_pylist() == [-2, None]
    assert column(DURATION, [(0, 0, 0), (-1, -2, -5 * 10**8)], pa.string()).to_pylist() == ["PT0S", "-P1M2DT0.5S"]
    assert column(VARINT, [2**64 - 1], pa.uint64()).to_pylist() == [2**64 - 1]
    for type, item, wanted in [
        (BIGINT, 256, pa.uint8()),
        (DOUBLE, 0.1, pa.float32()),
        (TIMESTAMP, 1, pa.date32()),
        (TIMESTAMP, 2**62, pa.timestamp("ns", "UTC")),
        (DURATION, (0, 1, 0), pa.duration("s")),
        (DECIMAL, Decimal("1.25"), pa.decimal128(5, 1)),
        (DECIMAL, Decimal(2**128), pa.decimal128(38, 0)),
        (DECIMAL, Decimal("1.5"), pa.int64()),
        (VARINT, 2**64, pa.uint64()),
        (list_of(INT), [1], pa.int32()),
    ]:
        with pytest.raises(HypercellError, match="the column 'c' cannot be read as"):
            column(type, [item], wanted)
