"""When a session breaks a silent connection. The server is a stand-in, and the tests move the clock."""

import asyncio
import math
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from hypercell.catalog import session
from hypercell.catalog.link import Link
from hypercell.catalog.session import Session

PATIENCE = 3


class Rig:
    """Two sessions on one link."""

    def __init__(self, monkeypatch):
        self.now, self._timers, self.break_connection = 0, {}, Mock()
        link = Mock(
            last_reply=-math.inf, **{"sockets.patience": PATIENCE, "breaker.return_value": self.break_connection}
        )
        monkeypatch.setattr(Link, "acquire", lambda *_: link)
        monkeypatch.setattr(session, "time", SimpleNamespace(monotonic=lambda: self.now), raising=False)
        monkeypatch.setattr(session, "CALL_TIMEOUT_SECONDS", 6000)
        self.ours, self.theirs = (Session("", 10, None, "") for _ in range(2))
        for each in (self.ours, self.theirs):
            each._loop = Mock(wraps=each._loop, call_later=self._call_later)

    async def send(self, user):
        """Return the call's task, and a function that answers it."""
        result = Mock(**{"ready.return_value": False})
        task = asyncio.create_task(user.call(lambda: result))
        while not result.rawlink.called:
            await asyncio.sleep(0)

        async def answer():
            result.ready.return_value = True
            result.rawlink.call_args.args[0](result)
            await task

        return task, answer

    def is_broken_at(self, now):
        self.now = now
        for timer, when in [*self._timers.items()]:
            if when <= now and not timer.cancel.called:
                del self._timers[timer]
                timer.callback()
        return self.break_connection.called

    def _call_later(self, delay, callback, *arguments):
        self._timers[timer := Mock(callback=lambda: callback(*arguments))] = self.now + delay
        return timer


@pytest.mark.parametrize("ahead", ["ours", "theirs"])
async def test_silence_is_counted_from_the_last_reply_to_anyone(monkeypatch, ahead):
    rig = Rig(monkeypatch)
    _, answer_first = await rig.send(getattr(rig, ahead))
    _, answer_second = await rig.send(rig.ours)
    assert not rig.is_broken_at(2)
    await answer_first()
    assert not rig.is_broken_at(4)
    assert rig.is_broken_at(2 + PATIENCE)
    await answer_second()


async def test_silence_is_noticed_though_the_caller_gave_up_sooner(monkeypatch):
    rig = Rig(monkeypatch)
    task, _ = await rig.send(rig.ours)
    task.cancel()
    await asyncio.wait([task])
    assert rig.is_broken_at(PATIENCE)
