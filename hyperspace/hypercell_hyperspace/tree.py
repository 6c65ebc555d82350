"""The durable state: nodes and sessions, and the changes that take it from one zxid to the next.

The journal stores these structs as arrays, so the order of their fields is part of its format.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

Acl = tuple[tuple[int, str, str], ...]  # (permissions, scheme, id)
OPEN_ACL: Acl = ((31, "world", "anyone"),)


class Stored(Struct, frozen=True, array_like=True, gc=False):
    """Immutable, so that a draft or a snapshot can share it with the tree."""


class Node(Stored, frozen=True):
    data: bytes | None
    acl: Acl
    owner: int  # the session of an ephemeral node, or 0
    czxid: int
    mzxid: int
    pzxid: int
    ctime_ms: int
    mtime_ms: int
    version: int = 0
    acl_version: int = 0
    children: int = 0
    children_ever: int = 0  # the number that the next sequential child gets


class Session(Stored, frozen=True):
    id: int
    password: bytes
    timeout_ms: int


class Created(Stored, frozen=True, tag=1):
    path: str
    data: bytes | None
    acl: Acl
    owner: int


class Deleted(Stored, frozen=True, tag=2):
    path: str


class DataSet(Stored, frozen=True, tag=3):
    path: str
    data: bytes | None


class AclSet(Stored, frozen=True, tag=4):
    path: str
    acl: Acl


class SessionOpened(Stored, frozen=True, tag=5):
    session: Session


class SessionClosed(Stored, frozen=True, tag=6):
    id: int


NodeChange = Created | Deleted | DataSet | AclSet
Change = NodeChange | SessionOpened | SessionClosed


class Transaction(Stored, frozen=True):
    zxid: int
    time_ms: int
    changes: list[Change]


class Snapshot(Stored, frozen=True):
    zxid: int
    nodes: dict[str, Node]
    sessions: list[Session]


EMPTY = Snapshot(0, {"/": Node(b"", OPEN_ACL, 0, 0, 0, 0, 0, 0)}, [])


def split(path: str) -> tuple[str, str]:
    """Return a path's parent and its last name."""
    parent, _, name = path.rpartition("/")
    return parent or "/", name


def effects(change: NodeChange, at: Transaction, node: Callable[[str], Node]) -> Iterator[tuple[str, Node | None]]:
    """Yield what a valid change makes of each node that it touches; None is a deleted one."""
    path, zxid, time_ms = change.path, at.zxid, at.time_ms
    above = split(path)[0]
    if isinstance(change, Created):
        parent = node(above)
        yield path, Node(change.data, change.acl, change.owner, zxid, zxid, zxid, time_ms, time_ms)
        yield above, replace(parent, pzxid=zxid, children=parent.children + 1, children_ever=parent.children_ever + 1)
    elif isinstance(change, Deleted):
        parent = node(above)
        yield path, None
        yield above, replace(parent, pzxid=zxid, children=parent.children - 1)
    elif isinstance(change, DataSet):
        old = node(path)
        yield path, replace(old, data=change.data, version=old.version + 1, mzxid=zxid, mtime_ms=time_ms)
    else:
        old = node(path)
        yield path, replace(old, acl=change.acl, acl_version=old.acl_version + 1)


class Tree:
    """What readers see. It holds only transactions that are on disk."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.zxid = snapshot.zxid
        self.nodes: dict[str, Node] = {}
        self.sessions = {session.id: session for session in snapshot.sessions}
        self.children: defaultdict[str, set[str]] = defaultdict(set)  # names, by parent
        self.ephemerals: defaultdict[int, set[str]] = defaultdict(set)  # paths, by session
        for path, node in snapshot.nodes.items():
            self._put(path, node)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.zxid, dict(self.nodes), list(self.sessions.values()))

    def apply(self, transaction: Transaction) -> None:
        self.zxid = transaction.zxid
        for change in transaction.changes:
            if isinstance(change, SessionOpened):
                self.sessions[change.session.id] = change.session
            elif isinstance(change, SessionClosed):
                del self.sessions[change.id]
                self.ephemerals.pop(change.id, None)
            else:
                for path, node in effects(change, transaction, self.nodes.__getitem__):
                    if node is None:
                        self._remove(path)
                    else:
                        self._put(path, node)

    def _put(self, path: str, node: Node) -> None:
        if path not in self.nodes and path != "/":
            parent, name = split(path)
            self.children[parent].add(name)
            if node.owner:
                self.ephemerals[node.owner].add(path)
        self.nodes[path] = node

    def _remove(self, path: str) -> None:
        parent, name = split(path)
        self.children[parent].remove(name)
        self.children.pop(path, None)
        if owner := self.nodes.pop(path).owner:
            self.ephemerals[owner].remove(path)
