"""ZooKeeper's rules for writes, applied to a batch that is not on disk yet."""

from __future__ import annotations

import re
from collections import ChainMap
from typing import NamedTuple

from hypercell.rpc.credentials import Peer
from hypercell_hyperspace import protocol
from hypercell_hyperspace.access import Permission, permits
from hypercell_hyperspace.protocol import EPHEMERAL, SEQUENTIAL, Op, Request, Status
from hypercell_hyperspace.tree import (
    AclSet,
    Created,
    DataSet,
    Deleted,
    Node,
    NodeChange,
    Session,
    SessionClosed,
    SessionOpened,
    Transaction,
    Tree,
    effects,
    split,
)

_PATH = re.compile(r"/|(/(?!\.\.?(/|\Z))[^/\x00-\x1f\x7f-\x9f\ud800-\uf8ff\ufff0-\U0010ffff]+)+")


class Outcome(NamedTuple):
    status: Status
    result: bytes = b""
    transaction: Transaction | None = None  # None if nothing changes


class _Refused(Exception):
    def __init__(self, status: Status) -> None:
        self.status = status


class Draft:
    """An overlay on the tree: each write sees the ones before it, and no reader sees any."""

    _transaction: Transaction  # of the current request
    _peer: Peer  # who sent it

    def __init__(self, tree: Tree, time_ms: int) -> None:
        self._tree = tree
        self._time_ms = time_ms
        self._zxid = tree.zxid
        self._nodes: ChainMap[str, Node | None] = ChainMap({}, {})  # changed by this request; by earlier ones
        self._open: dict[int, bool] = {}  # sessions that the batch opens or closes

    def perform(self, session: Session, request: Request, peer: Peer) -> Outcome:
        """Carry out a request whole or not at all."""
        if peer.user is not None and request.op not in (Op.HELLO, Op.SYNC, Op.CLOSE):
            return Outcome(Status.NO_AUTH)
        self._peer = peer
        self._transaction = Transaction(self._zxid + 1, self._time_ms, [])
        changes, pending = self._transaction.changes, self._nodes.maps[0]
        try:
            result = self._dispatch(session.id, request)
        except _Refused as refusal:
            return Outcome(refusal.status)
        self._nodes.maps[1].update(pending)
        pending.clear()
        is_open = self._open.get(session.id, session.id in self._tree.sessions)
        if request.op == Op.CLOSE and is_open:
            changes.append(SessionClosed(session.id))
            self._open[session.id] = False
        elif not is_open and (changes or request.op == Op.HELLO):
            # A session that began while the disk was full is recorded with its first change.
            changes.insert(0, SessionOpened(session))
            self._open[session.id] = True
        if not changes:
            return Outcome(Status.OK, result)
        self._zxid += 1
        return Outcome(Status.OK, result, self._transaction)

    def _dispatch(self, session: int, request: Request) -> bytes:
        """Return the encoded result. Every operation makes its checks before its change."""
        path = request.path
        match request.op:
            case Op.CREATE:
                return protocol.string(self._create(session, request))
            case Op.CREATE2:
                path = self._create(session, request)
                return protocol.string(path) + protocol.stat(self._node(path))
            case Op.DELETE:
                self._delete(request)
            case Op.CHECK:
                self._permit(path, Permission.READ)
                self._check(request)
            case Op.SET_DATA:
                self._permit(path, Permission.WRITE)
                self._check(request)
                self._change(DataSet(path, request.data))
                return protocol.stat(self._node(path))
            case Op.SET_ACL:
                _require(bool(request.acl), Status.INVALID_ACL)
                self._permit(path, Permission.ADMIN)
                _require(protocol.is_version(request.version, self._node(path).acl_version), Status.BAD_VERSION)
                self._change(AclSet(path, request.acl))
                return protocol.stat(self._node(path))
            case Op.MULTI:
                return self._multi(session, request.parts)
            case Op.SYNC:
                return protocol.string(path)
            case Op.CLOSE:
                self._delete_ephemerals(session)
        return b""

    def _create(self, session: int, request: Request) -> str:
        sequential = request.flags & SEQUENTIAL
        _require(0 <= request.flags <= EPHEMERAL | SEQUENTIAL, Status.UNIMPLEMENTED)
        _require(bool(_PATH.fullmatch(request.path + ("0" if sequential else ""))), Status.BAD_ARGUMENTS)
        _require(bool(request.acl), Status.INVALID_ACL)
        parent = self._permit(split(request.path)[0], Permission.CREATE)
        path = f"{request.path}{parent.children_ever:010d}" if sequential else request.path
        _require(self._find(path) is None, Status.NODE_EXISTS)
        _require(not parent.owner, Status.NO_CHILDREN_FOR_EPHEMERALS)
        self._change(Created(path, request.data, request.acl, session if request.flags & EPHEMERAL else 0))
        return path

    def _delete(self, request: Request) -> None:
        _require(request.path != "/", Status.BAD_ARGUMENTS)
        self._permit(split(request.path)[0], Permission.DELETE)
        self._check(request)
        _require(not self._node(request.path).children, Status.NOT_EMPTY)
        self._change(Deleted(request.path))

    def _check(self, request: Request) -> None:
        _require(protocol.is_version(request.version, self._node(request.path).version), Status.BAD_VERSION)

    def _permit(self, path: str, permission: Permission) -> Node:
        _require(permits(node := self._node(path), self._peer, permission), Status.NO_AUTH)
        return node

    def _multi(self, session: int, parts: tuple[Request, ...]) -> bytes:
        results: list[tuple[int, bytes]] = []
        try:
            for part in parts:
                results.append((part.op, self._dispatch(session, part)))
        except _Refused as refusal:
            self._nodes.maps[0].clear()
            self._transaction.changes.clear()
            return protocol.multi_failure(len(parts), len(results), refusal.status)
        return protocol.multi_results(results)

    def _delete_ephemerals(self, session: int) -> None:
        for path in sorted({*self._tree.ephemerals.get(session, ()), *self._nodes}):
            node = self._find(path)
            if node and node.owner == session:
                self._change(Deleted(path))

    def _change(self, change: NodeChange) -> None:
        self._transaction.changes.append(change)
        self._nodes.update(effects(change, self._transaction, self._node))

    def _find(self, path: str) -> Node | None:
        return self._nodes.get(path, self._tree.nodes.get(path))

    def _node(self, path: str) -> Node:
        node = self._find(path)
        if node is None:
            raise _Refused(Status.NO_NODE)
        return node


def _require(condition: bool, otherwise: Status) -> None:
    if not condition:
        raise _Refused(otherwise)
