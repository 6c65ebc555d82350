import pytest

from hypercell_hyperspace.sessions import TICK_SECONDS, Sessions
from hypercell_hyperspace.tree import Session


class HandClock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock():
    return HandClock()


def seconds_until_expiry(sessions, clock, step=TICK_SECONDS):
    start = clock.now
    for _ in range(10_000):
        clock.now += step
        if sessions.tick():
            return clock.now - start
    pytest.fail("the session never expired")


@pytest.mark.parametrize(("asked", "granted"), [(-1, 500), (500, 500), (6000, 6000), (2**31 - 1, 600_000)])
def test_the_timeout_is_negotiated(clock, asked, granted):
    assert Sessions([], clock).open(asked).session.timeout_ms == granted


def test_a_restored_session_gets_a_whole_timeout(clock):
    sessions = Sessions([Session(7, b"password", 2000)], clock)
    assert 2 <= seconds_until_expiry(sessions, clock) <= 2.25
    assert sessions.resume(7, b"password") is None


def test_the_timeout_counts_from_the_last_word(clock):
    sessions = Sessions([], clock)
    lease = sessions.open(2000)
    for _ in range(19):
        clock.now += TICK_SECONDS
        assert not sessions.tick()
    clock.now += TICK_SECONDS
    lease.heard = True
    assert not sessions.tick()
    assert 2 <= seconds_until_expiry(sessions, clock) <= 2.25


def test_a_freeze_of_the_server_gives_a_whole_timeout_again(clock):
    sessions = Sessions([], clock)
    sessions.open(2000)
    for step in [TICK_SECONDS] * 19 + [3600]:
        clock.now += step
        assert not sessions.tick()
    assert 2 <= seconds_until_expiry(sessions, clock) <= 2.25


def test_a_slow_server_still_expires_the_dead(clock):
    sessions = Sessions([], clock)
    sessions.open(2000)
    assert 2 <= seconds_until_expiry(sessions, clock, step=0.5) <= 6
