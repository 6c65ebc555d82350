"""Runs the text cases in cases/ (see tests/support/textcases.py), and the examples of the manual."""

import os
import re
from pathlib import Path

import pytest

from tests.support.cluster import RealCluster
from tests.support.textcases import Step, case_runner, read_steps, shown, write_steps

CASES = sorted(Path(__file__).with_name("cases").glob("*.txt"))
DOCS = Path(__file__).parents[2] / "docs"


def contains(case, pattern):
    return re.search(pattern, case.read_text(), re.MULTILINE)


# Only RETURN_DELETES may show when a flush happened. A restart is too slow to do twice.
FLUSH_BLIND = [case for case in CASES if contains(case, "^INSERT") and not contains(case, "RETURN_DELETES|^restart")]


async def outcome(steps, cluster, directory, **options):
    async with case_runner(cluster, directory, **options) as runner:
        return write_steps([await runner.run(step) for step in steps])


@pytest.fixture
def cluster_for_case(case, request, tmp_path):
    """A case that restarts its cluster gets one of its own."""
    if contains(case, "^restart"):
        with RealCluster(tmp_path / "cluster") as cluster:
            yield cluster
    else:
        yield request.getfixturevalue("cluster")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
async def test_case(case, cluster_for_case, tmp_path):
    text = await outcome(read_steps(case.read_text()), cluster_for_case, tmp_path)
    if os.environ.get("REWRITE_CASES"):
        case.write_text(text)
        pytest.skip("rewritten, not checked")
    assert text == case.read_text()


@pytest.mark.parametrize("case", FLUSH_BLIND, ids=lambda case: case.stem)
async def test_case_with_a_flush_after_each_write(case, cluster, tmp_path):
    assert await outcome(read_steps(case.read_text()), cluster, tmp_path, flush_each_write=True) == case.read_text()


@pytest.mark.parametrize(("page", "outputs"), [("hql.md", 5), ("files.md", 3), ("migrating.md", 1)])
async def test_the_examples_of_the_manual(page, outputs, cluster, tmp_path):
    steps, text = [], re.sub(r"(?s)```python\n.*?```text\n.*?```", "", (DOCS / page).read_text())
    for kind, name, body in re.findall(r"^```(\w*) ?(\S*)\n(.*?)\n```$", text, re.MULTILINE | re.DOTALL):
        if kind == "sql":
            steps.append(Step(body.split("\n")))
        elif kind in ("tsv", "csv", "xml"):
            steps.append(Step([f"file {name}", *shown(body)]))
        elif kind == "text":
            steps[-1].output = shown(body)
    assert sum(bool(step.output) for step in steps) >= outputs
    assert await outcome(steps, cluster, tmp_path) == write_steps(steps)
