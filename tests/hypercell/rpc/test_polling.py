import asyncio

import pytest

from hypercell.rpc import polling
from hypercell.rpc.polling import Poller

WINDOW = 0.001
TURNS = 300  # of the loop; far more than any poll here takes


class Core:
    """Time passes only while the poller yields."""

    def __init__(self):
        self.now = 1.0
        self.yield_seconds = WINDOW / 100

    def sched_yield(self):
        self.now += self.yield_seconds

    async def seconds_polled(self, turns=TURNS):
        before = self.now
        for _ in range(turns):
            await asyncio.sleep(0)
        return self.now - before


@pytest.fixture
def core(monkeypatch):
    core = Core()
    monkeypatch.setattr(polling, "monotonic", lambda: core.now)
    monkeypatch.setattr(polling, "os", core)
    return core


def enabled(seconds=WINDOW):
    poller = Poller()
    poller.enable(seconds)
    return poller


async def test_it_does_not_poll_unless_enabled(core):
    for poller in (Poller(), enabled(0)):
        poller.on_received()
        poller.on_request_sent()
        assert await core.seconds_polled() == 0


async def test_it_waits_longer_for_a_reply_than_for_a_request(core):
    poller = enabled()
    poller.on_received()
    assert await core.seconds_polled() == pytest.approx(WINDOW * polling.REQUEST_POLL_FRACTION, rel=0.1)
    poller.on_received()
    poller.on_request_sent()
    assert await core.seconds_polled() == pytest.approx(WINDOW, rel=0.1)


@pytest.mark.parametrize("read", [Poller.on_request_sent, Poller.on_read_answered])
async def test_it_does_not_poll_between_writes_and_loses_no_credit_by_that(core, read):
    poller = enabled()
    for _ in range(20):
        poller.on_received()
        poller.on_write_sent()
        assert await core.seconds_polled(turns=5) == 0
        poller.on_received()
        assert await core.seconds_polled(turns=5) == 0
    read(poller)
    assert await core.seconds_polled() > 0


async def test_it_goes_on_while_messages_keep_coming(core):
    poller = enabled()
    for _ in range(200):
        poller.on_received()
        assert await core.seconds_polled(turns=5) > 0


async def test_it_rests_when_messages_are_far_apart_and_then_tries_again(core):
    poller, polled = enabled(), []
    for _ in range(10):
        poller.on_received()
        polled.append(await core.seconds_polled() > 0)
    assert polled == [True] * 2 + [False] * 8
    core.now += 2 * polling.PAUSE_SECONDS
    poller.on_received()
    assert await core.seconds_polled() > 0


async def test_it_does_not_poll_after_long_work(core):
    poller = enabled()
    poller.on_received()
    poller.on_request_sent()
    core.now += 2 * polling.LONG_WORK_SECONDS
    assert await core.seconds_polled() == 0


async def test_a_pause_ends_a_poll_and_lasts_a_while(core):
    poller = enabled()
    poller.on_request_sent()
    poller.pause()
    assert await core.seconds_polled() == 0
    poller.on_read_answered()
    assert await core.seconds_polled() == 0
    core.now += 2 * polling.PAUSE_SECONDS
    poller.on_read_answered()
    assert await core.seconds_polled() > 0


async def test_it_rests_at_once_when_other_work_takes_the_core(core):
    poller, core.yield_seconds = enabled(1), 2 * polling.CONTENTION_SECONDS
    poller.on_received()
    assert await core.seconds_polled() == pytest.approx(core.yield_seconds)
    poller.on_received()
    assert await core.seconds_polled() == 0
