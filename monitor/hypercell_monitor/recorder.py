"""Records successive cluster states in the history: the differences of their totals, and events."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from hypercell.metrics.kernels.meter import Landmarks
from hypercell.metrics.totals import difference, total
from hypercell_idl.metrics import Counts, Heat, RowSample, ServerMetrics
from hypercell_monitor.cluster_state import ClusterState
from hypercell_monitor.events import MEMBERS_NOTE, note_members, note_range_events
from hypercell_monitor.history import CLUSTER, LANDMARKS, History
from hypercell_monitor.points import Point, add_latencies, merge_samples, negated
from hypercell_monitor.slow_requests import SLOW_NOTE, SlowRequests
from hypercell_monitor.table_counts import COUNTS_NOTE, TableCounts

TRIM_SECONDS = 60
STRETCH_ROWS = 128  # the most sample rows for one page of a scan


def landmarks_note(table: str) -> str:
    return LANDMARKS + table


class Recorder:
    def __init__(self, history: History) -> None:
        self._history = history
        self._began = self._recorded_at = time.monotonic()
        self._trimmed_at = -float(TRIM_SECONDS)
        self._last: dict[str, ServerMetrics] = {}  # by incarnation, so a restart cannot make a total fall
        self._is_watching = False  # whether the last poll could read the catalog
        self._counts, self.slow = TableCounts(), SlowRequests()
        with history.changing():
            self._counts = history.note(COUNTS_NOTE, TableCounts) or self._counts
            self.slow = history.note(SLOW_NOTE, SlowRequests) or self.slow

    def record(self, cluster: ClusterState) -> ClusterState:
        """Return the state with the tables' counts since their first record."""
        now, history = time.monotonic(), self._history
        seconds, self._recorded_at = now - self._recorded_at, now
        before = self._counts, self.slow
        self._counts, self.slow = self._counts.after(cluster), self.slow.after(cluster)
        with history.changing():
            if history.failure or before != (self._counts, self.slow):
                history.set_note(COUNTS_NOTE, self._counts)
                history.set_note(SLOW_NOTE, self.slow)
            if not cluster.catalog_error:
                note_members(history, cluster, was_watching=self._is_watching)
            note_range_events(history, cluster, self._last)
            for subject, point in self._points(cluster, seconds).items():
                history.add(subject, cluster.time - seconds / 2, point)
            if now - self._trimmed_at > TRIM_SECONDS and not cluster.catalog_error:
                self._trimmed_at = now
                landmarks = (landmarks_note(table.key) for table in cluster.tables)
                history.trim(cluster.time, {MEMBERS_NOTE, COUNTS_NOTE, SLOW_NOTE, *landmarks})
        known = (
            (server.incarnation, server.metrics or self._last.get(server.incarnation)) for server in cluster.servers
        )
        self._last = {incarnation: metrics for incarnation, metrics in known if metrics}
        self._is_watching, totals = not cluster.catalog_error, self._counts.totals
        return replace(
            cluster, tables=[replace(each, counts=totals.get(each.key, Counts())) for each in cluster.tables]
        )

    def _points(self, cluster: ClusterState, seconds: float) -> dict[str, Point]:
        servers: dict[str, Point] = {}
        counts = defaultdict[str, list[Counts]](list)
        read, written = defaultdict[str, list[RowSample]](list), defaultdict[str, list[RowSample]](list)
        for name, incarnation, _, _, _, metrics in cluster.servers:
            if metrics is None:
                continue
            last = self._last.get(incarnation)
            if last is None and metrics.uptime > time.monotonic() - self._began:
                last = metrics  # it started before the monitor, so its totals are only a baseline
            servers[f"server:{name}"] = _growth(metrics, last, seconds)
            for table, now in metrics.tables.items():
                before = last.tables.get(table) if last else None
                counts[table].append(difference(now.counts, before.counts) if before else now.counts)
            for table, each in metrics.heat:
                landmarks = self._note_landmarks(table, each)
                if last is not metrics:
                    read[table] += [each.read, *_spread(each.stretches, landmarks)]
                    written[table].append(each.written)
        points = {f"table:{table}": Point(seconds, total(Counts, parts)) for table, parts in counts.items()}
        points = {subject: point for subject, point in points.items() if point.counts != Counts()}
        for table in read:
            points[f"heat:{table}"] = Point(
                seconds, read=merge_samples(read[table]), written=merge_samples(written[table])
            )
        everything = total(Counts, (point.counts for point in servers.values()))
        points[CLUSTER] = Point(seconds, everything, add_latencies(point.latencies for point in servers.values()))
        return points | servers

    def _note_landmarks(self, table: str, heat: Heat) -> list[bytes]:
        landmarks, before = Landmarks(), self._history.note(landmarks_note(table), list[bytes]) or []
        landmarks.add(
            [*before, *heat.landmarks, *heat.read.rows, *heat.written.rows, *(first for first, _ in heat.stretches)]
        )
        if (rows := landmarks.rows()) != before:
            self._history.set_note(landmarks_note(table), rows)
        return rows


def _spread(stretches: dict[tuple[bytes, bytes], int], landmarks: list[bytes]) -> Iterator[RowSample]:
    for (first, after), cells in stretches.items():
        rows = landmarks[bisect_left(landmarks, first) : bisect_left(landmarks, after)] or [first]
        yield RowSample(rows[:: 1 + len(rows) // STRETCH_ROWS], cells)


def _growth(now: ServerMetrics, last: ServerMetrics | None, seconds: float) -> Point:
    if last is None:
        return Point(seconds, now.counts, now.latencies, now.lookups, now.gauges)
    counts, lookups = difference(now.counts, last.counts), difference(now.lookups, last.lookups)
    return Point(seconds, counts, add_latencies([now.latencies, negated(last.latencies)]), lookups, now.gauges)
