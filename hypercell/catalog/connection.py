"""The catalog's records, read from and written to hyperspace or ZooKeeper."""

from __future__ import annotations

import asyncio
import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple

from kazoo import exceptions

from hypercell.catalog.acls import Acl, acl_of
from hypercell.catalog.hosts import MAX_ROOT_BYTES, split_hosts
from hypercell.catalog.records import R, decode, encode
from hypercell.catalog.session import Session, Watch
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.ranges import Record
from hypercell.rpc.credentials import Credentials

MAX_TRANSACTION_BYTES = 1_000_000  # at 1 MiB a server disconnects, which would look like a transient failure
BATCH_BYTES = 448 * 1024  # leaves room for the copy that goes into the edit log
CHANGE_OVERHEAD_BYTES = MAX_ROOT_BYTES + 72  # per change: the chroot, a header and an ACL

_CONFLICTS = (exceptions.BadVersionError, exceptions.NoNodeError, exceptions.NodeExistsError, exceptions.NotEmptyError)
_ROLLED_BACK = (exceptions.RolledBackError, exceptions.RuntimeInconsistency)  # the other operations of a failed multi


class Stored(NamedTuple, Generic[R]):
    record: R
    version: int


class Create(NamedTuple):
    node: str
    record: Record | bytes = Record()  # bytes are stored as they are
    sequential: bool = False  # whether the server appends a sequence number to the name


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
    """Split changes that need not be atomic into transactions that fit the size limit."""
    batch: list[Change] = []
    size = 0
    for change in changes:
        weight = _weight(change, _data(change))
        if batch and size + weight > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(change)
        size += weight
    if batch:
        yield batch


class Conflict(Unavailable):
    """A transaction was not applied, because a node's version or existence was not as expected."""

    def __init__(self, change: Change, missing: bool) -> None:
        super().__init__(Code.BUSY, f"the catalog node {change.node} has changed")
        self.change = change
        self.missing = missing


