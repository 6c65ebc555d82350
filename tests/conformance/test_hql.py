"""Replays HQL cases whose answers come from outside this project through hsh."""

import json
import re
import shlex
import subprocess
import sys

from tests.support.cluster import HSH, RealCluster

REPLAY_SECONDS = 600

_LOAD_NANOSECONDS = (
    "Hypertable ignores the ':1' of '02:12:13:1' in a load file. That is a bug, and docs/differences.md lists it as"
    " mended: the cell's time ends in .000000001, as it would in an INSERT."
)
_MISSING_DROP = (
    "The case contradicts itself: line 435 reads the table t, nothing drops it, and line 436 expects it to be gone."
    " The last test runs these steps where there is no t."
)
_AFTER_MISSING_DROP = range(436, 442)

# The steps that must differ, by file and line, and why.
CONTRADICTED = {
    **{("hypertable_test.jsonl", line): _LOAD_NANOSECONDS for line in (75, 76, 77)},
    **{("indices_test.jsonl", line): _MISSING_DROP for line in _AFTER_MISSING_DROP},
}


def replay(shared, cluster, *cases, namespace="/"):
    shell = shlex.join([HSH, "--dir", str(cluster.dir), "--test-mode", "--namespace", namespace])
    command = [sys.executable, shared / "conformance" / "run_hql.py", "-v", "--shell", shell, *cases]
    done = subprocess.run(command, capture_output=True, text=True, timeout=REPLAY_SECONDS)
    return done.stdout + done.stderr


def test_every_case_file(shared, tmp_path):
    """The cases use fixed names from the root down, so they get a cluster of their own."""
    with RealCluster(tmp_path) as cluster:
        report = replay(shared, cluster)
    differences = re.findall(r"^(\S+):(\d+): .*\n  expected (.*)\n  got +(.*)$", report, re.MULTILINE)
    assert {(file, int(line)) for file, line, _, _ in differences} == CONTRADICTED.keys(), report
    assert re.search(rf"^[1-9]\d* passed, {len(CONTRADICTED)} failed$", report, re.MULTILINE), report
    for file, line, expected, got in differences:
        if CONTRADICTED[file, int(line)] == _LOAD_NANOSECONDS:
            assert got == expected.replace("02:12:13.000000000", "02:12:13.000000001")


def test_the_steps_after_the_missing_drop(shared, cluster, namespace, tmp_path):
    lines = (shared / "conformance" / "hql" / "indices_test.jsonl").read_text().splitlines()
    assert json.loads(lines[_AFTER_MISSING_DROP[0] - 2])["hql"].startswith("SELECT a FROM t ")
    (tmp_path / "steps.jsonl").write_text("\n".join(lines[number - 1] for number in _AFTER_MISSING_DROP))
    assert replay(shared, cluster, tmp_path / "steps.jsonl", namespace=namespace) == "6 passed, 0 failed\n"
