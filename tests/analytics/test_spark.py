"""Jobs on real executors. Each takes seconds, so test_spark_reader.py has the cases that need no JVM."""

import os
import random
import re
import time
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark import TaskContext
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_schema

import hypercell
from hypercell.spark import read, register
from tests.support import analytics, flights
from tests.support.arrow_tables import SPARK_LEAVES, random_table, random_type
from tests.support.cluster import hypercell as command
from tests.support.tools import TOOLS, find_program

MANUAL = Path(__file__).parents[2] / "docs" / "analytics.md"

pytestmark = [
    pytest.mark.long,
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support"),
]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    find_program("java")
    with analytics.spark_session(tmp_path_factory.mktemp("spark")) as session:
        register(session)
        yield session


@pytest.fixture
def place(small_cluster, db):
    return {"hyperspace": small_cluster.hyperspace, "namespace": db.path}


def split_count(place):
    return len(command("splits", *(f"--{name}={value}" for name, value in place.items()), "t").stdout.split())


def test_spark_and_duckdb_give_the_delays_of_the_source_file(spark, create, place, tmp_path):
    if not (TOOLS / "flights.tsv").exists():
        pytest.skip("flights.tsv is not there; run examples/fetch_flights.py")
    sample = tmp_path / "flights.tsv"
    sample.write_bytes(b"".join((TOOLS / "flights.tsv").read_bytes().splitlines(keepends=True)[::100]))
    table = create("flights", "plan, actual", "SPLIT AT ('E')")
    table.load_arrow(analytics.read_flights(sample), key="#flight")
    expected = analytics.mean_delays(sample)
    assert sorted(expected) == ["EWR", "JFK", "LGA"]
    assert analytics.duckdb_delays(table) == pytest.approx(expected, rel=1e-12)
    assert analytics.spark_delays(spark, "flights", **place) == pytest.approx(expected, rel=1e-12)


def test_cql_duckdb_and_spark_give_the_delays_of_a_typed_table(spark, small_cluster, keyspace, tmp_path):
    if not (TOOLS / "flights.tsv").exists():
        pytest.skip("flights.tsv is not there; run examples/fetch_flights.py")
    sample = tmp_path / "flights.tsv"
    sample.write_bytes(b"".join((TOOLS / "flights.tsv").read_bytes().splitlines(keepends=True)[::100]))
    table = keyspace.create_table("flights", data := flights.typed_flights(sample), **flights.TYPED_KEY)
    table.load_arrow(data)
    place = {"hyperspace": small_cluster.hyperspace, "namespace": keyspace.path}
    expected = pytest.approx(analytics.mean_delays(sample), rel=1e-12)
    assert analytics.cql_delays(keyspace) == expected
    assert analytics.typed_duckdb_delays(table) == expected
    assert analytics.typed_spark_delays(spark, "flights", **place) == expected


