"""What the ranges of one incarnation share: the engine, the commit log, and membership of the cluster."""

from __future__ import annotations

from hypercell.catalog.editlog.publisher import Publisher
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.membership import Environment
from hypercell.model.errors import Code, Unavailable
from hypercell.storage.health import StorageHealth
from hypercell_rangeserver.changes.reader import ChangeFileReader
from hypercell_rangeserver.engine.context import Engine
from hypercell_rangeserver.log.registration import Registration
from hypercell_rangeserver.log.writer import LogWriter
from hypercell_rangeserver.metrics.registry import MetricsRegistry


class Host:
    def __init__(self, env: Environment, incarnation: Incarnation) -> None:
        self.incarnation = incarnation
        self.settings = env.settings
        self.reach = env.failpoints.reach
        self.engine = Engine(env.storage, env.settings, env.time, incarnation.id, env.failpoints)
        self.tasks = self.engine.tasks
        self.clock = self.engine.clock
        self.storage_health = StorageHealth(env.storage, env.clock)
        self.publisher = Publisher(incarnation, env.storage, self.storage_health, self.tasks)
        self.log = LogWriter(env.storage, incarnation.id, env.settings, self.storage_health, incarnation.end)
        self.log_registration = Registration(incarnation, self.log.segments, self.tasks)
        self.change_files = ChangeFileReader(env.storage)
        self.metrics = MetricsRegistry(env.time.now)

    @property
    def log_is_long(self) -> bool:
        return self.log.segments.size > self.settings.log_max_size // 2

    @property
    def is_full(self) -> bool:
        """Whether writers have to wait for a flush."""
        return self.engine.memory.is_full or self.log.segments.size > self.settings.log_max_size

    def require_lease(self) -> None:
        """Without it, another server may own a range and have newer cells."""
        if not self.incarnation.holds_lease():
            raise Unavailable(Code.NOT_SERVING, "the range server has lost touch with hyperspace")
