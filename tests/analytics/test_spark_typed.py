"""The data source on typed tables, called as Spark calls it."""

import pickle
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from pyspark.sql import datasource as spark
from pyspark.sql import types
from pyspark.sql.pandas.types import to_arrow_schema

from hypercell import HypercellError
from hypercell.spark.source import HypercellSource
from hypercell.spark.typed_filters import conditions_for
from tests.analytics.test_spark_reader import TESTS
from tests.analytics.typed_values import fill_with_every_type, raw_rows

START = datetime(2024, 1, 1, tzinfo=UTC)
OPERANDS = {
    "k": ["", "a", "ab", "b", "é"],
    "p": [-1, 0, 1, 2],
    "c": [START + timedelta(microseconds=step) for step in (0, 500, 1000, 1500, 2000)],
    "x": [-1.5, -0.0, 0.0, 2.0],
    "t": ["", "A", "a", "ab", "a\U0010ffff", "b"],
}


@pytest.fixture
def source(small_cluster, keyspace):
    return lambda **options: HypercellSource({"dir": str(small_cluster.dir), "namespace": keyspace.path, **options})


def read(reader):
    reader = pickle.loads(pickle.dumps(reader))
    return [batch for partition in reader.partitions() for batch in reader.read(partition)]


def test_every_type_goes_out_in_sparks_types_and_back(keyspace, source):
    fill_with_every_type(keyspace, "source", 10), fill_with_every_type(keyspace, "copy", 0)
    own = source(table="source").schema()
    assert [own[name].dataType.simpleString() for name in ("c_uuid", "c_decimal", "f_tuple", "v_float")] == [
        *("string", "decimal(38,18)", "struct<_1:int,_2:string,_3:double>", "array<float>")
    ]
    with pytest.raises(HypercellError, match="cannot be read as"):
        read(source(table="source").reader(own))
    schema = types.StructType(
        [types.StructField(f.name, types.StringType()) if "decimal" in f.dataType.simpleString() else f for f in own]
    )
    batches = read(source(table="source").reader(schema))
    assert batches[0].schema == to_arrow_schema(schema, timezone="UTC")
    writer = source(table="copy").writer(schema, overwrite=False)
    writer.commit([writer.write(iter(batches))])
    assert raw_rows(keyspace, "copy") == raw_rows(keyspace, "source")


def test_columns_and_decimals(create_typed, source):
    create_typed("(k int PRIMARY KEY, d decimal, v text)").load_arrow({"k": [1], "d": ["1.5"], "v": ["a"]})
    chosen = source(table="t", columns="d, k")
    assert read(chosen.reader(chosen.schema()))[0].to_pylist() == [{"d": Decimal("1.5"), "k": 1}]
    with pytest.raises(ValueError, match="unknown option 'prefix'"):
        source(table="t", prefix="a").schema()


def test_pushing_filters_down_never_loses_a_row(keyspace, create_typed, source):
    table, rng = (
        create_typed("(k text, p int, c timestamp, x double, t text, PRIMARY KEY ((k, p), c))"),
        random.Random(0),
    )
    keyspace.cql("CREATE INDEX ON t (x)")
    keyspace.cql("CREATE CUSTOM INDEX ON t (t) USING 'sai' WITH OPTIONS = {'case_sensitive': 'false'}")
    rows = [{name: rng.choice(choices) for name, choices in OPERANDS.items()} for _ in range(200)]
    table.load_arrow(pa.Table.from_pylist([row for row in rows if row["c"].microsecond % 1000 == 0]), keep_last=True)
    rows, schema, narrowed = table.to_arrow().to_pylist(), source(table="t").schema(), 0
    tests = TESTS | {spark.StringStartsWith: str.startswith, spark.StringEndsWith: str.endswith}

    def random_filter():
        name = rng.choice([*OPERANDS])
        kind = rng.choice([kind for kind in tests if name in "kt" or not kind.__name__.startswith("String")])
        return kind((name,), tuple(rng.sample(OPERANDS[name], 2)) if kind is spark.In else rng.choice(OPERANDS[name]))

    def matching(found, filters):
        return [row for row in found if all(tests[type(f)](row[f.attribute[0]], f.value) for f in filters)]

    for _ in range(80):
        filters = [random_filter() for _ in range(rng.randint(1, 4))]
        conditions = conditions_for(filters, keyspace._connection.run(table._table._definition()), schema)
        where, parameters = " AND ".join(text for text, _ in conditions), [value for _, value in conditions]
        found = table.to_arrow(where=where, parameters=parameters, parallel=1).to_pylist()
        assert sorted(map(str, matching(found, filters))) == sorted(map(str, matching(rows, filters))), filters
        narrowed += len(found) < len(rows)
    assert narrowed > 50
    reader = source(table="t", single_query="true").reader(schema)
    filters = [spark.EqualTo(("k",), "a"), spark.In(("p",), (1, None))]
    assert reader.pushFilters(filters) == filters
    assert sum(map(len, read(reader))) == len(matching(rows, filters)) > 0


def test_in_on_the_partition_key_is_not_pushed_down_together_with_an_indexed_column(keyspace, create_typed, source):
    table = create_typed("(k int, p int, x int, PRIMARY KEY ((k, p)))")
    keyspace.cql("CREATE INDEX ON t (x)")
    table.load_arrow({"k": [1, 2, 3, 1], "p": [0, 0, 0, 1], "x": [7, 8, 7, 7]})
    filters = [spark.In(("k",), (1, 2)), spark.EqualTo(("x",), 7)]
    for more, expected in [([], [(1, 0), (1, 1), (3, 0)]), ([spark.EqualTo(("p",), 0)], [(1, 0), (2, 0)])]:
        reader = source(table="t", single_query="true").reader(source(table="t").schema())
        reader.pushFilters([*filters, *more])
        assert sorted((row["k"], row["p"]) for batch in read(reader) for row in batch.to_pylist()) == expected


def test_keys_that_repeat_between_tasks_fail_the_job(create_typed, source):
    table, schema = create_typed("(k bigint PRIMARY KEY)"), types.StructType([types.StructField("k", types.LongType())])

    def write(*tasks, **options):
        writer = source(table="t", **options).writer(schema, overwrite=False)
        writer.commit([writer.write(iter([pa.record_batch({"k": keys})])) for keys in tasks])

    write([1, 2], [3])
    write([1, 2], [2], keep_last="true")
    for tasks in ([[1, 2], [3, 2]], [range(10_000), range(9_000, 19_000)]):
        with pytest.raises(HypercellError, match="have the same primary key"):
            write(*tasks)
    assert table.count() == 19_000
