"""The data source, called as Spark calls it."""

import operator
import pickle
import random

import pyarrow as pa
import pytest
from pyspark.sql import datasource as spark
from pyspark.sql import types
from pyspark.sql.pandas.types import to_arrow_schema

from hypercell import HypercellError
from hypercell.bulk.arrow_scan import ArrowScan, Form
from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell.spark import writer
from hypercell.spark.filters import Pushdown
from hypercell.spark.source import HypercellSource

ROWS = [b"a", b"a\xff", b"h", b"ha", b"i", b"p", b"\xff", b"\xff\xfe"]
OPERANDS = {
    "row": [*ROWS, b"", b"h\0", b"b", b"\xff\xff", b"\xff\xff\xff"],
    "column": [b"f", b"f:", b"f:a", b"f:ab", b"ff:a", b"i:a", b"n:a", b"", b"x:a"],
    "timestamp": [-(2**63), -1, 0, 1, 2, 2**63 - 1],
    **{name: [b"", b"1", b"12", b"2"] for name in ("value", "f:a", "i:a")},
}
TESTS = {
    spark.EqualTo: operator.eq,
    spark.EqualNullSafe: operator.eq,
    spark.GreaterThan: operator.gt,
    spark.GreaterThanOrEqual: operator.ge,
    spark.LessThan: operator.lt,
    spark.LessThanOrEqual: operator.le,
    spark.In: lambda value, among: value in among,
    spark.StringStartsWith: bytes.startswith,
    spark.StringEndsWith: bytes.endswith,
}


def random_filter(rng, names):
    name = rng.choice(names)
    kinds = [kind for kind in TESTS if name != "timestamp" or not kind.__name__.startswith("String")]
    kind = rng.choice([*kinds, spark.EqualTo, spark.In, spark.IsNotNull])
    if kind is spark.IsNotNull:
        return kind((name,))
    test = kind((name,), tuple(rng.sample(OPERANDS[name], 3)) if kind is spark.In else rng.choice(OPERANDS[name]))
    return spark.Not(test) if rng.random() < 0.05 else test


def meets(record, test):
    inner = getattr(test, "child", test)
    if (value := record[inner.attribute[0]]) is None or isinstance(inner, spark.IsNotNull):
        return value is not None
    return TESTS[type(inner)](value, inner.value) == (inner is test)


@pytest.mark.parametrize("wide", [False, True], ids=["long", "wide"])
def test_pushing_filters_down_never_changes_the_answer(create, wide):
    table, rng = create(families="f, ff, i, n COUNTER, INDEX i"), random.Random(3)
    with table.batch() as batch:
        for _ in range(150):
            column = rng.choice(["f", "f:a", "f:ab", "ff:a", "i:a", "i:a", "n:a"])
            batch.put(rng.choice(ROWS), {column: rng.choice(["1", "12", "2"])}, timestamp=rng.randint(-1, 2))
    names = ["row", "f:a", "i:a"] if wide else ["row", "column", "value", "timestamp"]
    fields = pa.schema([(name, pa.int64() if name == "timestamp" else pa.binary()) for name in names])
    native, narrowed = table._table._table, set()

    def records(spec):
        scan = ArrowScan(native, spec, Form(wide), parallel=1)
        return [record for batch in table._connection.iterate(scan.batches(fields)) for record in batch.to_pylist()]

    bases = [{}, {"versions": 1}, {"row_intervals": (RowInterval(b"a", False, b"p", True),)}, {"end_time": 2}]
    for base in bases:
        spec = ScanSpec(**{"row_intervals": (RowInterval(),), **base})
        everything = records(spec)
        for _ in range(60):
            filters = [random_filter(rng, names) for _ in range(rng.randint(1, 3))]
            pushdown = Pushdown(spec, fields, native.schema, wide)
            left = [test for test in filters if not pushdown.enforce(test)]
            scanned = records(pushdown.spec())
            found = [record for record in scanned if all(meets(record, test) for test in left)]
            expected = [record for record in everything if all(meets(record, test) for test in filters)]
            assert sorted(found, key=repr) == sorted(expected, key=repr), (base, filters)
            if len(filters) == 1 and 0 < len(scanned) < len(everything):
                narrowed.add(filters[0].attribute[0])
    assert narrowed == ({"row", "i:a"} if wide else {"row", "column", "timestamp"})


