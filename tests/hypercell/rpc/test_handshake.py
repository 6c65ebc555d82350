"""Releases that cannot work together refuse each other by name, and run none of each other's calls."""

import asyncio
import contextlib

import pytest
from msgspec import msgpack

from hypercell.catalog import records
from hypercell.catalog.connection import Delete
from hypercell.catalog.records import MemberRecord
from hypercell.model.errors import Code, Unavailable
from hypercell.model.release import RELEASE, series_of
from hypercell.rpc.address import split_address
from hypercell.rpc.channel import Channel
from hypercell.rpc.handshake import ReleaseMismatch, greeting
from hypercell.rpc.kernels.message import frame
from hypercell.rpc.server import RpcServer
from hypercell.storage.dfs import DfsClient
from hypercell_dfsbroker.local.backend import LocalBackend
from hypercell_dfsbroker.server import BrokerServer
from hypercell_idl.dfsbroker import ListLogs
from tests.support.crashfs import CrashFs
from tests.support.local import LocalCluster
from tests.support.waiting import PATIENCE

PATCH = "{}.{}.99".format(*series_of(RELEASE))
# How the first release's members, to a service and to a user, and its DFS broker answer the greeting.
FIRST_REPLIES = [(0, None), (Code.ACCESS_DENIED.value, "for services only"), (0, {"is_remote": False})]


async def read_frame(reader):
    return msgpack.decode(await reader.readexactly(int.from_bytes(await reader.readexactly(4))))


@contextlib.asynccontextmanager
async def server_that_answers(code, result):
    """Yield its address, and the calls that it got."""

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                id, call = await read_frame(reader)
                calls.append(call)
                writer.write(frame((id, code, result) if id == 0 else (id, 0, [])))

    calls = []
    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", calls


def test_the_greeting_never_changes():
    assert [msgpack.decode(greeting(to_storage=each)[4:]) for each in (False, True)] == [
        [0, ["ReloadRights", RELEASE]],
        [0, ["Describe", RELEASE]],
    ]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        *((each, f"runs 0.1.0, .*; use 0.1.0 here, or stop the whole cluster .* {RELEASE}") for each in FIRST_REPLIES),
        ((0, "10.0.0"), "runs 10.0.0, .*; upgrade this program to 10.0.0"),
    ],
)
async def test_a_caller_refuses_a_server_at_once_and_sends_it_no_call(reply, message):
    async with server_that_answers(*reply) as (address, calls):
        with pytest.raises(ReleaseMismatch, match=f"this program is Hypercell {RELEASE}, and .*{address} {message}"):
            await DfsClient.connect(address, 10 * PATIENCE)
        assert calls == [["Describe", RELEASE]]


async def test_calls_that_time_out_before_the_greeting_is_answered_are_never_sent():
    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            await read_frame(reader)
            await thawed.wait()
            writer.write(frame((0, 0, RELEASE)))
            while True:
                received.append(id := (await read_frame(reader))[0])
                writer.write(frame((id, 0, [])))

    thawed, received = asyncio.Event(), []
    with (
        contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server,
        contextlib.closing(Channel(f"127.0.0.1:{server.sockets[0].getsockname()[1]}")) as channel,
    ):
        first = channel.call(ListLogs(), PATIENCE)
        with pytest.raises(Unavailable):
            await channel.call(ListLogs(), 0)
        third = channel.call(ListLogs(), PATIENCE)
        thawed.set()
        assert (await first, await third, received) == ([], [], [1, 3])


async def test_a_caller_works_with_another_patch_release():
    async with server_that_answers(0, PATCH) as (address, _):
        with contextlib.closing(Channel(address)) as channel:
            assert await channel.call(ListLogs(), PATIENCE) == []


@pytest.mark.parametrize("release", ["0.1.0", "10.0.0", PATCH])
async def test_a_server_refuses_each_call_by_name(release):
    served = []
    rpc = RpcServer({ListLogs: lambda call: served.append(call) or []})
    await rpc.listen("127.0.0.1:0")
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(rpc.close)
        broker = stack.enter_context(contextlib.closing(BrokerServer(LocalBackend(CrashFs().mount()))))
        for address in (rpc.address, broker.address):
            reader, writer = await asyncio.open_connection(*split_address(address))
            stack.callback(writer.close)
            if release != "0.1.0":
                writer.write(frame((0, ("Describe", release))))
                assert await read_frame(reader) == [0, 0, RELEASE]
            for id, call in enumerate([["ListLogs"]] if release == PATCH else [["ListLogs"], ["Unknown", 1]], 1):
                writer.write(frame((id, call)))
                reply = await read_frame(reader)
                if release == PATCH:
                    assert reply == [id, 0, []]
                else:
                    assert reply[:2] == [id, Code.BAD_CONFIGURATION]
                    assert (
                        f"this program is Hypercell {release}, and the server that it called runs {RELEASE}" in reply[2]
                    )
    assert len(served) == (release == PATCH)


async def test_a_live_member_of_another_release_keeps_others_out_and_a_dead_one_does_not():
    async with LocalCluster() as cluster:
        async with server_that_answers(0, None) as (address, _):
            node = await cluster.catalog.create_member(f"{records.MASTERS}/old-", MemberRecord("old", address))
            for join in (cluster.connect, cluster.start_gateway, lambda: cluster.start("rs2")):
                with pytest.raises(ReleaseMismatch, match=f"{RELEASE}, and old at {address} runs 0.1.0"):
                    await join()
            assert len(await cluster.catalog.children(records.SERVERS)) == 1
        await cluster.catalog.commit([Delete(node)])
        await cluster.catalog.create_member(f"{records.MASTERS}/old-", MemberRecord("old", "127.0.0.1:1"))
        await cluster.connect()
