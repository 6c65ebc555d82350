"""The package takes no name that a user's own file might have."""

import subprocess
import sys
from importlib import metadata

SCRIPT = """
import hypercell
from hypercell.testing import TemporaryCluster

with TemporaryCluster() as cluster:
    db = cluster.connect()
    db.execute("CREATE TABLE t (f)")
    db.table("t").put("r", {"f": "v"})
    print(db.table("t").get("r"))
"""


def test_every_installed_package_starts_with_hypercell():
    names = metadata.distribution("hypercell").read_text("top_level.txt").split()
    assert len(names) > 5
    assert [name for name in names if not name.startswith("hypercell")] == []


def test_a_script_works_beside_files_that_are_named_like_the_services(tmp_path):
    for name in ("idl", "master", "monitor", "hsh", "rangeserver", "hyperspace", "dfsbroker", "thriftbroker"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('the user\\'s {name}.py was imported')")
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "{'f': b'v'}\n"), done.stderr