@pytest.fixture
def source(small_cluster, db, table):
    return lambda **options: HypercellSource(
        {"dir": str(small_cluster.dir), "namespace": db.path, "path": "t", **options}
    )


def struct(**fields):
    return types.StructType([types.StructField(name.replace("_", ":"), kind) for name, kind in fields.items()])


def read_all(source, schema=None, filters=()):
    schema = schema or source.schema()
    reader = source.reader(schema)
    reader.pushFilters(list(filters))
    reader = pickle.loads(pickle.dumps(reader))
    parts = [list(reader.read(partition)) for partition in reader.partitions()]
    assert all(batch.schema == to_arrow_schema(schema, timezone="UTC") for part in parts for batch in part)
    return [[tuple(record.values()) for batch in part for record in batch.to_pylist()] for part in parts]


def test_options_and_the_schema_choose_what_is_read(table, source):
    table.put("a", {"f:x": "1", "g": "2"}, timestamp=1001)
    table.put("z", {"f:x": "3", "n:hits": "4"}, timestamp=2002)
    text = types.StringType()
    assert read_all(source(columns="g, n")) == [[(b"a", b"g", b"2", 1001)], [], [(b"z", b"n:hits", b"4", 2002)]]
    assert read_all(source(prefix="z", wide="true", text="true")) == [[("z", "3", 4)]]
    assert read_all(source(start="i"), struct(f_x=types.DoubleType())) == [[], [(3.0,)]]
    assert read_all(source(until="2000", stop="b"), struct(column=text)) == [[("f:x",), ("g",)]]
    pushed = [spark.EqualTo(("column",), "f:x"), spark.EqualTo(("value",), "3")]
    assert read_all(source(single_query="true"), struct(column=text, value=text), pushed) == [[], [], [("f:x", "3")]]
    assert read_all(source(single_query="true"), None, [spark.LessThan(("row",), b"")]) == []


@pytest.mark.parametrize(
    ("options", "schema", "message"),
    [
        ({"prefx": "a"}, None, "unknown option 'prefx'; did you mean 'prefix'"),
        ({"wide": "yes"}, None, "expected true or false"),
        ({"path": ""}, None, "name a table"),
        ({"path": "absent"}, None, "there is no table"),
        ({}, struct(x_q=types.StringType()), "unknown column family 'x'"),
        ({}, struct(f_q=types.ArrayType(types.VariantType())), "'f:q' has the type variant"),
        ({}, struct(f_q=types.LongType(), timestamp=types.LongType()), "the wide form has no field 'timestamp'"),
    ],
)
def test_a_bad_read_fails_while_it_is_planned(source, options, schema, message):
    with pytest.raises((ValueError, TypeError, HypercellError), match=message):
        read_all(source(**options), schema)


def test_writes(table, source, monkeypatch):
    schema, batch = struct(row=types.StringType(), n_a=types.LongType()), pa.record_batch({"row": ["r"], "n:a": [5]})
    setting, adding = source().writer(schema, False), source(increment="true").writer(schema, False)
    for _ in range(2):
        setting.write(iter([batch]))
        message = pickle.loads(pickle.dumps(adding.write(iter([batch]))))
    assert table.get("r") == {"n:a": b"5"}
    adding.commit([message])
    assert table.get("r") == {"n:a": b"10"}
    monkeypatch.setattr(writer, "MAX_HELD_BYTES", 10)
    with pytest.raises(HypercellError, match="sum them by counter first"):
        adding.write(iter([batch]))
    with pytest.raises(ValueError, match="append"):
        source().writer(schema, True)
    with pytest.raises(HypercellError, match="unknown column family 'x'"):
        source().writer(struct(row=types.StringType(), x=types.LongType()), False)
