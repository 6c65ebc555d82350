"""All that bounds a gateway's memory, but for the cache of prepared statements."""

from __future__ import annotations

from hypercell.runtime.budget import Budget

SMALL_REQUESTS_SHARE = 0.25  # of memory.in_flight
SHARED_JOBS = 1024


class Memory:
    """A request claims room in the order of these budgets, and never the other way round.

    Each connection may have a few small requests and jobs under way, whatever the others do. More come out of
    `spare_bytes` and `spare_jobs`. No one waits for those: a connection goes on when one of its own requests ends.
    """

    def __init__(self, in_flight: int) -> None:
        self.requests = Budget(in_flight)
        self.trees = Budget(in_flight)  # statements that are being parsed, or that run without having been prepared
        self.grown = Budget(in_flight)  # writes that are far larger than their requests
        self.replies = Budget(in_flight)
        self.spare_bytes = self.spare_when_idle = int(in_flight * SMALL_REQUESTS_SHARE)
        self.spare_jobs = SHARED_JOBS
