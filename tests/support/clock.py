from hypercell.model.units import SECOND
from hypercell.runtime.clock import Clock

START = 1_800_000_000 * SECOND


class FakeClock(Clock):
    """Wall time stands still until a test moves it: time passes with `advance`, and jumps by a change of `now`.

    Leases run on real time.
    """

    def __init__(self):
        self.now = START
        self.elapsed = SECOND
        self.boots = 0

    def wall_ns(self):
        return self.now

    def boot_ns(self):
        return self.elapsed

    def advance(self, seconds=0.0):
        """Also add an odd millisecond, so that no two moments are a whole TTL apart."""
        self.now += (step := int(seconds * SECOND) + 1_000_003)
        self.elapsed += step
        return self.now


class ProcessClock(Clock):
    """One process's view: the cluster's wall time, and leases that a freeze has run down."""

    def __init__(self, wall, machine, errors, name):
        self.boot_ns = wall.boot_ns
        self.frozen_for = 0.0
        self.boot = lambda: f"{machine}-{wall.boots}"
        self.wall_ns = lambda: wall.now + errors.get(name, 0)

    def monotonic(self):
        return super().monotonic() + self.frozen_for
