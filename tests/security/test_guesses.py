"""The limits on wrong passwords, on a clock that the test moves."""

import asyncio
import threading

import pytest

from hypercell.access import passwords
from hypercell.access.guesses import PER_ADDRESS, PER_NAME, PER_NAME_AND_ADDRESS, TooManyGuesses
from hypercell.access.logins import Logins
from hypercell.access.policy import Policy
from hypercell.model.errors import HypercellError, Unavailable
from hypercell_idl.roles import Role
from tests.support.clock import FakeClock

HOME, AWAY = "192.0.2.1", "192.0.2.2"  # only labels: nothing is sent


class Rig:
    """In place of the catalog and of bcrypt. Each password is its own hash."""

    def __init__(self):
        self.policy = Policy({}, {"ann": Role(password_hash="right"), "bob": Role(password_hash="right")})
        self.of = self.policy.rights_of_user
        self.clock, self.hashed = FakeClock(), []
        self.clock.monotonic = lambda: self.clock.elapsed / 1e9
        self.logins = Logins(self, self.clock)

    async def reload_if_possible(self):
        await asyncio.sleep(0)

    def matches(self, password, password_hash):
        self.hashed.append(threading.current_thread())
        return password.decode() == password_hash

    async def outcome(self, name, password, host):
        try:
            await self.logins.log_in(name.encode(), password.encode(), host)
        except HypercellError as error:
            return "limited" if isinstance(error, TooManyGuesses) else "wrong"
        return "in"


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(passwords, "_matches", (rig := Rig()).matches)
    return rig


async def test_guesses_at_once_get_no_more_turns_and_the_limit_lifts_by_itself(rig):
    assert await rig.outcome("ann", "right", AWAY) == "in"
    outcomes = await asyncio.gather(*(rig.outcome("ann", f"guess {n}", AWAY) for n in range(50)))
    assert outcomes == ["wrong"] * PER_NAME_AND_ADDRESS.burst + ["limited"] * 40
    assert await rig.outcome("ann", "right", AWAY) == "limited"  # or the cache would test guesses for free
    assert [await rig.outcome("ann", "right", HOME), await rig.outcome("bob", "right", AWAY)] == ["in", "in"]
    rig.clock.advance(PER_NAME_AND_ADDRESS.interval)
    assert await rig.outcome("ann", "right", AWAY) == "in"
    assert [await rig.outcome("ann", guess, AWAY) for guess in "xy"] == ["wrong", "limited"]


@pytest.mark.parametrize(
    ("rate", "guesser"),
    [
        (PER_NAME, lambda n: ("ann", f"198.51.100.{n}")),
        (PER_ADDRESS, lambda n: (f"name{n}", HOME)),
        (PER_NAME_AND_ADDRESS, lambda n: ("ann", f"2001:db8::{n}")),
        (PER_NAME_AND_ADDRESS, lambda n: ("absent", "::ffff:" * (n % 2) + AWAY)),
    ],
)
async def test_spreading_guesses_does_not_help_and_does_not_shut_out_a_known_user(rig, rate, guesser):
    assert await rig.outcome("ann", "right", HOME) == "in"
    outcomes = [await rig.outcome(name, f"guess {n}", host) for n in range(150) for name, host in [guesser(n)]]
    assert outcomes.count("wrong") == rate.burst
    assert await rig.outcome("ann", "right", HOME) == "in"


async def test_one_password_is_hashed_once_off_the_loop_however_often_it_comes(rig):
    for password, outcome in [("old", "wrong"), ("right", "in")]:
        assert {*await asyncio.gather(*(rig.outcome("ann", password, HOME) for _ in range(200)))} == {outcome}
    assert len(rig.hashed) == 2
    assert threading.current_thread() not in rig.hashed


async def test_the_queue_of_hashes_is_bounded(rig):
    queued = [passwords.check_password(b"p", "") for _ in range(passwords.MAX_QUEUED_HASHES)]
    with pytest.raises(Unavailable, match="too many passwords"):
        passwords.check_password(b"p", "")
    await asyncio.gather(*queued)
    assert len({*rig.hashed}) == 1
    assert await passwords.check_password(b"p", "p")


async def test_a_login_that_finds_the_process_busy_is_no_guess(rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(passwords, "MAX_QUEUED_HASHES", 0)
        for _ in range(2 * PER_NAME_AND_ADDRESS.burst):
            with pytest.raises(Unavailable, match="too many passwords"):
                await rig.logins.log_in(b"ann", b"right", HOME)
    assert await rig.outcome("ann", "right", HOME) == "in"
