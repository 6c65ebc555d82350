"""The scripts of deploy/three-machines, with stand-ins for Ceph. test_three_machines.py has the real one."""

import json
import runpy
import shutil
import subprocess
import sys
from unittest.mock import MagicMock

import pytest

from tests.support.tools import CHECKOUT

SCRIPTS = CHECKOUT / "deploy/three-machines"
# Every program but a few harmless ones only records its arguments.
STAND_INS = """
command_not_found_handle() {
    echo "$*" >>"$ROOT/commands"
    cat >>"$ROOT/input"
    case $* in
        "hostname -s") echo a ;;
        "hostname -I") echo 192.0.2.1 ;;
        "$FAILING"*) return 1 ;;
    esac
}
"""


def check_ceph(monkeypatch, capsys, state, checks=()):
    """Return its exit status and its lines."""
    replies = {
        "status": {
            "monmap": {"num_mons": 3},
            "quorum": [0, 1, 2],
            "health": {"checks": {name: {"summary": {"message": name}} for name in checks}},
            "mgrmap": {"available": True, "num_standbys": 2},
        },
        "osd dump": {"osds": [{"osd": number, "up": 1, "in": 1, "up_from": 5} for number in range(3)]},
        "pg ls": {"pg_stats": [{"state": state, "reported_epoch": "5", "acting": [0, 1, 2]}]},
    }
    rados = MagicMock(Error=OSError)
    ceph = rados.Rados().__enter__()
    ceph.mon_command = ceph.mgr_command = lambda command, _: (0, json.dumps(replies[json.loads(command)["prefix"]]), "")
    monkeypatch.setitem(sys.modules, "rados", rados)
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(str(SCRIPTS / "check-ceph"))
    return ended.value.code, capsys.readouterr().out.strip()


@pytest.mark.parametrize("state", ["active+clean", "active+clean+scrubbing+deep"])
def test_whole_placement_groups_pass(monkeypatch, capsys, state):
    assert check_ceph(monkeypatch, capsys, state, ["RECENT_CRASH"]) == (0, "")


@pytest.mark.parametrize("state", ["active+clean+inconsistent", "stale+active+clean", "active+degraded", "unknown"])
def test_other_placement_groups_fail(monkeypatch, capsys, state):
    assert check_ceph(monkeypatch, capsys, state) == (1, "1 of Ceph's 1 placement groups lack a copy")


@pytest.mark.parametrize("check", ["PG_DAMAGED", "OSD_SCRUB_ERRORS", "OBJECT_UNFOUND", "OSD_FULL"])
def test_damage_and_fullness_fail(monkeypatch, capsys, check):
    assert check_ceph(monkeypatch, capsys, "active+clean", [check]) == (1, f"Ceph says: {check}")


def install_new(root, failing):
    """Run it with /etc and /var under `root`. Return its exit status, and the commands that it ran."""
    ceph = [f"var/lib/ceph/{folder}" for folder in ("mgr/ceph-a", "osd/ceph-0", "radosgw/ceph-rgw")]
    for folder in ("bin", "etc/ceph", "etc/hypercell", "var/lib/zookeeper", *ceph):
        (root / folder).mkdir(parents=True)
    for program in ("cat", "grep"):
        (root / "bin" / program).symlink_to(shutil.which(program))
    (root / "machines").write_text("a 0 192.0.2.1\n")
    keys = "AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=SECRET"
    (root / "storage.env").write_text(f"{keys} AWS_ENDPOINT_URL=url AWS_DEFAULT_REGION=region")
    script = (SCRIPTS / "install").read_text().replace("/etc/", "$ROOT/etc/").replace("/var/", "$ROOT/var/")
    done = subprocess.run(
        [shutil.which("bash"), "-c", STAND_INS + script, "install", "new", root, "1G"],
        env={"PATH": str(root / "bin"), "ROOT": str(root), "FAILING": failing},
        stdin=subprocess.DEVNULL,
    )
    return done.returncode, (root / "commands").read_text()


def test_the_secret_key_is_on_no_command_line(tmp_path):
    status, commands = install_new(tmp_path, failing="radosgw-admin user info")
    assert (status, "SECRET" in commands) == (0, False)
    assert '"secret_key": "SECRET"' in (tmp_path / "input").read_text()
    assert "systemctl enable --now zookeeper" in commands


def test_new_on_a_replacement_starts_no_zookeeper(tmp_path):
    status, commands = install_new(tmp_path, failing="ceph osd new")
    assert (status, "ceph osd new" in commands) == (1, True)
    assert "initialize" not in commands
    assert "--now zookeeper" not in commands
