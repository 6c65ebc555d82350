import pytest

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.runtime import backoff
from hypercell.runtime.backoff import NO_REPLY, Backoff


async def test_a_last_try_that_the_deadline_cuts_short_does_not_hide_the_cause(monkeypatch):
    waiting = Backoff(100)
    await waiting.pause(Unavailable(Code.BUSY, "a view is behind"))
    monkeypatch.setattr(backoff.Backoff, "remaining", 0)
    with pytest.raises(HypercellError, match=f"{NO_REPLY}; before that: .*a view is behind"):
        await waiting.pause(Unavailable(Code.COMM_NOT_CONNECTED, f"rs1: {NO_REPLY}"))
