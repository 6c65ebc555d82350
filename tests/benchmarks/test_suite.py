"""The suite's parts run, their results merge, and the docs say what the results do."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks.suite.document import NOT_MEASURED, PAGES, generated, write_docs
from benchmarks.suite.parts import Part, matching, run_parts
from benchmarks.suite.results import ROOT, Results
from benchmarks.suite.scale import TINY
from benchmarks.suite.tables import TIMES, headline, throughput

SMALLEST = replace(TINY, seconds=0.02, rows=500, bulk_rows=500, paced_seconds=0.1, steady_seconds=0.6, steady_rows=1000)


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results.json")


def test_the_docs_match_the_kept_results():
    stale = [path.name for path, text in generated(Results()).items() if not path.exists() or path.read_text() != text]
    assert not stale, "run `python -m benchmarks.suite --only-docs`"


@pytest.mark.long
def test_the_parts_run_and_fill_the_docs(results, tmp_path):
    wanted = "scans", "ycsb", "paced", "counters", "bulk", "large", "busy", "native", "steady"
    parts = [part._replace(start="shared") for part in matching(["limits", *(f"hypercell/{work}" for work in wanted)])]
    assert run_parts(parts, SMALLEST, results) == []
    kept = Results(results.path)
    assert sorted(kept.parts) == sorted(part.name for part in parts)
    assert len(kept.of("hypercell", "ycsb")) == 24

    kept.parts |= {name.replace("hypercell", "hbase"): part for name, part in kept.parts.items()}
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs" / "performance.md", tmp_path / "docs")
    (tmp_path / "README.md").write_text("Before\n<!-- chart: headline -->\nstale\n<!-- end -->\nAfter\n")
    write_docs(kept, tmp_path)
    page, readme = ((tmp_path / name).read_text() for name in PAGES)
    assert re.fullmatch(r"Before\n<!--.*-->\n\n!\[.*\]\(docs/charts/headline.svg\)\n\n<!-- end -->\nAfter\n", readme)
    for table in "machine", "headline", "throughput", "costs", "paced", "busy", "steady", "clients", "limits":
        assert f"<!-- table: {table} -->\n\n" in page
        assert f"<!-- table: {table} -->\n\n{NOT_MEASURED}" not in page
    for chart, label in ("headline", "Full scan"), ("workloads", "YCSB E, uniform, 1 client"), ("steady", "Seconds"):
        assert f"charts/{chart}.svg)" in page + readme
        assert label in ElementTree.parse(tmp_path / "docs" / "charts" / f"{chart}.svg").getroot().itertext()


def test_a_part_that_fails_keeps_its_old_results_and_stops_no_other(results):
    def measuring(rate):
        return lambda *_: [("work", {"rate": rate})]

    def failing(*_):
        yield "work", {"rate": 0}
        raise SystemExit("wrong answer")

    assert run_parts([Part("machine", work, measuring(1)) for work in "abc"], TINY, results) == []
    again = [Part("machine", "a", failing), Part("machine", "b", measuring(2))]
    assert run_parts(again, TINY, Results(results.path)) == ["machine/a"]
    assert [Results(results.path).of("machine", work)["work"]["rate"] for work in "abc"] == [[1], [2], [1]]


def test_a_table_gives_the_median_and_the_spread_and_marks_a_loss(results):
    name = "YCSB A, Zipfian, 1 client"
    runs = {"hbase": ([4000, 9000, 5000], 1000), "hypercell": ([2500, 2000, 2600], 300), "unsynced": ([7500] * 3, 300)}
    for system, (rates, resident) in runs.items():
        results.save(f"{system}/ycsb", TINY, [(name, {"rate": rate, "resident_mib": resident}) for rate in rates])
    cells = [name, "5,000 (4,000 to 9,000)", "2,500 (2,000 to 2,600)", f"**0.50{TIMES}**", "7,500", f"1.50{TIMES}"]
    assert throughput(results).splitlines()[2:] == [f"| {' | '.join(cells)} |"]
    assert "behind in 1 of 1 workloads, and in 0 when unsynced" in headline(results)
    assert "30% of HBase's 1,000 MiB" in headline(results)


def test_a_tmpfs_is_refused(results):
    command = [sys.executable, "-m", "benchmarks.suite", "limits", "--skip", "limits", "--results", results.path]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"TMPDIR": "/dev/shm"}, capture_output=True, text=True)
    assert done.returncode == 2
    assert "/dev/shm is in memory" in done.stderr


def test_parts_are_chosen_by_system_work_or_name():
    assert [part.name for part in matching(["hypercell/st*", "cold", "unpolled"])] == [
        "hbase/cold",
        "hypercell/cold",
        "unpolled/ycsb",
        "hypercell/steady",
    ]
    with pytest.raises(LookupError, match=r"no part matches 'hbas'; there are: .*hbase/ycsb"):
        matching(["hbas"])
