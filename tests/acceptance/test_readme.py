"""The README's tour, on real data and real processes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import flights
from tests.support.cluster import RealCluster
from tests.support.tools import TOOLS

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"```(sql|python)\n(.*?)```\n(?:```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_the_tour_works_and_its_data_outlasts_kill_9(tmp_path):
    data = TOOLS / "flights.tsv"
    if not data.with_suffix(".parquet").exists():
        pytest.skip(f"the flights data is absent; run examples/fetch_flights.py {data}")
    blocks = BLOCK.findall((ROOT / "README.md").read_text())
    assert {language for language, _, _ in blocks} == {"sql", "python"}
    with RealCluster(tmp_path) as cluster:
        for language, code, output in blocks:
            if language == "sql":
                done = cluster.hsh(code, "--silent", cwd=TOOLS)
            else:
                script = code.replace("15867", str(cluster.thrift_port)).replace('"data"', repr(str(cluster.dir)))
                done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, timeout=120)
            assert (done.returncode, done.stdout.decode()) == (0, output), done.stderr

        cluster.kill_all()
        cluster.up()
        assert cluster.hsh("SELECT count(*) FROM travel.departures;", "--silent").stdout == b"336776\n"
        count, digest = flights.expected_digest(data)
        assert count == flights.CELLS
        assert flights.stored_digest(cluster, "flights") == (count, digest)
