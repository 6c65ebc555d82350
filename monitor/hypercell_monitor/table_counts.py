"""Each table's request counts, added up over the restarts of range servers and of the monitor."""

from __future__ import annotations

from msgspec import Struct

from hypercell.metrics.totals import difference, total
from hypercell_idl.metrics import Counts
from hypercell_monitor.cluster_state import ClusterState

COUNTS_NOTE = "counts"


class TableCounts(Struct, array_like=True, frozen=True):
    totals: dict[str, Counts] = {}  # by table
    reported: dict[str, dict[str, Counts]] = {}  # what those include, by live incarnation and table

    def after(self, cluster: ClusterState) -> TableCounts:
        totals = dict(self.totals)
        reported = dict(self.reported) if cluster.catalog_error else {}
        for server in cluster.servers:
            before = reported[server.incarnation] = self.reported.get(server.incarnation, {})
            if server.metrics:
                now = reported[server.incarnation] = {key: each.counts for key, each in server.metrics.tables.items()}
                for key, counts in now.items():
                    if counts != (earlier := before.get(key, Counts())):
                        totals[key] = total(Counts, [totals.get(key, Counts()), difference(counts, earlier)])
        if not cluster.catalog_error:  # a table that is being renamed may be missing from the list, but is served
            existing = {table.key for table in cluster.tables}.union(*reported.values())
            totals = {key: counts for key, counts in totals.items() if key in existing}
        return TableCounts(totals, reported)
