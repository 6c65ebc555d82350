"""Prepared statements with bad values and forged paging states, through a gateway and a range server."""

import contextlib
import random
import zlib
from uuid import UUID

from msgspec import msgpack

from hypercell.cql import errors, paging
from tests.cqlbroker.rig import int32, local_gateway
from tests.fuzz.fuzzer import Fuzzer, Refused
from tests.fuzz.mutation import mutated, mutated_value
from tests.support import cql_wire as wire

TABLE_ID = bytes(range(16))
TABLE = f"""CREATE TABLE k.f (p int, c int, d text, s int STATIC, n varint, l list<int>, m map<int, text>,
    PRIMARY KEY (p, c, d)) WITH ID = {UUID(bytes=TABLE_ID)}"""
ONE = int32(1)
LIST = int32(2) + wire.value(ONE) * 2
MAP = ONE + wire.value(ONE) + wire.value("v")
KEY = "p = ? AND c = ? AND d = ?"
INSERT = "INSERT INTO k.f (p, c, d, n, l, m) VALUES (?, ?, ?, ?, ?, ?) USING TTL ? AND TIMESTAMP ?"
VALUES = {
    INSERT: [ONE, ONE, b"d", b"\1", LIST, MAP, int32(1000), bytes(8)],
    f"UPDATE k.f SET l = l + ?, m[?] = ? WHERE {KEY}": [LIST, ONE, b"v", ONE, ONE, b"d"],
    f"UPDATE k.f SET l[?] = ?, s = ? WHERE {KEY} IF n >= ?": [int32(0), ONE, ONE, ONE, ONE, b"d", b"\0"],
    "DELETE FROM k.f WHERE p = ? AND c = ? AND d > ?": [int32(9), ONE, b"d"],
    "SELECT * FROM k.f WHERE p = ? AND c >= ? LIMIT ?": [ONE, ONE, int32(5)],
    "SELECT count(*) FROM k.f WHERE p IN ? AND m CONTAINS ? ALLOW FILTERING": [LIST, b"v"],
}
PAGED = [
    "SELECT * FROM k.f",
    "SELECT * FROM k.f WHERE p = 1 ORDER BY c DESC",
    "SELECT * FROM k.f WHERE p IN (0, 1, 2) PER PARTITION LIMIT 3 LIMIT 7",
    "SELECT * FROM k.f WHERE token(p) > 0 AND n = 1 ALLOW FILTERING",
    "SELECT DISTINCT p, s FROM k.f",
    "SELECT p, c, count(*) FROM k.f GROUP BY p, c",
]
REFUSALS = (errors.InvalidRequest, errors.ProtocolError)


@contextlib.asynccontextmanager
async def filled_table():
    """Give a connection, each statement as prepared, and the state after the first page of each paged one."""
    async with local_gateway() as (_, _, client):
        await client.run(TABLE)
        prepared = {text: await client.prepared(text) for text in [*VALUES, *PAGED]}
        rows = [[int32(n % 5), int32(n % 4), *VALUES[INSERT][2:]] for n in range(20)]
        await client.call([client.execute(prepared[INSERT], row) for row in rows])
        states = {text: (await client.run(text, page_size=2)).decoded().paging_state for text in PAGED}
        yield client, prepared, states


def make_values(rng):
    text, values = rng.choice([*VALUES.items()])
    values = [*values]
    values[rng.randrange(len(values))] = None if rng.random() < 0.1 else mutated(rng, rng.choice(values))
    data = wire.value_list(mutated_value(rng, VALUES[text]) if rng.random() < 0.7 else values)
    return text, mutated(rng, data) if rng.random() < 0.2 else data, rng.random() < 0.3


async def check_values(setting, given):
    (client, prepared, _), (text, data, in_batch) = setting, given
    id = wire.string(prepared[text].id)
    if in_batch:
        request = wire.BATCH, bytes([wire.UNLOGGED]) + wire.short(2) + (b"\1" + id + data) * 2 + client.options()
    else:
        request = wire.EXECUTE, id + wire.short(1) + b"\1" + data
    judge(await client.ask(request))


def make_state(rng):
    return rng.choice(PAGED), rng.randrange(2**32)


async def check_state(setting, given):
    """Most states get a right checksum, as a forger would give them."""
    (client, prepared, states), (text, seed) = setting, given
    rng = random.Random(seed)
    state = states[text if rng.random() < 0.7 else rng.choice(PAGED)]
    if rng.random() < 0.7:
        body = bytes([paging.VERSION]) + msgpack.encode(mutated_value(rng, msgpack.decode(state[1:-4])))
    else:
        body = mutated(rng, state[:-4])
    checksum = zlib.crc32(TABLE_ID + body).to_bytes(4) if rng.random() < 0.9 else state[-4:]
    judge(await client.ask(client.execute(prepared[text], page_size=2, paging_state=body + checksum)))


def judge(reply):
    if reply.error in (*REFUSALS, errors.Unprepared):
        raise Refused
    assert not reply.error, reply.cause


FUZZERS = {
    "cql-executions": Fuzzer(make_values, check_values, 300, filled_table),
    "cql-paging-states": Fuzzer(make_state, check_state, 300, filled_table),
}
