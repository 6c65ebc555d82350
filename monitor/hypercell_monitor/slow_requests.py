"""The slow requests of all range servers, including those that have gone."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from hypercell.catalog.records import name_of
from hypercell_idl.metrics import SLOW_MINUTES, SlowRequest
from hypercell_monitor.cluster_state import ClusterState

SLOW_NOTE = "slow"


class Report(Struct, array_like=True, frozen=True):
    requests: list[SlowRequest]
    clock_offset: float


class Line(NamedTuple):
    request: SlowRequest
    servers: list[str]  # none for a statement


class SlowRequests(Struct, array_like=True, frozen=True):
    reports: dict[str, Report] = {}  # the last of each incarnation

    def after(self, cluster: ClusterState) -> SlowRequests:
        reports = dict(self.reports)
        for _, incarnation, _, _, _, metrics in cluster.servers:
            if metrics and (incarnation not in reports or reports[incarnation].requests != metrics.slow):
                reports[incarnation] = Report(metrics.slow, cluster.clock_offset(metrics))
        return SlowRequests({id: report for id, report in reports.items() if _recent(report, cluster.time)})

    def lines(self, now: float) -> list[Line]:
        """The slowest first. A scan has one line for all its parts, and a statement one for its slowest run."""
        lines: dict[object, Line] = {}
        for incarnation, report in self.reports.items():
            for request in _recent(report, now):
                if request.is_statement:
                    key: object = request.table, request.text, request.other_tables
                    if key not in lines or request.seconds > lines[key].request.seconds:
                        lines[key] = Line(request, [])
                    continue
                key = (request.table, request.scan) if request.scan else object()
                so_far, servers = lines.get(key) or (replace(request, seconds=0), [])
                whole = replace(so_far, seconds=so_far.seconds + request.seconds, time=max(so_far.time, request.time))
                lines[key] = Line(whole, sorted({*servers, name_of(incarnation)}))
        return sorted(lines.values(), key=lambda line: -line.request.seconds)


def _recent(report: Report, now: float) -> list[SlowRequest]:
    requests = (replace(request, time=request.time + report.clock_offset) for request in report.requests)
    return [request for request in requests if request.time > now - 60 * SLOW_MINUTES]
