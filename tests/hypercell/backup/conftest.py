import pytest

from hypercell.backup import lock
from hypercell.backup.repository import Repository


@pytest.fixture
def repository(tmp_path):
    return Repository(str(tmp_path))


@pytest.fixture
def quick_locks(monkeypatch):
    """A silent holder soon counts as dead."""
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0.03)
