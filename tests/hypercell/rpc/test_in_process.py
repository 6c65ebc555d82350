"""A call within one process has the outcome that it would have through a socket."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from hypercell.model.errors import Code, Corrupt, HypercellError, Unavailable
from hypercell.rpc import in_process
from hypercell.rpc.channel import Channel
from hypercell.rpc.server import RpcServer
from hypercell_idl.call import Call
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE


class Act(Call[str]):
    how: str


class Other(Call[str]):
    pass


def act(call):
    async def later(how):
        return act(Act(how))

    async def hang():
        await asyncio.Event().wait()

    step, _, rest = call.how.partition(" ")
    if step == "later":
        return later(rest)
    if step == "future":
        return asyncio.ensure_future(later(rest))
    if step == "hang":
        return hang()
    if error := {"corrupt": Corrupt("bytes"), "busy": Unavailable(Code.BUSY, "wait"), "bug": KeyError("x")}.get(step):
        raise error
    return step


@contextlib.asynccontextmanager
async def channels(credentials=None, **options):
    """Give a server, a channel through its socket, and one within the process."""
    server = RpcServer({Act: act, Other: lambda call: "other"}, **options)
    await server.listen("127.0.0.1:0")
    remote = Channel(server.address)
    with in_process.offering(server.address, server, [Act]):
        local = Channel(server.address, credentials)
    try:
        yield server, remote, local
    finally:
        remote.close()
        local.close()
        await server.close()


async def outcome_of(channel, call, timeout=PATIENCE):
    try:
        return await channel.call_in_any_order(call, timeout)
    except HypercellError as error:
        return type(error), error.code, error.cause


@pytest.mark.parametrize("way", ["", "later ", "future ", "later future "])
async def test_results_and_errors_are_those_of_a_socket(way):
    async with channels() as (server, remote, local):
        calls = [Act(way + end) for end in ("done", "corrupt", "busy", "bug")]
        outcomes = [await outcome_of(local, call) for call in calls]
        assert not server.connections
        assert outcomes == [await outcome_of(remote, call) for call in calls]
        assert [outcomes[0], *(kind for kind, _, _ in outcomes[1:3])] == ["done", Corrupt, Unavailable]


async def test_a_call_times_out_and_runs_on_until_its_server_stops():
    async with channels() as (server, _, local):
        patient = local.call_in_any_order(Act("hang"), PATIENCE)
        with fails_with(Code.COMM_NOT_CONNECTED, "no reply in time"):
            await local.call_in_any_order(Act("hang"), 0.01)
        assert not patient.done()
        await server.close()
        with fails_with(Code.COMM_BROKEN_CONNECTION, "stopping"):
            await patient


async def test_a_run_of_calls_that_need_no_wait_lets_other_work_in():
    async with channels() as (_, _, local):
        turns = []
        for number in range(3):
            asyncio.get_running_loop().call_soon(turns.append, number)
            await local.call_in_any_order(Act("done"), PATIENCE)
            assert turns[-1:] == [number]


async def test_other_kinds_of_call_take_the_socket():
    async with channels() as (server, _, local):
        assert await outcome_of(local, Other()) == "other"
        assert len(server.connections) == 1


async def test_a_call_for_a_user_gets_that_users_handlers():
    acting = SimpleNamespace(is_service=True, user="alice")
    async with channels(acting, for_user=lambda user: {Act: lambda call: f"as {user}"}) as (server, _, local):
        assert await outcome_of(local, Act("done")) == "as alice"
        with in_process.offering(server.address, server, [Act]):
            assert in_process.caller_for(server.address, SimpleNamespace(is_service=False, user="alice")) is None
