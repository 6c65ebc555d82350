"""A ZooKeeper session, for asyncio. This is the only module that speaks to kazoo."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple

from kazoo import exceptions
from kazoo.client import KazooClient, KazooState
from kazoo.retry import KazooRetry

from hypercell.catalog.records import R, Record, decode, encode
from hypercell.errors import Code, HypercellError, Unavailable

DEFAULT_ROOT = "/hypercell"
CALL_TIMEOUT_SECONDS = 10
TRANSACTION_BYTES = 512 * 1024  # ZooKeeper takes about twice this
CHANGE_OVERHEAD_BYTES = 256  # its path, and its part of the reply
CLOSE_SECONDS = 1  # for a server that does not answer; the session then expires by itself
RECONNECT_SECONDS = (0.02, 0.25)  # the first pause, and the longest

_CONFLICTS = (exceptions.BadVersionError, exceptions.NoNodeError, exceptions.NodeExistsError, exceptions.NotEmptyError)

logging.getLogger("kazoo").setLevel(logging.ERROR)  # it warns of every try to reconnect

Watch = Callable[[], None]


class Stored(NamedTuple, Generic[R]):
    record: R
    version: int


class Create(NamedTuple):
    node: str
    record: Record = Record()


class Replace(NamedTuple):
    node: str
    record: Record
    version: int


class Delete(NamedTuple):
    node: str
    version: int = -1


class Check(NamedTuple):
    node: str
    version: int = -1


Change = Create | Replace | Delete | Check


def in_transactions(changes: Sequence[Change]) -> Iterator[list[Change]]:
    """Cut changes that need not happen together into transactions that are small enough."""
    batch: list[Change] = []
    size = 0
    for change in changes:
        weight = CHANGE_OVERHEAD_BYTES + (len(encode(change.record)) if isinstance(change, Create | Replace) else 0)
        if batch and size + weight > TRANSACTION_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(change)
        size += weight
    if batch:
        yield batch


class Conflict(Unavailable):
    """A transaction did nothing, because a node was not as it expected."""

    def __init__(self, change: Change, missing: bool) -> None:
        super().__init__(Code.BUSY, f"the catalog node {change.node} has changed")
        self.change = change
        self.missing = missing


class Connection:
    """A call that gets no answer fails with `Unavailable`; a change may then have happened all the same.

    A watch is called once, on the event loop, when its node changes or the connection breaks.
    """

    def __init__(self, hosts: str, session_timeout: float) -> None:
        self.hosts, slash, chroot = hosts.partition("/")
        self.root = (slash + chroot).rstrip("/") or DEFAULT_ROOT
        self.session_timeout = session_timeout  # seconds
        self._loop = asyncio.get_running_loop()
        self._connected = asyncio.Event()
        self._watches: dict[tuple[str, str], set[Watch]] = {}
        first, longest = RECONNECT_SECONDS
        retry = KazooRetry(max_tries=-1, delay=first, max_delay=longest, ignore_expire=True)
        try:
            self._kazoo = KazooClient(self.hosts, timeout=session_timeout, connection_retry=retry)
        except ValueError as error:
            raise HypercellError(Code.BAD_CONFIGURATION, f"'{hosts}' is not a list of HOST:PORT: {error}") from error
        self._kazoo.add_listener(lambda state: self._on_loop(self._state_changed, state))
        self._learn_granted_timeout()

    @classmethod
    async def open(cls, hosts: str, session_timeout: float, wait: float) -> Connection:
        connection = cls(hosts, session_timeout)
        connection._kazoo.start_async()
        try:
            async with asyncio.timeout(wait):
                await connection._connected.wait()
        except BaseException as error:
            await connection.close()
            if isinstance(error, TimeoutError):
                raise HypercellError(Code.CONNECT_ERROR_HYPERSPACE, f"no answer from {hosts} in {wait:g} s") from None
            raise
        return connection

    async def close(self) -> None:
        """End the session, which removes its ephemeral nodes."""
        self._watches.clear()
        stopped = self._loop.create_future()
        threading.Thread(target=self._stop, args=[stopped], daemon=True).start()
        await asyncio.wait([stopped], timeout=CLOSE_SECONDS)

    def _stop(self, stopped: asyncio.Future[None]) -> None:
        self._kazoo.stop()
        self._kazoo.close()
        self._on_loop(_wake, stopped)

    def _learn_granted_timeout(self) -> None:
        """A server may grant less than was asked for, and kazoo tells that only to its own connection loop."""
        connect = self._kazoo._connection._connect

        def connect_and_learn(*arguments: Any) -> Any:
            read_timeout_ms, connect_timeout_ms = connect(*arguments)
            self.session_timeout = read_timeout_ms * 3 / 2 / 1000
            return read_timeout_ms, connect_timeout_ms

        self._kazoo._connection._connect = connect_and_learn

    async def sync(self) -> None:
        """Let later reads see all that was committed before now, even through a server that lags."""
        await self._wait(self._kazoo.sync_async(self.root))

    async def get(self, node: str, kind: type[R], watch: Watch | None = None) -> Stored[R] | None:
        """A watch is set only if the node exists."""
        try:
            data, stat = await self._wait(self._kazoo.get_async(self.root + node, self._watcher("data", node, watch)))
        except exceptions.NoNodeError:
            self._watches.pop(("data", node), None)
            return None
        return Stored(decode(node, data, kind), stat.version)

    async def get_each(self, parent: str, names: Sequence[str], kind: type[R]) -> dict[str, Stored[R]]:
        """Read children all at once, leaving out those that are gone."""
        found = await asyncio.gather(*(self.get(f"{parent}/{name}", kind) for name in names))
        return {name: stored for name, stored in zip(names, found, strict=True) if stored}

    async def children(self, node: str, watch: Watch | None = None) -> list[str]:
        try:
            watcher = self._watcher("children", node, watch)
            return sorted(await self._wait(self._kazoo.get_children_async(self.root + node, watcher)))
        except exceptions.NoNodeError:
            self._watches.pop(("children", node), None)
            return []

    async def commit(self, changes: Sequence[Change]) -> None:
        """Make all of the changes, or raise `Conflict` and make none."""
        transaction = self._kazoo.transaction()
        for change in changes:
            path = self.root + change.node
            match change:
                case Create():
                    transaction.create(path, encode(change.record))
                case Replace():
                    transaction.set_data(path, encode(change.record), change.version)
                case Delete():
                    transaction.delete(path, change.version)
                case Check():
                    transaction.check(path, change.version)
        outcomes = await self._wait(transaction.commit_async())
        for change, outcome in zip(changes, outcomes, strict=True):
            if isinstance(outcome, _CONFLICTS):
                raise Conflict(change, isinstance(outcome, exceptions.NoNodeError))
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise Unavailable(Code.BUSY, f"the catalog refused a change: {outcomes}")

    async def create_root(self) -> None:
        await self._wait(self._kazoo.ensure_path_async(self.root))

    async def create_member(self, prefix: str, record: Record) -> str:
        """Make an ephemeral node whose name is `prefix` and a sequence number, and return it."""
        made = self._kazoo.create_async(self.root + prefix, encode(record), ephemeral=True, sequence=True)
        return str(await self._wait(made)).removeprefix(self.root)

    async def _wait(self, result: Any) -> Any:
        done = self._loop.create_future()
        result.rawlink(lambda _: self._on_loop(_wake, done))
        try:
            async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
                await done
            return result.get_nowait()
        except exceptions.NoNodeError:
            raise
        except exceptions.SystemZookeeperError as error:
            raise Unavailable(Code.STORAGE_FAILED, f"hyperspace at {self.hosts} cannot write to its disk") from error
        except (exceptions.KazooException, TimeoutError) as error:
            raise Unavailable(Code.COMM_NOT_CONNECTED, f"hyperspace at {self.hosts}: {error!r}") from error

    def _on_loop(self, callback: Callable[..., object], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback, *arguments)

    def _state_changed(self, state: str) -> None:
        if state == KazooState.CONNECTED:
            self._connected.set()
        else:
            for key in list(self._watches):
                self._fire(key)

    def _watcher(self, kind: str, node: str, watch: Watch | None) -> Callable[[Any], None] | None:
        if watch is None:
            return None
        self._watches.setdefault((kind, node), set()).add(watch)
        return self._data_changed if kind == "data" else self._children_changed

    def _data_changed(self, event: Any) -> None:
        self._on_loop(self._fire, ("data", (event.path or "").removeprefix(self.root)))

    def _children_changed(self, event: Any) -> None:
        self._on_loop(self._fire, ("children", (event.path or "").removeprefix(self.root)))

    def _fire(self, key: tuple[str, str]) -> None:
        for watch in self._watches.pop(key, ()):
            watch()


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
