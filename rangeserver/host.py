"""What the ranges of one incarnation share."""

from __future__ import annotations

import asyncio
import itertools
from collections import deque

from hypercell.catalog.editlog.publisher import Publisher
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.membership import Environment
from hypercell.catalog.records import store_path
from hypercell.clock import TOLERANCE, HybridClock
from hypercell.scanspec import MAX_TIME, MIN_TIME
from hypercell.storage_health import StorageHealth
from hypercell.tasks import Tasks
from idl.rangeserver import Credit
from rangeserver.log.registration import Registration
from rangeserver.log.writer import LogWriter
from rangeserver.memory import Memory
from rangeserver.meters import Meters
from rangeserver.store.cellstore import OpenStores

MAX_LEFTOVERS = 1024  # any others stay until the master sweeps up after this incarnation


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
        self.leftovers = deque[str](maxlen=MAX_LEFTOVERS)  # unfinished files that storage would not delete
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

    def credits_for_dropping(self) -> tuple[Credit, ...]:
        """A cell is destroyed only once it has expired by this machine's wall clock too. Reads go by the cluster's."""
        lead = self.clock.now() - self.time.wall_ns()
        return (*self.time.credits, (MIN_TIME, MAX_TIME, lead)) if lead > TOLERANCE else self.time.credits

    def new_store_path(self, table: str) -> str:
        return store_path(table, self.incarnation.id, next(self._file_numbers))
