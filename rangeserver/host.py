"""What the ranges of one incarnation share."""

from __future__ import annotations

import asyncio
import itertools

from hypercell.catalog.editlog.publisher import Publisher
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.membership import Environment
from hypercell.catalog.records import store_path
from hypercell.clock import HybridClock
from hypercell.storage_health import StorageHealth
from hypercell.tasks import Tasks
from rangeserver.log.registration import Registration
from rangeserver.log.writer import LogWriter
from rangeserver.memory import Memory
from rangeserver.meters import Meters
from rangeserver.store.cellstore import OpenStores


class Host:
    def __init__(self, env: Environment, incarnation: Incarnation) -> None:
        self.incarnation = incarnation
        self.storage = env.storage
        self.settings = env.settings
        self.reach = env.failpoints.reach
        self.time = env.time
        self.clock = HybridClock(env.time)
        self.tasks = Tasks()
        self.storage_health = StorageHealth(env.storage, env.clock)
        self.publisher = Publisher(incarnation, env.storage, self.storage_health, self.tasks)
        self.memory = Memory(env.settings.memory_budget, env.settings.memory_in_flight)
        self.stores = OpenStores(env.storage, self.memory)
        self.log = LogWriter(env.storage, incarnation.id, env.settings, self.storage_health, incarnation.end)
        self.log_registration = Registration(incarnation, self.log.segments, self.tasks)
        self.meters = Meters(env.time.now)
        self.needs_upkeep = asyncio.Event()
        self._file_numbers = itertools.count(1)

    @property
    def wants_flush(self) -> bool:
        return self.memory.wants_flush or self.log_is_long

    @property
    def log_is_long(self) -> bool:
        return self.log.segments.size > self.settings.log_max_size // 2

    @property
    def is_full(self) -> bool:
        """Whether writers have to wait for a flush."""
        return self.memory.is_full or self.log.segments.size > self.settings.log_max_size

    def new_store_path(self, table: str) -> str:
        return store_path(table, self.incarnation.id, next(self._file_numbers))
