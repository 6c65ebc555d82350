"""`hypercell certs`."""

import time

import pytest

from hypercell import cli
from hypercell.rpc.credentials import Credentials
from hypercell_monitor.cluster_state import ClusterState


@pytest.fixture
def certs(tmp_path, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["hypercell", "certs", "--dir", str(tmp_path), *arguments])
        cli.main()
        return {path.name: path.read_bytes() for path in (tmp_path / "certs").iterdir()}

    return run


def test_users_are_added_and_nothing_is_replaced(certs, tmp_path):
    first = certs("alice", "--host", "db.example.com", "--host", "192.0.2.7")
    assert sorted(first) == ["alice.pem", "ca.key", "ca.pem", "hypercell-service.pem"]
    later = certs("alice", "bob")
    assert later.pop("bob.pem").endswith(first["ca.pem"])
    assert later == first
    folder = tmp_path / "certs"
    assert [path.name for path in folder.iterdir() if path.stat().st_mode & 0o077] in (["ca.pem"], [])
    assert [Credentials(folder / f"{name}.pem").user for name in ("bob", "hypercell-service")] == ["bob", None]


@pytest.mark.parametrize(("days", "last_quiet_day"), [(825, 794), (8, 5)])
def test_the_end_of_a_certificate_is_announced(certs, tmp_path, days, last_quiet_day):
    certs("--days", str(days))
    service = Credentials(tmp_path / "certs/hypercell-service.pem")
    quiet, due = (service.reminder(time.time() + 86400 * day) for day in (last_quiet_day, last_quiet_day + 1.1))
    assert (quiet, due.startswith("the certificate in hypercell-service.pem expires at")) == ("", True)
    assert due in ClusterState(0, reminder=due).health.faults


def test_a_ca_without_its_key_is_not_replaced(certs, tmp_path):
    first = certs()
    (tmp_path / "certs/ca.key").unlink()
    with pytest.raises(SystemExit, match=r"but no ca\.key"):
        certs("alice")
    assert (tmp_path / "certs/ca.pem").read_bytes() == first["ca.pem"]


@pytest.mark.parametrize("name", ["ca", "hypercell-service", "../up", "a,CN=b", "", "x" * 65])
def test_a_bad_name_makes_nothing(certs, tmp_path, name):
    with pytest.raises(SystemExit, match=r"reserved|not a user's name"):
        certs(name)
    assert not (tmp_path / "certs").exists()
