"""Aggregates what the catalog and the range servers report about a table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hypercell.metrics.totals import ratio, total
from hypercell.model.ranges import RangeRecord, StoreFile
from hypercell.model.schema import Schema
from hypercell_idl.metrics import Contents, Counts, RangeMetrics, ReplicaMetrics, ServerMetrics, TableMetrics

CELL_HEADER_BYTES = 32  # see model/kernels/cell.pxd


class Stored(NamedTuple):
    """Totals for some cell stores. A file shared after a split counts once, and pro rata for each range."""

    files: int
    disk_bytes: int
    compression: float | None  # uncompressed cell bytes / disk bytes
    contents: Contents

    @classmethod
    def of(cls, files: Iterable[StoreFile], *, whole: bool) -> Stored:
        """With `whole`, a shared file's full size counts as disk usage, as it is until both ranges have compacted."""
        sizes: dict[str, int] = {}
        used = cell_bytes = cells = key_bytes = value_bytes = 0.0
        for file in files:
            contents = file.contents or Contents()
            of_file = CELL_HEADER_BYTES * contents.cells + contents.key_bytes + contents.value_bytes
            part = file.cell_bytes / of_file if file.shared and of_file else 1
            sizes[file.path] = file.size
            used, cell_bytes = used + part * file.size, cell_bytes + file.cell_bytes
            cells += part * contents.cells
            key_bytes += part * contents.key_bytes
            value_bytes += part * contents.value_bytes
        contents = Contents(round(cells), round(key_bytes), round(value_bytes))
        return cls(len(sizes), sum(sizes.values()) if whole else round(used), ratio(cell_bytes, used), contents)


class RangeReport(NamedTuple):
    record: RangeRecord
    server: str | None  # None while it is not served
    metrics: RangeMetrics | None  # None if its server did not report it
    replicas: tuple[tuple[str, ReplicaMetrics], ...] = ()  # those that can answer reads, each with its server

    @property
    def files(self) -> list[StoreFile]:
        return [file for files in self.record.files.values() for file in files]

    @property
    def stored(self) -> Stored:
        return Stored.of(self.files, whole=False)

    @property
    def cells(self) -> int:
        return self.stored.contents.cells + (self.metrics.cached.cells if self.metrics else 0)


@dataclass(frozen=True)
class TableReport:
    path: str
    key: str  # in the catalog
    schema: Schema
    ranges: list[RangeReport]  # in order
    by_server: dict[str, TableMetrics]
    counts: Counts  # since each live server started; the monitor adds those of earlier ones

    @cached_property
    def stored(self) -> Stored:
        return Stored.of((file for range in self.ranges for file in range.files), whole=True)

    @cached_property
    def change_files(self) -> dict[str, int]:
        """The size of each. The halves of a split share theirs."""
        return {file.path: file.size for range in self.ranges for file in range.record.change_files}

    @property
    def change_file_bytes(self) -> int:
        return sum(self.change_files.values())

    @cached_property
    def replicas(self) -> list[ReplicaMetrics]:
        return [replica for range in self.ranges for _, replica in range.replicas]

    @property
    def replicas_wanted(self) -> int:
        return self.schema.replica_count * len(self.ranges)

    @property
    def replica_lag(self) -> float | None:
        """The greatest, in seconds."""
        return max((replica.lag for replica in self.replicas), default=None)

    @property
    def replica_reads(self) -> int:
        return sum(replica.reads for replica in self.replicas)

    def stored_in(self, group: str) -> Stored:
        return Stored.of((file for range in self.ranges for file in range.record.files.get(group, ())), whole=True)

    @cached_property
    def contents(self) -> Contents:
        return total(Contents, [self.stored.contents, *(each.metrics.cached for each in self.ranges if each.metrics)])

    @cached_property
    def memory_bytes(self) -> int:
        cell_caches = sum(range.metrics.cache_bytes for range in self.ranges if range.metrics)
        cell_caches += sum(replica.cache_bytes for replica in self.replicas)
        return cell_caches + sum(metrics.store_bytes for metrics in self.by_server.values())

    @property
    def average_key(self) -> float | None:
        return ratio(self.contents.key_bytes, self.contents.cells)

    @property
    def average_value(self) -> float | None:
        return ratio(self.contents.value_bytes, self.contents.cells)


class ServerReport(NamedTuple):
    name: str
    incarnation: str
    address: str
    ranges: int
    draining: bool
    metrics: ServerMetrics | None  # None if it did not answer

    @property
    def state(self) -> str:
        return "silent" if self.metrics is None else "draining" if self.draining else "up"

    @property
    def block_hit_rate(self) -> float | None:
        lookups = self.metrics.lookups if self.metrics else None
        return ratio(lookups.block_hits, lookups.block_hits + lookups.block_misses) if lookups else None

    @property
    def bloom_hit_rate(self) -> float | None:
        return ratio(self.metrics.lookups.bloom_skips, self.metrics.lookups.bloom_checks) if self.metrics else None
