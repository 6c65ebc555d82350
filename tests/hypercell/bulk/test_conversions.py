import json
import random
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from hypercell.bulk.conversions import UnsupportedType, check_field, from_bytes, to_bytes
from hypercell.bulk.conversions.nested import as_entry_lists, elements, is_container
from hypercell.model.errors import HypercellError
from tests.support.arrow_tables import LEAVES, LISTS, PARQUET_LEAVES, random_array, random_table, random_type
from tests.support.loading import arrow, load, load_frame, parquet


def plain(array):
    """Return a form in which equal values compare equal, whichever dictionary or runs they have."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return plain(array.dictionary_decode())
    if pa.types.is_struct(kind):
        valid = array.is_valid().to_pylist()  # what lies under a null does not count
        return [
            [plain(child[at : at + 1]) for child in array.flatten()] if valid[at] else None for at in range(len(array))
        ]
    if pa.types.is_map(kind):
        return plain(as_entry_lists(array))
    if is_container(kind):
        return pa.compute.list_value_length(array).to_pylist(), plain(elements(array))
    return array.to_pylist() if pa.types.is_run_end_encoded(kind) else array


def assert_comes_back(array):
    check_field(pa.field("f", array.type))
    back = from_bytes(to_bytes(array).cast(pa.binary()), array.type)
    back.validate(full=True)
    assert (back.type, plain(back)) == (array.type, plain(array))


@pytest.mark.parametrize("kind", LEAVES, ids=str)
def test_every_type_comes_back_equal(kind):
    array = random_array(random.Random(1), kind, 60)
    for part in (array, array[7:], array[:0]):
        assert_comes_back(part)


@pytest.mark.parametrize("seed", range(4))
def test_nested_types_are_json_and_come_back_equal(seed):
    rng = random.Random(seed)
    for _ in range(60):
        array = random_array(rng, random_type(rng, LEAVES), 12)[2:]
        assert_comes_back(array)
        if is_container(array.type):
            for text in to_bytes(array).drop_null().to_pylist():
                assert isinstance(json.loads(text, parse_constant=pytest.fail), list | dict)


@pytest.mark.parametrize("seed", range(4))
def test_any_table_gives_the_same_cells_as_a_frame_as_parquet_and_as_arrow(seed):
    rng = random.Random(seed)
    for _ in range(5):
        table = random_table(rng, [random_type(rng, PARQUET_LEAVES, LISTS[:2]) for _ in range(12)])
        cells = load_frame(table)
        assert len(cells) == sum(len(column) - column.null_count for column in table.columns[1:])
        assert load(parquet(table)) == load(arrow(table)) == (cells, "", False)


def test_the_text_of_a_time_depends_on_neither_unit_nor_zone():
    moment = datetime(2024, 1, 31, 9, tzinfo=UTC)
    for unit in ("s", "ms", "us", "ns"):
        for zone in ("UTC", "Asia/Tokyo"):
            assert to_bytes(pa.array([moment], pa.timestamp(unit, zone))).to_pylist() == [
                b"2024-01-31 09:00:00.000000Z"
            ]
        assert (
            from_bytes(pa.array([b"2024-01-31 10:00:00.000000000+0100"]), pa.timestamp(unit, "UTC"))[0].as_py()
            == moment
        )


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (b"PT0.5S", pa.duration("s")),
        (b"90000000", pa.duration("us")),
        (b"PT9223372036854775807S", pa.duration("ms")),
        (b"01:02:03.5", pa.time32("s")),
        (b"2024-01-31 09:00:00.000001", pa.timestamp("ms")),
        (b"2024-01-31 09:00:00", pa.timestamp("ms", "UTC")),
        (b"9999-12-31 00:00:00.000000", pa.timestamp("ns")),
        (b"not-a-uuid", pa.uuid()),
        (b'"ab"', pa.list_(pa.string())),
        (b"[1,2,3]", pa.list_(pa.int8(), 2)),
        (b"[[1]]", pa.list_(pa.int8())),
        (b"[1],[2]", pa.list_(pa.int8())),
        (b"x", pa.null()),
    ],
)
def test_a_type_that_cannot_hold_a_value_refuses_it(text, kind):
    with pytest.raises(ValueError):  # noqa: PT011
        from_bytes(pa.array([text]), kind)


@pytest.mark.parametrize(
    "kind",
    [
        pa.month_day_nano_interval(),
        pa.dense_union([pa.field("a", pa.int8())]),
        pa.fixed_shape_tensor(pa.int8(), [2]),
        pa.opaque(pa.binary(), "geometry", "postgis"),
    ],
    ids=str,
)
def test_other_types_are_refused_by_name_wherever_they_are(kind):
    for outer in (kind, pa.list_(kind), pa.struct({"a": kind}), pa.map_(pa.string(), kind)):
        with pytest.raises(UnsupportedType) as raised:
            check_field(pa.field("x", outer))
        assert raised.value.cause.startswith(f"the field 'x' has the type {kind},")


def test_a_value_that_has_no_text_is_named_by_its_record():
    data = {"row": [*"abc"], "f": pa.array([0, 1, 2**62], pa.timestamp("us"))}
    with pytest.raises(HypercellError, match=r"record 3: the field 'f' cannot be stored: .* only the first 2 records"):
        load_frame(data)
