"""A session with hyperspace, from the bytes of its requests to the tree that they leave."""

import struct

from msgspec import msgpack

from hypercell.runtime.budget import Budgets
from hypercell.runtime.clock import Clock
from hypercell_hyperspace.connection import Connection
from hypercell_hyperspace.protocol import Op, Request, acl, buffer, string
from hypercell_hyperspace.sessions import Sessions
from hypercell_hyperspace.store import Store
from hypercell_hyperspace.tree import EMPTY, OPEN_ACL, Session, Transaction, Tree
from tests.fuzz.fuzzer import Fuzzer, Refused, Wire, framed
from tests.fuzz.mutation import in_pieces, mutated

HELLO = struct.pack(">iqiq", 0, 0, 10_000, 0) + buffer(bytes(16))
ANY = struct.pack(">i", -1)


def _create(op, path, flags):
    return op, string(path) + buffer(b"data") + acl(OPEN_ACL) + struct.pack(">i", flags)


_PARTS = [
    *(_create(Op.CREATE, path, flags) for path, flags in [("/a", 0), ("/a/b", 1), ("/a/", 2), ("/c", 0)]),
    _create(Op.CREATE2, "/a/c", 3),
    (Op.SET_DATA, string("/a") + buffer(None) + ANY),
    (Op.CHECK, string("/a") + bytes(4)),
    *((Op.DELETE, string(path) + ANY) for path in ("/a", "/a/b", "/c")),
]
_OTHERS = [
    *((op, string("/a") + b"\1") for op in (Op.EXISTS, Op.GET_DATA, Op.GET_CHILDREN, Op.GET_CHILDREN2)),
    *((op, string("/a")) for op in (Op.GET_ACL, Op.SYNC, Op.AUTH, Op.PING, Op.CLOSE, Op.HELLO)),
    (Op.SET_ACL, string("/a") + acl(OPEN_ACL) + ANY),
]


def _request(rng):
    if rng.random() < 0.8:
        return rng.choice(_PARTS + _OTHERS)
    parts = (struct.pack(">i?i", op, False, -1) + arguments for op, arguments in rng.choices(_PARTS, k=3))
    return Op.MULTI, b"".join(parts) + struct.pack(">i?i", -1, True, -1)


def mutated_session(rng):
    requests = [_PARTS[0], *(_request(rng) for _ in range(4))]
    messages = [HELLO, *(struct.pack(">ii", xid, op) + arguments for xid, (op, arguments) in enumerate(requests))]
    if rng.random() < 0.2:
        return in_pieces(rng, mutated(rng, framed(*messages)))
    at = rng.randrange(len(messages))
    messages[at] = mutated(rng, messages[at], messages)
    return in_pieces(rng, framed(*messages))


class _Journal:
    """Replays at once what it is given, as the next start would."""

    wants_snapshot = False

    def __init__(self):
        self.replayed = Tree(EMPTY)

    def append(self, transactions):
        for transaction in msgpack.decode(msgpack.encode(transactions), type=list[Transaction]):
            self.replayed.apply(transaction)

    def write_snapshot(self, snapshot):
        assert snapshot == self.replayed.snapshot()


async def check_session(pieces):
    clock = Clock()
    store = Store(_Journal(), Tree(EMPTY), clock)
    connection = Connection(store, Sessions([], clock), set(), Budgets.of())
    wire = Wire(connection)

    def stop_when_idle(*_):
        if connection._writes:
            store.submit(Session(1, b"", 0), Request(Op.SYNC, "/"), stop_when_idle)
        else:
            store.stop()

    try:
        wire.deliver(pieces)
        stop_when_idle()
        await store.run()
    finally:
        connection.connection_lost(None)
    if wire.is_closing():
        raise Refused


FUZZERS = {"zookeeper": Fuzzer(mutated_session, check_session, 600)}
