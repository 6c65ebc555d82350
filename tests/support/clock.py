from hypercell.clock import SECOND, Clock

START = 1_800_000_000 * SECOND


class FakeClock(Clock):
    """Wall time stands still until a test moves it. Leases run on real time, plus `frozen_for`."""

    def __init__(self):
        self.now = START
        self.frozen_for = 0.0

    def wall_ns(self):
        return self.now

    def monotonic(self):
        return super().monotonic() + self.frozen_for

    def advance(self, seconds=0.0):
        """Also add an odd millisecond, so that no two moments are a whole TTL apart."""
        self.now += int(seconds * SECOND) + 1_000_003
        return self.now
