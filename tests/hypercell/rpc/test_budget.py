"""The budget by itself, and under an RPC server."""

import asyncio
import contextlib
import random
import socket
from functools import partial

import pytest

from hypercell.model.errors import Code, Unavailable
from hypercell.model.limits import KIB, MIB
from hypercell.rpc.address import split_address
from hypercell.rpc.channel import Channel
from hypercell.rpc.frame_reader import GROWTH, LENGTH
from hypercell.rpc.handshake import greeting
from hypercell.rpc.kernels.message import frame
from hypercell.rpc.server import RpcServer
from hypercell.runtime import budget as budget_module
from hypercell.runtime.budget import FREE_BYTES, LEAST_PROGRESS_BYTES, SMALL_BYTES, STALL_TICKS, Budget, Claim
from hypercell_idl.call import Call
from tests.support.budgets import be_patient, lose_patience, narrow_socket, peak_of
from tests.support.waiting import until

CAPACITY = 8 * MIB
LARGE = 12 * MIB  # which no socket buffer holds


@pytest.mark.parametrize("seed", range(10))
def test_claims_that_grow_in_any_order_stay_bounded_and_all_get_served(seed):
    rng, budget = random.Random(seed), Budget(CAPACITY)
    sizes = [100, 100 * KIB, MIB, 3 * MIB, LARGE]
    steps = {Claim(budget): sorted(rng.choices(sizes, k=rng.randint(1, 4))) for _ in range(200)}
    while steps:
        claim = rng.choice([claim for claim in steps if not claim.is_waiting or rng.random() < 0.001] or [None])
        assert claim, "all claims wait for each other"
        if claim.is_waiting or not steps[claim]:
            claim.release()
            del steps[claim]
        elif not claim.try_hold(size := steps[claim].pop(0)):
            claim.hold_then(size, lambda: None)
        assert budget.held <= CAPACITY + LARGE + CAPACITY // 4 + SMALL_BYTES
    assert (budget.held, budget.waiting) == (0, 0)


def test_large_claims_are_served_in_order_and_small_ones_pass_them():
    budget, served = Budget(CAPACITY), []
    fitting, overdrawn, *waiting = (Claim(budget) for _ in range(5))
    assert fitting.try_hold(5 * MIB)
    assert overdrawn.try_hold(LARGE)
    for claim, size in zip(waiting, [LARGE, 3 * MIB, 3 * MIB], strict=True):
        assert not claim.try_hold(size)
        claim.hold_then(size, partial(served.append, claim))
    assert Claim(budget).try_hold(MIB)
    overdrawn.release()
    assert served == waiting[:2]
    fitting.release()
    assert served == waiting


class Store(Call[int]):
    bulk = "data"

    data: memoryview


class Fetch(Call[bytes]):
    repeatable = True

    size: int


@contextlib.asynccontextmanager
async def serving():
    """Stores end once `server.may_store` is set."""

    async def store(call):
        server.stores += 1
        await server.may_store.wait()
        return len(call.data)

    server = RpcServer({Store: store, Fetch: lambda call: bytes(call.size)}, capacity=CAPACITY)
    server.may_store, server.stores = asyncio.Event(), 0
    await server.listen("127.0.0.1:0")
    with contextlib.ExitStack() as stack:
        server.dial = lambda: stack.enter_context(contextlib.closing(Channel(server.address)))
        server.raw = lambda: stack.enter_context(narrow_socket(server.address))
        try:
            yield server
        finally:
            await server.close()


async def test_large_calls_wait_for_room_and_smaller_ones_of_the_same_callers_do_not(monkeypatch):
    be_patient(monkeypatch)
    async with serving() as server:
        requests, data = server.budgets.requests, memoryview(bytes(LARGE))
        peak, channels = peak_of(monkeypatch, requests), [server.dial() for _ in range(12)]
        stores = [channel.call_in_any_order(Store(data), 60) for channel in channels]
        await until(lambda: requests.waiting == len(channels) - 1)
        medium = channels[-1].call_in_any_order(Store(data[:MIB]), 60)
        assert await channels[-1].call_in_any_order(Fetch(1), 60) == b"\0"
        await until(lambda: server.stores == 2)
        server.may_store.set()
        assert await asyncio.gather(medium, *stores) == [MIB, *[LARGE] * len(channels)]
        assert peak() <= CAPACITY + LARGE + MIB + KIB
        assert requests.held == 0


