from hypercell.clock import SECOND, Clock

START = 1_800_000_000 * SECOND


class FakeClock(Clock):
    """Wall time stands still until a test moves it. Leases run on real time."""

    def __init__(self):
        self.now = START

    def wall_ns(self):
        return self.now

    def advance(self, seconds=0.0):
        """Also add an odd millisecond, so that no two moments are a whole TTL apart."""
        self.now += int(seconds * SECOND) + 1_000_003
        return self.now


class ProcessClock(Clock):
    """One process's view: the cluster's wall time, and leases that a freeze has run down."""

    def __init__(self, wall):
        self.wall_ns = wall.wall_ns
        self.frozen_for = 0.0

    def monotonic(self):
        return super().monotonic() + self.frozen_for
