"""The replicas that the master has asked this incarnation to keep."""

from __future__ import annotations

import math
from collections.abc import Callable

from hypercell.model.errors import Code, Unavailable
from hypercell_idl.metrics import ReplicaMetrics
from hypercell_idl.replicas import HoldReplicas
from hypercell_rangeserver.engine.tree import LsmTree
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.replicas.commons import Commons
from hypercell_rangeserver.replicas.replica import Replica


class ReplicaRegistry:
    def __init__(self, host: Host, now: Callable[[], float]) -> None:
        self.by_range: dict[str, Replica] = {}
        self._commons = Commons(host, now)
        self._incarnation = host.incarnation.id
        self._order = (-1, 0)

    def hold(self, call: HoldReplicas) -> None:
        if call.incarnation != self._incarnation or call.order < self._order:
            raise Unavailable(Code.NOT_SERVING, "the list of replicas is outdated, or for another incarnation")
        self._order = call.order
        for id, replica in [*self.by_range.items()]:
            if call.ranges.get(id) != replica.version:
                self.by_range.pop(id).close()
        for id in call.ranges.keys() - self.by_range.keys():
            self.by_range[id] = Replica(self._commons, id, call.ranges[id])

    def no_older_than(self, seconds: float, range: str) -> Replica:
        replica = self.by_range.get(range)
        if replica is None or not replica.age < seconds:
            raise Unavailable(Code.NOT_SERVING, f"{self._incarnation} has no replica of {range} that is recent enough")
        return replica

    def trees(self) -> list[LsmTree]:
        return [replica.tree for replica in self.by_range.values() if replica.contents]

    def metrics(self) -> dict[str, ReplicaMetrics]:
        """Of those that can answer reads."""
        return {
            id: ReplicaMetrics(replica.version[0], replica.age, replica.reads, replica.contents.memory)
            for id, replica in self.by_range.items()
            if replica.contents and replica.age < math.inf
        }

    def close(self) -> None:
        while self.by_range:
            self.by_range.popitem()[1].close()
        self._commons.close()
