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
from benchmarks.suite.scale import TINY, Scale
from benchmarks.suite.tables import TIMES, cassandra, headline, measured, tenfold

SMALLEST = replace(TINY, seconds=0.02, rows=500, messages=300, paced_seconds=0.1, steady_seconds=0.6, steady_rows=1000)


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results.json")


def test_the_docs_match_the_kept_results():
    stale = [path.name for path, text in generated(Results()).items() if not path.exists() or path.read_text() != text]
    assert not stale, "run `python -m benchmarks.suite --only-docs`"


@pytest.mark.long
def test_the_parts_run_and_fill_the_docs(results, tmp_path, chat):
    wanted = "scans", "ycsb", "paced", "counters", "bulk", "large", "busy", "native", "steady"
    thrift = matching(f"hypercell/{work}" for work in wanted)
    cql = matching(["hypercell/cql_reads", "hypercell/cql_writes"])
    parts = [*(part._replace(start="thrift") for part in thrift), *matching(["limits"])]
    assert run_parts(parts, SMALLEST, results) == []
    for part in cql:
        results.save(part.name, SMALLEST, list(part.run(chat)))
    kept = Results(results.path)
    assert sorted(kept.parts) == sorted(part.name for part in parts + cql)
    assert len(kept.of("hypercell", "ycsb")) == 9
    assert len(kept.of("hypercell", "cql_reads", "cql_writes")) == 10

    for system, copied in ("hbase", thrift), ("cassandra", cql), ("cassandra_synced", cql[1:]):
        kept.parts |= {f"{system}/{part.work}": kept.parts[part.name] for part in copied}
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs" / "performance.md", tmp_path / "docs")
    (tmp_path / "README.md").write_text("Before\n<!-- chart: headline -->\nstale\n<!-- end -->\nAfter\n")
    write_docs(kept, tmp_path)
    page, readme = ((tmp_path / name).read_text() for name in PAGES)
    assert re.fullmatch(r"Before\n<!--.*-->\n\n!\[.*\]\(docs/charts/headline.svg\)\n\n<!-- end -->\nAfter\n", readme)
    for table in "machine", "headline", "hbase", "cassandra", "paced", "busy", "steady", "clients", "limits":
        assert f"<!-- table: {table} -->\n\n" in page
        assert f"<!-- table: {table} -->\n\n{NOT_MEASURED}" not in page
    for chart, label in ("headline", "Full scan"), ("headline", "Count and sum"), ("steady", "Seconds"):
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


def save_rates(results, part, rates, resident, scale=TINY):
    costs = {"p99_ms": 2, "server_cpu_us": 30, "resident_mib": resident}
    results.save(part, scale, [("Write", {"rate": rate, **costs}) for rate in rates])


def test_a_table_gives_the_median_and_the_spread_and_marks_a_loss(results):
    save_rates(results, "hypercell/cql_writes", [2500, 2000, 2600], 300)
    save_rates(results, "cassandra/cql_writes", [4000, 9000, 5000], 1000)
    save_rates(results, "cassandra_synced/cql_writes", [2000], 1500)
    loss, win = f"**0.50{TIMES}**", f"1.25{TIMES}"
    assert cassandra(results).splitlines()[2:] == [
        f"| Write | 2,500 (2,000 to 2,600) | 5,000 (4,000 to 9,000) | {loss} | 2,000 | {win} "
        "| 2 / 2 / 2 | 30 / 30 / 30 | 300 / 1,000 / 1,500 |"
    ]
    assert headline(results).splitlines()[2:] == [
        f"| Cassandra, as shipped | 0 of 1 | {loss} | {loss} | {loss} | 300 / 1,000 (30%) |",
        f"| Cassandra, synced | 1 of 1 | {win} | {win} | {win} | 300 / 1,500 (20%) |",
    ]


def test_parts_of_different_runs_pair_up_and_say_how_each_was_run(results):
    save_rates(results, "hypercell/cql_writes", [1000] * 3, 300, Scale())
    assert tenfold(results) == ""
    save_rates(results, "hypercell/cql_tenfold", [650], 900, Scale(runs=1, warm_seconds=50))
    assert "| Write | 1,000 | 650 | 65% |" in tenfold(results)
    assert "| 3 of 5 s |  | hypercell: cql_writes |" in measured(results)
    assert "| 1 of 5 s | `warm_seconds` 50 | hypercell: cql_tenfold |" in measured(results)


def test_a_tmpfs_is_refused(results):
    command = [sys.executable, "-m", "benchmarks.suite", "limits", "--skip", "limits", "--results", results.path]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"TMPDIR": "/dev/shm"}, capture_output=True, text=True)
    assert done.returncode == 2
    assert "/dev/shm is in memory" in done.stderr


def test_parts_are_chosen_by_system_work_or_name():
    assert [part.name for part in matching(["hypercell/st*", "cold", "unpolled"])] == [
        "unpolled/ycsb",
        "hbase/cold",
        "hypercell/cold",
        "hypercell/steady",
    ]
    with pytest.raises(LookupError, match=r"no part matches 'hbas'; there are: .*hbase/ycsb"):
        matching(["hbas"])
