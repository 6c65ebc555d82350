import asyncio
import contextlib
import random
import socket

import pytest
from msgspec import msgpack

from hypercell.client.writer import REFUSALS
from hypercell.model.errors import Code, Corrupt, Unavailable
from hypercell.rpc.address import split_address
from hypercell.rpc.channel import Channel
from hypercell.rpc.frame_reader import GROWTH, LENGTH, MAX_PREALLOCATED_BYTES, RECEIVE_BYTES
from hypercell.rpc.frames import FrameProtocol
from hypercell.rpc.kernels.message import UNCOPIED_BYTES, frame, pieces
from hypercell.rpc.server import RpcServer
from hypercell_idl.call import Call
from hypercell_idl.dfsbroker import AppendFile, AppendLog
from hypercell_idl.rangeserver import InsideRow, Page, Progress
from tests.support.storage import fails_with
from tests.support.streams import deliver


class Echo(Call[bytes]):
    data: bytes


class Hang(Call[None]):
    pass


class Fail(Call[None]):
    on_purpose: bool


def fail(call):
    raise Corrupt("on purpose") if call.on_purpose else KeyError("a bug")


async def hang(call):
    await asyncio.Event().wait()


@contextlib.asynccontextmanager
async def connected():
    server = RpcServer({Echo: lambda call: call.data, Hang: hang, Fail: fail})
    await server.listen("127.0.0.1:0")
    channel = Channel(server.address)
    try:
        yield server, channel
    finally:
        channel.close()
        await server.close()


async def test_a_caller_on_the_servers_machine_takes_its_unix_socket_until_that_closes():
    async with connected() as (server, channel):
        by_name = Channel(server.address.replace("127.0.0.1", "localhost"))
        for each in (channel, by_name):
            assert await each.call(Echo(b"x" * 3_000_000), 60) == b"x" * 3_000_000
        families = {connection.transport.get_extra_info("socket").family for connection in server.connections}
        assert families == {socket.AF_UNIX, socket.AF_INET}
        by_name.close()
    with pytest.raises(Unavailable, match="refused"):
        await channel.call(Echo(b""), 60)


@pytest.mark.parametrize("seed", range(5))
def test_frames_come_out_whole_however_the_stream_is_cut(seed):
    rng, received = random.Random(seed), []
    frames = [rng.randbytes(rng.choice([0, 1, 5, 300, RECEIVE_BYTES - 4, 100_000])) for _ in range(100)]
    stream = b"".join(LENGTH.pack(len(frame)) + frame for frame in frames)
    protocol = FrameProtocol(100_000)
    protocol.frame_received = received.append  # the views have to outlast later bytes
    while stream:
        size = rng.choice([1, 2, 7, 500, 70_000])
        deliver(protocol, stream[:size])
        stream = stream[size:]
    assert received == frames


@pytest.mark.parametrize(
    "length", [MAX_PREALLOCATED_BYTES, MAX_PREALLOCATED_BYTES + 1, GROWTH * MAX_PREALLOCATED_BYTES + 1]
)
def test_a_long_frame_gets_room_as_its_bytes_come(length):
    rng, received = random.Random(length), []
    body = rng.randbytes(length)
    stream = LENGTH.pack(length) + body + LENGTH.pack(4) + b"next"
    protocol = FrameProtocol(length)
    protocol.frame_received = received.append
    sent = 0
    while sent < len(stream):
        piece = stream[sent : sent + rng.choice([1, 4, 70_000, 900_000])]
        deliver(protocol, piece)
        sent += len(piece)
        assert len(protocol.get_buffer(-1).obj) <= max(MAX_PREALLOCATED_BYTES, GROWTH * sent)
    assert [bytes(frame) for frame in received] == [body, b"next"]


@pytest.mark.parametrize("size", [0, UNCOPIED_BYTES - 1, UNCOPIED_BYTES])
def test_a_large_field_is_sent_in_place_with_the_same_bytes(size):
    data = random.Random(0).randbytes(size)
    page = Page(data, Progress(1, 2, 3, 4, InsideRow(5, 6, 7)), (b"row", 1, b""), False)
    for message in (1, AppendFile(data)), (2, AppendLog("log", 1, 2, data, True)), (3, 0, page):
        parts = pieces(*message)
        assert msgpack.decode(b"".join(parts)[4:]) == msgpack.decode(frame(message)[4:])
        assert LENGTH.unpack_from(parts[0]) == (sum(map(len, parts)) - 4,)
        assert all(parts)
        assert any(part is data for part in parts) == (size == UNCOPIED_BYTES)


async def test_thousands_of_calls_in_one_turn_each_get_their_own_reply():
    async with connected() as (_, channel):
        sent = [b"%d" % number for number in range(5000)]
        for _ in range(2):  # while it connects, and once it has
            assert await asyncio.gather(*(channel.call(Echo(data), 60) for data in sent)) == sent


async def test_calls_overtake_one_that_hangs_and_that_one_times_out():
    async with connected() as (_, channel):
        hanging, large = channel.call(Hang(), 0.2), random.Random(0).randbytes(5_000_000)
        assert await asyncio.gather(channel.call(Echo(large), 60), channel.call(Echo(b""), 60)) == [large, b""]
        with pytest.raises(Unavailable, match="no reply in time"):
            await hanging


async def test_errors_keep_their_kind_and_a_bug_harms_only_its_call():
    async with connected() as (_, channel):
        with pytest.raises(Corrupt, match="on purpose"):
            await channel.call(Fail(True), 60)
        with fails_with(Code.FAILED_EXPECTATION, "a bug"):
            await channel.call(Fail(False), 60)
        assert await channel.call(Echo(b"x"), 60) == b"x"


async def test_a_channel_fails_its_calls_when_the_server_goes_and_then_connects_again():
    async with connected() as (server, channel):
        hanging = channel.call(Hang(), 60)
        await channel.call(Echo(b""), 60)
        await server.close()
        for call in (hanging, channel.call(Echo(b""), 60)):
            with pytest.raises(Unavailable):
                await call
        await server.listen(server.address)
        assert await channel.call(Echo(b"x"), 60) == b"x"


@pytest.mark.parametrize(
    "garbage", [b"\xff\xff\xff\xff", LENGTH.pack(3) + b"abc", LENGTH.pack(10**5) + b"\x91" * 10**5]
)
async def test_bad_bytes_cost_only_their_sender_its_connection(garbage):
    async with connected() as (server, channel):
        reader, writer = await asyncio.open_connection(*split_address(server.address))
        writer.write(garbage)
        with contextlib.suppress(ConnectionResetError):
            assert await reader.read() == b""
        writer.close()
        assert await channel.call(Echo(b"x"), 60) == b"x"


async def test_a_call_that_was_cut_short_does_not_pass_for_one_that_was_refused():
    async with connected() as (server, channel):
        hanging = channel.call(Hang(), 60)
        await channel.call(Echo(b""), 60)
        await server.tasks.close()
        with pytest.raises(Unavailable, match="stopping") as caught:
            await hanging
        assert caught.value.code not in REFUSALS
