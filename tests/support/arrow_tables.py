"""Seeded Arrow arrays of every type that a cell can hold."""

import struct
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SPARK_LEAVES = [
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.date32()),
    *(pa.string(), pa.large_string(), pa.binary(), pa.decimal128(9, 2), pa.decimal128(38, 18)),
    *(pa.timestamp(unit, zone) for unit in ("s", "ms", "us") for zone in (None, "UTC", "Asia/Kathmandu")),
    *(pa.duration(unit) for unit in ("s", "ms", "us")),
]
PARQUET_LEAVES = [
    *SPARK_LEAVES,
    *(pa.null(), pa.uint8(), pa.uint64(), pa.float16(), pa.date64(), pa.decimal256(70, 3), pa.large_binary()),
    *(pa.binary(3), pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"), pa.duration("ns")),
    *(pa.timestamp("ns"), pa.timestamp("ns", "-03:00"), pa.uuid(), pa.json_(), pa.bool8()),
    pa.dictionary(pa.int16(), pa.string()),
]
LEAVES = [
    *PARQUET_LEAVES,
    *(pa.string_view(), pa.binary_view(), pa.decimal32(5, 1), pa.decimal64(12, -2)),
    *(pa.dictionary(pa.int8(), pa.timestamp("ms")), pa.run_end_encoded(pa.int32(), pa.string())),
]
LISTS = [pa.list_, pa.large_list, lambda kind: pa.list_(kind, 2), pa.list_view, pa.large_list_view]


def random_type(rng, leaves, lists=LISTS, depth=2):
    def inner():
        return random_type(rng, leaves, lists, depth - 1)

    match rng.randrange(5) if depth else None:
        case 0:
            return rng.choice(lists)(inner())
        case 1:
            return pa.struct({name: inner() for name in rng.sample(["a", 'b"', "é"], rng.randint(1, 2))})
        case 2:
            return pa.map_(rng.choice([pa.string(), pa.int32(), pa.binary(), pa.date32(), pa.bool_()]), inner())
    return rng.choice(leaves)


def random_array(rng, kind, count, nulls=0.2, far=True):
    """With `far`, times reach the ends of their types, which a `datetime` cannot."""
    mask = [rng.random() < nulls for _ in range(count)]

    def inner(kind, count, nulls=nulls):
        return random_array(rng, kind, count, nulls, far)

    if isinstance(kind, pa.BaseExtensionType):
        storage = {"arrow.json": ['{"a": 1}', "null"], "arrow.bool8": [0, 1]}.get(kind.extension_name)
        values = [None if null else rng.choice(storage) if storage else rng.randbytes(16) for null in mask]
        return kind.wrap_array(pa.array(values, kind.storage_type))
    if pa.types.is_dictionary(kind):
        coded = inner(kind.value_type, count).dictionary_encode()
        return pa.DictionaryArray.from_arrays(coded.indices.cast(kind.index_type), coded.dictionary)
    if pa.types.is_run_end_encoded(kind):
        return pc.run_end_encode(inner(kind.value_type, count))
    nulls_mask = pa.array(mask, pa.bool_())
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays(
            [inner(each.type, count) for each in kind], fields=list(kind), mask=nulls_mask
        )
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(inner(kind.value_type, 2 * count), type=kind, mask=nulls_mask)
    if not pa.types.is_nested(kind):
        return pa.array([None if null else _value(rng, kind, far) for null in mask], kind)
    sizes = [0 if null else rng.randint(0, 1 if pa.types.is_map(kind) else 3) for null in mask]
    offsets = [sum(sizes[:end]) for end in range(count + 1)]
    if pa.types.is_map(kind):
        keys, items = inner(kind.key_type, sum(sizes), 0), inner(kind.item_type, sum(sizes))
        return pa.MapArray.from_arrays(offsets, keys, items, type=kind, mask=nulls_mask)
    places = (offsets,) if pa.types.is_list(kind) or pa.types.is_large_list(kind) else (offsets[:-1], sizes)
    return type(pa.nulls(0, kind)).from_arrays(*places, inner(kind.value_type, sum(sizes)), type=kind, mask=nulls_mask)


def _value(rng, kind, far):
    def between(low, high):
        return rng.choice([low, high, 0, rng.randint(low, high), rng.randint(max(low, -100), min(high, 100))])

    name = str(kind)
    if pa.types.is_null(kind):
        return None
    if pa.types.is_boolean(kind):
        return rng.random() < 0.5
    if pa.types.is_integer(kind):
        low = 0 if name.startswith("u") else -(2 ** (kind.bit_width - 1))
        return between(low, low + 2**kind.bit_width - 1)
    if pa.types.is_floating(kind):
        (number,) = struct.unpack({16: "e", 32: "f", 64: "d"}[kind.bit_width], rng.randbytes(kind.bit_width // 8))
        return rng.choice([number if number == number else 0.5, float(rng.randint(-2000, 2000)), float("-inf")])
    if pa.types.is_decimal(kind):
        return Decimal(f"{between(1 - 10**kind.precision, 10**kind.precision - 1)}E{-kind.scale}")
    if pa.types.is_date(kind):
        return between(-719162, 2932896) * (1 if pa.types.is_date32(kind) else 86_400_000)
    if pa.types.is_time(kind):
        return between(0, 86400 * PER_SECOND[kind.unit] - 1)
    if pa.types.is_temporal(kind):
        if far and (pa.types.is_duration(kind) or kind.unit == "ns"):
            return between(-(2**63), 2**63 - 1)
        first, last = (-62_135_596_800, 253_402_300_799) if far else (-(10**9), 4 * 10**9)
        return between(first * PER_SECOND[kind.unit], last * PER_SECOND[kind.unit])
    if "binary" in name:
        return rng.randbytes(3 if pa.types.is_fixed_size_binary(kind) else rng.choice([0, 2, 20]))
    return "".join(
        rng.choices(["a", '"', "\\", "\n", "\0", "é", "😀", "NULL", " ", "1", "long enough"], k=rng.randint(0, 3))
    )


def random_table(rng, types, count=12, far=True):
    """It is a slice, so that its arrays have offsets."""
    columns = {f"f:{number}": random_array(rng, kind, count + 3, far=far) for number, kind in enumerate(types)}
    return pa.table({"row": [f"r{number:03}" for number in range(count + 3)], **columns}).slice(2, count)
