"""The feed through the command line, a blocking iterator, Spark's calls, the dashboard and backups."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pyarrow as pa
import pytest
from pyspark.sql.pandas.types import to_arrow_schema

import hypercell
from hypercell.backup.repository import Repository
from hypercell.backup.restore import restore_table
from hypercell.backup.take import take_backup
from hypercell.model.errors import Code
from hypercell.spark.changes import ChangeSource
from tests.cql.oracle import REPLICATION
from tests.feed.mirrors import FeedOf
from tests.feed.test_feed import FeedCluster, listed, rows_in
from tests.support.cluster import hypercell as command
from tests.support.monitor import monitor_of
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE, until


@pytest.fixture
def db(cluster, namespace):
    with hypercell.connect(dir=cluster.dir, namespace=namespace) as db:
        db.execute("CREATE TABLE c (f) KEEP CHANGES 1 DAY SPLIT AT ('m')")
        yield db


@pytest.fixture
def keyspace(cluster, namespace):
    with hypercell.connect(dir=cluster.dir, namespace=namespace) as db:
        db.cql(f"CREATE KEYSPACE {namespace[1:]} WITH {REPLICATION}")
        yield db
        db.cql(f"DROP KEYSPACE {namespace[1:]}")


@pytest.mark.long
def test_the_command_goes_on_from_a_line_or_from_its_file(cluster, db, tmp_path):
    def lines(*options):
        done = command("changes", f"--dir={cluster.dir}", f"--namespace={db.path}", "c", *options)
        assert done.returncode == 0, done.stderr
        return [*map(json.loads, done.stdout.splitlines())]

    db.table("c").put("é", {"f:1": "one", "f:2": "two"})
    first, second = lines()
    assert (first["row"], first["value"], second["value"]) == ("é", "one", "two")
    file = f"--cursor-file={tmp_path / 'cursor'}"
    assert [(line["value"], "cursor" in line) for line in lines(f"--after={first['cursor']}", file)] == [("two", False)]
    db.table("c").delete("a")
    assert [line["kind"] for line in lines(file)] == ["delete_row"]
    db.execute("TRUNCATE c")
    done = command("changes", f"--dir={cluster.dir}", f"--namespace={db.path}", "c", file)
    assert (done.returncode, f"remove {tmp_path / 'cursor'} and give --start rows" in str(done.stderr)) == (1, True)
    done = command("changes", f"--dir={cluster.dir}", "c", f"--cursor-file={tmp_path}/absent/cursor")
    assert (done.returncode, f"there is no folder {tmp_path}/absent" in str(done.stderr)) == (1, True)


def test_another_thread_ends_a_blocking_feed(db):
    table = db.table("c")
    with ThreadPoolExecutor(1) as thread, table.changes(start="now", follow=True) as changes:
        table.put("a", {"f": "1"})
        change = next(changes)
        assert pickle.loads(pickle.dumps(change)).cursor == change.cursor == changes.cursor
        rest = thread.submit(list, changes)
        changes.close()
        assert rest.result(PATIENCE) == []


def test_spark_gets_each_change_once_even_if_it_repeats_the_first_batch(cluster, keyspace):
    def reader():
        source = ChangeSource({"dir": str(cluster.dir), "namespace": keyspace.path, "path": "t", "start": "rows"})
        return source.streamReader(source.schema()), to_arrow_schema(source.schema())

    def read(start, end):
        planner, schema = reader()
        executor = pickle.loads(pickle.dumps(planner))
        batches = [batch for part in planner.partitions(start, end) for batch in executor.read(part)]
        return [(each["row"]["k"], each["values"]["v"]) for each in pa.Table.from_batches(batches, schema).to_pylist()]

    keyspace.cql("CREATE TABLE t (k uuid PRIMARY KEY, v decimal) WITH cdc = true")
    key = UUID(int=1)
    for value in (1, 2):
        keyspace.cql("UPDATE t SET v = ? WHERE k = ?", [value, key])
    planner, _ = reader()
    first = planner.latestOffset(planner.initialOffset(), None)
    assert planner.latestOffset(first, None) == first
    keyspace.cql("UPDATE t SET v = 3 WHERE k = ?", [key])
    second = planner.latestOffset(first, None)
    assert (read({}, first), read(first, second)) == ([(str(key), 2)], [(str(key), 3)])
    keyspace.cql("ALTER TABLE t ADD w int")
    with fails_with(Code.BAD_SCHEMA, "start the query again"):
        [*planner.read(*planner.partitions(first, second))]
    planner.stop()


async def test_the_dashboard_counts_change_files_and_a_backup_keeps_only_the_setting(tmp_path):
    async with FeedCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:
        await cluster.cells.put("a", {"f": "1"})
        [change] = await listed(cluster.cells.changes())
        await take_backup(cluster.client.cluster, repository := Repository(str(tmp_path)))
        [file] = [file for record in await cluster.range_records() for file in record.change_files]

        async def is_counted():
            tables = (await monitor.status())["tables"]
            return [(table["change_files"], table["change_file_bytes"]) for table in tables] == [(1, file.size)]

        await until(is_counted)
        assert "Change files" in (await monitor.page("/table", name="/k/c")).text
        assert not [*tmp_path.rglob("*.changes*")]
        await restore_table(cluster.client.cluster, repository, (await repository.ids())[0], "/k/c", "/k/copy")
        copy = FeedOf(cluster.client, "/k/copy")
        assert (await rows_in(copy.changes()), await rows_in(copy.changes(start="rows"))) == ([], [b"a"])
        with fails_with(Code.CURSOR_EXPIRED):
            await copy.changes(after=change.cursor)