def test_the_typed_job_in_the_manual(spark, small_cluster, keyspace, create_typed):
    trips = create_typed(
        "(city text, at timestamp, id uuid, km double, tags set<text>, PRIMARY KEY (city, at))", "trips"
    )
    copy = create_typed("(id uuid PRIMARY KEY, city text, at timestamp, km double, tags set<text>)", "trips_by_id")
    times, ids = ["2023-12-30", "2024-01-02", "2024-01-02"], [UUID(int=number) for number in range(3)]
    trips.load_arrow({"city": ["Oslo", "Oslo", "Rome"], "at": times, "id": [*map(str, ids)], "tags": [["a"]] * 3})
    (job,) = re.findall(r"```python typed_job.py\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    place = {"hyperspace": small_cluster.hyperspace, "namespace": keyspace.path}
    exec(re.sub(r"(?m)^cluster = .*$", f"cluster = {place!r}", job), {})
    expected = trips.to_arrow(where="id = ?", parameters=[ids[1]], columns=copy.columns())
    assert (len(expected), copy.to_arrow()) == (1, expected)


def test_the_job_in_the_manual(spark, create, place):
    source, airports = create("flights", "plan, actual"), create("airports", "delay")
    data = {"row": ["AA 1", "UA 1", "UA 2", "UA 3"], "plan:dest": [*"XXXY"], "actual:arr_delay": [50, 1, 2, -4]}
    source.load_arrow(data)
    (job,) = re.findall(r"```python spark_job.py\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    job, replaced = re.subn(r"(?m)^cluster = .*$", f"cluster = {place!r}", job)
    assert replaced == 1
    exec(job, {})
    assert dict(airports.scan()) == {b"X": {"delay:mean": b"1.5"}, b"Y": {"delay:mean": b"-4"}}


def test_the_streaming_job_in_the_manual_goes_on_from_its_checkpoint(spark, small_cluster, keyspace, tmp_path):
    keyspace.cql("CREATE TABLE carts (who text, item int, note text, PRIMARY KEY (who, item)) WITH cdc = true")
    (job,) = re.findall(r"```python job.py\n(.*?)```", MANUAL.with_name("changes.md").read_text(), re.DOTALL)
    place = {"hyperspace": small_cluster.hyperspace, "namespace": keyspace.path}
    job = re.sub(
        r'"(history|checkpoint)"', rf'"{tmp_path}/\1"', re.sub(r"(?m)^cluster = .*$", f"cluster = {place}", job)
    )
    for notes in (["lost", "first"], ["second"]):
        for note in notes:
            keyspace.cql("INSERT INTO carts (who, item, note) VALUES ('ann', 7, ?)", [note])
        exec(job, {})
    written = pq.read_table(tmp_path / "history").sort_by("timestamp")
    assert written.select(["who", "note"]).to_pydict() == {"who": ["ann", "ann"], "note": ["first", "second"]}


def test_any_table_gives_the_same_cells_as_a_frame_as_parquet_and_through_spark(spark, db, create, place, tmp_path):
    rng = random.Random(1)
    types = [*SPARK_LEAVES, *(random_type(rng, SPARK_LEAVES, [pa.list_]) for _ in range(25))]
    data = random_table(rng, types, far=False).take([*range(12)])  # Spark takes no slice of a list
    direct, *others = (create(name, "f", "") for name in ("direct", "file", "written", "folder"))
    assert direct.load_arrow(data) > 400
    pq.write_table(data, tmp_path / "a.parquet")
    frame = spark.createDataFrame(data, from_arrow_schema(data.schema, prefer_timestamp_ntz=True))
    frame.write.format("hypercell").options(**place).mode("append").save("written")
    # Spark's own Parquet files have a duration as a plain number.
    lasting = [field.name for field in data.schema if "duration" in str(field.type)]
    frame.drop(*lasting).write.parquet(str(tmp_path / "folder"))
    others[-1].load_arrow(data.select(["row", *lasting]))
    db.execute(f"LOAD DATA INFILE '{tmp_path}/a.parquet' INTO TABLE file")
    db.execute(f"LOAD DATA INFILE '{tmp_path}/folder' INTO TABLE folder")
    for table in others:
        assert dict(table.scan()) == dict(direct.scan()), table
    back = read(spark, "direct", schema=frame.schema, **place)
    assert back.toArrow().sort_by("row").to_pylist() == frame.toArrow().sort_by("row").to_pylist()


def test_a_copy_keeps_the_latest_value_whichever_fields_it_has(spark, create, place):
    source = create("source", splits="")
    source.put("r", {"f": "active"}, timestamp=1)
    source.put("r", {"f": "banned"}, timestamp=2)
    cells = "row binary, column binary, value binary"
    for number, schema in enumerate([None, cells, f"{cells}, timestamp timestamp"]):
        copy = create(f"copy{number}", splits="")
        frame = read(spark, "source", schema=schema, **place)
        frame.write.format("hypercell").options(**place).mode("append").save(f"copy{number}")
        assert copy.get("r") == {"f": b"banned"}


def test_pushed_filters_stay_right_when_a_frame_is_used_again(spark, table, place):
    """Spark itself would give every scan of a load the filters of the last one that it planned."""
    table.load_arrow({"row": [*"aijkz"], "f:x": [*"12345"], "g": [*"vwxyz"]})
    frame = read(spark, "t", where="row > 'h' AND row <= 'k' AND column = 'f:x'", text=True, **place)
    plan = frame._jdf.queryExecution().executedPlan()
    assert plan.collectLeaves().head().inputPartitions().size() == 1  # of the table's three ranges
    both = frame.filter("row > 'j'").union(frame.filter("row < 'j'"))
    assert sorted(record.value for record in both.collect()) == ["2", "4"]
    assert sorted(record.value for record in frame.collect()) == ["2", "3", "4"]


def test_spark_still_gives_a_second_query_the_filters_of_the_first(spark, table, place):
    """Once this fails with every Spark that we allow, a plain `load().filter()` can be pushed down."""
    table.load_arrow({"row": [*"abc"], "f": [*"123"]})
    reader = spark.read.format("hypercell").schema("row string").options(**place)
    for single_query, second_answer in (("false", ["a", "b", "c"]), ("true", ["b"])):
        frame = reader.option("single_query", single_query).load("t")
        frame.filter("row = 'b'")._jdf.queryExecution().optimizedPlan()
        assert [record.row for record in frame.collect()] == second_answer


def test_each_cell_comes_once_while_ranges_split(spark, table, place):
    keys = [f"{'aiq'[n % 3]}{n:05}" for n in range(60_000)]
    table.load_arrow({"row": keys, "f": keys})
    before, driver = split_count(place), os.getpid()

    def split_ranges_midway(batches):
        assert os.getpid() != driver
        yield next(batches)
        if TaskContext.get().partitionId() == 0:
            with hypercell.connect(**place) as db:
                db.table("t").load_arrow({"row": keys, "g": [b"x" * 200] * len(keys)})
                deadline = time.monotonic() + 100
                while len(db._connection.run(db.table("t")._table._table.splits())) < 2 * before:
                    assert time.monotonic() < deadline
                    time.sleep(0.05)
        yield from batches

    frame = spark.read.format("hypercell").options(**place, columns="f", text=True).load("t")
    found = frame.mapInArrow(split_ranges_midway, frame.schema).withColumn("part", functions.spark_partition_id())
    found = found.toArrow()
    assert sorted(found["value"].to_pylist()) == sorted(keys)
    assert len(found["part"].unique()) == before < split_count(place)


def test_a_task_that_is_retried_after_it_has_written_counts_once(spark, table, place):
    count = 30_000

    def fail_once(_):
        filler = [b"x" * 700] * count  # enough that the writer sends some before its input ends
        yield pa.record_batch({"row": [f"r{n % 100}" for n in range(count)], "n:hits": [1] * count, "f": filler})
        if TaskContext.get().attemptNumber() == 0:
            with hypercell.connect(**place) as db:
                deadline = time.monotonic() + 100
                while not db.table("t").get("r0", "f") and time.monotonic() < deadline:
                    time.sleep(0.05)
                db.table("t").put("failed", {"g": str(bool(db.table("t").get("r0", "f")))})
            raise RuntimeError("the first attempt fails")

    frame = spark.range(1, numPartitions=1).mapInArrow(fail_once, "row string, `n:hits` long, f binary")
    frame.write.format("hypercell").options(**place, increment=True).mode("append").save("t")
    assert table.get("failed") == {"g": b"True"}
    assert table.to_arrow(wide=True, columns="n")["n:hits"].to_pylist() == [count // 100] * 100
