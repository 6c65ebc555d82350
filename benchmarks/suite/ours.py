"""Hypercell: a default `hypercell up`, on a local disk or on MinIO."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from unittest import mock

from kazoo.client import KazooClient
from kazoo.exceptions import NoNodeError

import hypercell
from benchmarks.suite.system import MIDDLE_KEY
from hypercell.catalog import records
from hypercell.catalog.hosts import split_hosts
from hypercell.model.ranges import RangeRecord, StoreFile, covers_table
from tests.support.cluster import RealCluster
from tests.support.minio import Minio
from tests.support.waiting import eventually


class Hypercell:
    dialect = "hypercell"
    range_servers = 1
    table_options = ""

    def __init__(self, cluster: RealCluster, database: hypercell.Database, catalog: KazooClient) -> None:
        self.dir = cluster.dir
        self.port = cluster.thrift_port
        self.cql_port = cluster.cql_port
        self.pids = [*{process["pid"] for process in cluster.processes()}]
        self._database = database
        self._catalog = catalog

    def create(self, table: str, *, counters: bool = False) -> None:
        family = "f COUNTER" if counters else "f MAX_VERSIONS 1"
        self._database.execute(f"CREATE TABLE {table} ({family}) {self.table_options}")

    def drop(self, table: str) -> None:
        self._database.execute(f"DROP TABLE {table}")

    def flush(self, table: str) -> None:
        self._database.execute(f"COMPACT TYPE = MINOR TABLE {table}")

    def compact(self, table: str) -> None:
        self._database.execute(f"COMPACT TYPE = MAJOR TABLE {table}")

    def stored_bytes(self, table: str) -> int:
        return sum({file.path: file.size for files in self.files_by_range(table) for file in files}.values())

    def files_by_range(self, table: str) -> list[list[StoreFile]]:
        return [[file for files in range.files.values() for file in files] for range in self.ranges(table)]

    def ranges(self, table: str) -> list[RangeRecord]:
        table_id = self._read(records.name_node(f"/{table}"), records.NameRecord).table

        def read_ranges() -> list[RangeRecord] | None:
            names = self._catalog.get_children(records.table_node(table_id))
            try:
                ranges = [self._read(records.range_node(table_id, name), RangeRecord) for name in names]
            except NoNodeError:  # one has just split
                return None
            return ranges if covers_table(ranges) else None

        return eventually(read_ranges)

    def _read(self, node: str, kind: type[records.R]) -> records.R:
        return records.decode(node, self._catalog.get(node)[0], kind)


@contextmanager
def on_disk(dir: Path, memory: int, *options: str) -> Iterator[Hypercell]:
    with (
        RealCluster(dir / "cluster", "--set", f"memory.budget={memory}", "--no-restart", *options) as cluster,
        hypercell.connect(dir=cluster.dir) as database,
        closing(KazooClient("".join(split_hosts(cluster.hyperspace)))) as catalog,
    ):
        catalog.start()
        try:
            yield Hypercell(cluster, database, catalog)
        finally:
            catalog.stop()


@contextmanager
def with_range_servers(dir: Path, memory: int, count: int) -> Iterator[Hypercell]:
    """They share the memory, and each table starts as two ranges."""
    with on_disk(dir, memory // count, "--range-servers", str(count)) as system:
        system.range_servers, system.table_options = count, f"SPLIT AT ('{MIDDLE_KEY}')"
        yield system


def with_embedded_gateways(dir: Path, memory: int) -> AbstractContextManager[Hypercell]:
    return on_disk(dir, memory, "--embed-gateways")


def without_polling(dir: Path, memory: int) -> AbstractContextManager[Hypercell]:
    return on_disk(dir, memory, "--set", "poll.time=0")


@contextmanager
def on_minio(dir: Path, memory: int) -> Iterator[Hypercell]:
    with (
        Minio(dir / "minio") as minio,
        mock.patch.dict(os.environ, minio.env),
        on_disk(dir, memory, "--dfs", minio.url, "--set", f"dfs.cache_dir={dir}") as system,
    ):
        system.pids.append(minio.process.pid)
        yield system