class Connection:
    """A call that gets no answer raises `Unavailable`. A change may still have been applied.

    A read sets its watch only if the node exists. The watch is called once, on the event loop, when the node changes or
    the connection breaks.

    In one process, connections with the same `group`, servers and certificate share a session, on any threads. They
    must create no ephemeral node, and must all `follow` the same cluster or none.
    """

    def __init__(
        self, hosts: str, session_timeout: float, credentials: Credentials | None = None, group: str | None = None
    ) -> None:
        self.hosts, self.root = split_hosts(hosts)
        self.credentials = credentials  # also used for calls to masters and range servers
        self._session = Session(self.hosts, session_timeout, credentials, group)
        self._owns_session = True
        self._kazoo = self._session.link.kazoo
        self._call = self._session.call
        self.never_renew = self._session.never_renew

    @classmethod
    async def open(
        cls,
        hosts: str,
        session_timeout: float,
        wait: float,
        credentials: Credentials | None = None,
        group: str | None = None,
    ) -> Connection:
        connection = cls(hosts, session_timeout, credentials, group)
        try:
            async with asyncio.timeout(wait):
                await connection._session.start()
        except BaseException as error:
            await connection.close()
            if isinstance(error, TimeoutError):
                cause = f"no answer from {hosts} in {wait:g} s{connection._session.link.sockets.hint}"
                raise HypercellError(Code.CONNECT_ERROR_HYPERSPACE, cause) from None
            raise
        return connection

    def acting_for(self, user: str) -> Connection:
        """Return a connection that shares this session, but has only the rights of `user`."""
        assert self.credentials, "only TLS tells users apart"
        lent = self.borrowed()
        lent.credentials = self.credentials.acting_for(user)
        return lent

    def borrowed(self) -> Connection:
        """Return a connection that shares this session, and leaves it open when it is closed."""
        lent = copy.copy(self)
        lent._owns_session = False
        return lent

    @property
    def session_timeout(self) -> float:
        """The timeout that the server granted, in seconds."""
        return self._session.link.timeout

    async def close(self) -> None:
        """End the session, which removes its ephemeral nodes."""
        if self._owns_session:
            await self._session.close()

    def follow(self, find_hosts: Callable[[], str | None], on_move: Callable[[], None]) -> None:
        """Before each reconnect, `find_hosts` runs on another thread. It returns the address, or None if down."""
        self._session.follow(lambda: (hosts := find_hosts()) and split_hosts(hosts)[0], on_move)

    async def sync(self) -> None:
        """Make later reads see everything committed so far, even through a lagging follower."""
        await self._call(self._kazoo.sync_async, self.root)

    async def get(self, node: str, kind: type[R], watch: Watch | None = None) -> Stored[R] | None:
        found = await self.read(node, watch)
        return Stored(decode(node, found[0], kind), found[1]) if found else None

    async def read(self, node: str, watch: Watch | None = None) -> tuple[bytes, int] | None:
        """Return a node's data as it is stored, and its version."""
        try:
            data, stat = await self._call(self._kazoo.get_async, self.root + node, self._session.watcher(watch))
        except exceptions.NoNodeError:
            return None
        return data or b"", stat.version

    async def get_each(self, parent: str, names: Sequence[str], kind: type[R]) -> dict[str, Stored[R]]:
        """Read the named children concurrently, and leave out those that do not exist."""
        found = await asyncio.gather(*(self.get(f"{parent}/{name}", kind) for name in names))
        return {name: stored for name, stored in zip(names, found, strict=True) if stored}

    async def children(self, node: str, watch: Watch | None = None) -> list[str]:
        watcher = self._session.watcher(watch)
        try:
            return sorted(await self._call(self._kazoo.get_children_async, self.root + node, watcher))
        except exceptions.NoNodeError:
            return []

    async def children_ever(self, node: str) -> int:
        """Return the number that the node's next sequential child would get."""
        stat = await self._call(self._kazoo.exists_async, self.root + node)
        return int(stat.cversion + stat.numChildren) // 2  # `cversion` counts creations and deletions

    async def commit(self, changes: Sequence[Change]) -> None:
        """Apply all the changes atomically. On `Conflict` or LIMIT_EXCEEDED, none is applied."""
        encoded = [(change, _data(change)) for change in changes]
        _require_room(encoded)
        transaction = self._kazoo.transaction()
        for change, data in encoded:
            path = self.root + change.node
            match change:
                case Create():
                    transaction.create(path, data, self._acl_of(change.node), sequence=change.sequential)
                case Replace():
                    transaction.set_data(path, data, change.version)
                case Delete():
                    transaction.delete(path, change.version)
                case Check():
                    transaction.check(path, change.version)
        outcomes = await self._call(transaction.commit_async)
        failures = [pair for pair in zip(changes, outcomes, strict=True) if isinstance(pair[1], Exception)]
        if failures:
            change, error = min(failures, key=lambda pair: isinstance(pair[1], _ROLLED_BACK))
            if isinstance(error, _CONFLICTS):
                raise Conflict(change, isinstance(error, exceptions.NoNodeError))
            raise self._session.translate(error)

    async def create_root(self) -> None:
        await self._call(self._kazoo.ensure_path_async, self.root, self._acl_of(""))

    async def create_member(self, prefix: str, record: Record) -> str:
        """Make an ephemeral node whose name is `prefix` and a sequence number, and return it."""
        create, acl = self._kazoo.create_async, self._acl_of(prefix)
        made = await self._call(create, self.root + prefix, encode(record), acl, ephemeral=True, sequence=True)
        return str(made).removeprefix(self.root)

    async def get_acl(self, node: str) -> Acl:
        acl: Acl = (await self._call(self._kazoo.get_acls_async, self.root + node))[0]
        return acl

    async def renew_acl(self, node: str) -> None:
        """Give a node, if it still exists, the ACL with which this connection would create it."""
        with contextlib.suppress(exceptions.NoNodeError):
            await self._call(self._kazoo.set_acls_async, self.root + node, self._acl_of(node))

    def _acl_of(self, node: str) -> Acl:
        return acl_of(node, secure=self.credentials is not None)


def _data(change: Change) -> bytes:
    record = change.record if isinstance(change, Create | Replace) else b""
    return record if isinstance(record, bytes) else encode(record)


def _weight(change: Change, data: bytes) -> int:
    return CHANGE_OVERHEAD_BYTES + len(change.node.encode()) + len(data)


def _require_room(encoded: list[tuple[Change, bytes]]) -> None:
    if (size := sum(_weight(*pair) for pair in encoded)) > MAX_TRANSACTION_BYTES:
        largest, data = max(encoded, key=lambda pair: len(pair[1]))
        raise HypercellError(
            Code.LIMIT_EXCEEDED,
            f"a change to the catalog takes {size} bytes, and the limit is {MAX_TRANSACTION_BYTES};"
            f" the largest of its {len(encoded)} parts is {largest.node}, with {len(data)}",
        )