async def test_a_sender_that_stalls_holds_only_what_it_sent_and_only_until_others_need_it(monkeypatch):
    be_patient(monkeypatch)
    async with serving() as server:
        requests, data = server.budgets.requests, memoryview(bytes(LARGE))
        server.may_store.set()
        for size in [KIB, 20 * KIB] * 10:
            server.raw().sendall(LENGTH.pack(200 * MIB) + bytes(size))
        await until(lambda: requests.held == 10 * GROWTH * 20 * KIB)
        assert await server.dial().call(Store(data), 60) == LARGE
        stalled = server.raw()
        await asyncio.to_thread(stalled.sendall, LENGTH.pack(200 * MIB) + data)
        await until(lambda: requests.held >= LARGE)
        waiting = server.dial().call(Store(data), 60)
        await until(lambda: requests.waiting)
        lose_patience(monkeypatch)
        assert await waiting == LARGE
        assert len(server.connections) < 20 + 3


async def test_replies_that_no_one_reads_are_bounded_and_hold_others_up_only_for_a_while(monkeypatch):
    be_patient(monkeypatch)
    async with serving() as server:
        replies, channel = server.budgets.replies, server.dial()
        peak = peak_of(monkeypatch, replies)
        for _ in range(3):
            server.raw().sendall(greeting() + frame((1, Fetch(LARGE))) * 4)
        await until(lambda: replies.waiting == 11)
        large = channel.call(Fetch(LARGE), 60)
        assert await channel.call(Fetch(MIB), 60) == bytes(MIB)
        assert not large.done()
        lose_patience(monkeypatch)
        assert await large == bytes(LARGE)
        assert peak() <= LARGE + MIB + KIB
        await until(lambda: replies.held == 0)


async def test_a_slow_reader_is_credited_with_what_leaves_the_sockets_buffer(monkeypatch):
    monkeypatch.setattr(budget_module, "TICK_SECONDS", 3600)  # the test gives the ticks
    async with serving() as server:
        with socket.create_connection(split_address(server.address)) as peer, peer.makefile("rb") as reader:
            peer.sendall(greeting() + frame((1, Fetch(4 * LARGE))))
            await until(lambda: server.budgets.replies.held)
            (connection,) = server.connections
            waiting = server.dial().call(Fetch(LARGE), 60)
            await until(lambda: server.budgets.replies.waiting)
            for _ in range(3 * STALL_TICKS):
                await asyncio.to_thread(reader.read, 3 * LEAST_PROGRESS_BYTES // STALL_TICKS)
                connection._tick()
                assert not connection.transport.is_closing()
            for _ in range(3 * STALL_TICKS):
                connection._tick()
            assert await waiting == bytes(LARGE)


async def test_a_small_reply_does_not_wait_for_all_the_large_ones_that_were_asked_for_before():
    async with serving() as server:
        channel, order = server.dial(), []
        calls = [channel.call(Fetch(3 * MIB), 60) for _ in range(50)]
        await calls[0]
        calls.append(small := channel.call(Fetch(1), 60))
        for call in calls:
            call.add_done_callback(order.append)
        await asyncio.wait(calls)
        assert order.index(small) < 25


async def test_small_calls_that_pile_up_are_refused_but_not_those_of_other_callers():
    async with serving() as server:
        channel, data = server.dial(), memoryview(bytes(FREE_BYTES // 2))
        stores = [channel.call(Store(data), 60) for _ in range(2 * CAPACITY // len(data))]
        with pytest.raises(Unavailable, match="too many calls"):
            await stores[-1]
        assert await server.dial().call(Fetch(1), 60) == b"\0"
        server.may_store.set()
        outcomes = await asyncio.gather(*stores, return_exceptions=True)
        assert CAPACITY // 2 < outcomes.count(len(data)) * len(data) <= CAPACITY
        assert server.room_for_small_calls == CAPACITY


async def test_a_call_that_times_out_before_its_turn_is_never_sent():
    async with serving() as server:
        channel, data = server.dial(), memoryview(bytes(LARGE))
        stores = [channel.call(Store(data), 60) for _ in range(3)]
        await until(lambda: server.budgets.requests.waiting)
        with pytest.raises(Unavailable) as caught:
            await channel.call(Store(data), 0.01)
        assert caught.value.code is Code.BUSY
        server.may_store.set()
        await asyncio.gather(*stores, channel.call(Fetch(1), 60))
        assert server.stores == 3
