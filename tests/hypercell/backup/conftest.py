import pytest

from hypercell.backup import lock
from hypercell.backup.vault import Vault


@pytest.fixture
def vault(tmp_path):
    return Vault(str(tmp_path))


@pytest.fixture
def quick_locks(monkeypatch):
    """A silent holder soon counts as dead."""
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0.03)
