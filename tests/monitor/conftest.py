import pkgutil

import pytest

from tests.support.waiting import PATIENCE

TIMEOUTS = [
    "hypercell.catalog.census.ANSWER_SECONDS",
    "hypercell.metrics.collection.ANSWER_SECONDS",
    "hypercell_monitor.expected.ANSWER_SECONDS",
    "hypercell_monitor.observer.ANSWER_SECONDS",
    "hypercell_monitor.roll_call.ANSWER_SECONDS",
    "hypercell.client.table.FIRST_ATTEMPT_SECONDS",
    "hypercell.client.typed_reads.FIRST_ATTEMPT_SECONDS",
    "hypercell.client.typed_writes.FIRST_ATTEMPT_SECONDS",
    "hypercell.runtime.backoff.FIRST_ATTEMPT_SECONDS",
]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """Otherwise a stall of the test's process makes a server look silent, or has a read sent and counted twice."""
    for name in TIMEOUTS:
        pkgutil.resolve_name(name)  # import them all first, or one would copy another's patched value for good
    for name in TIMEOUTS:
        monkeypatch.setattr(name, PATIENCE / 3)
