import re
import subprocess
import sys
from pathlib import Path

import pytest

from hypercell.testing import TemporaryCluster
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.long

DOCS = Path(__file__).parents[3] / "docs"
EXAMPLE = re.compile(r"^```python ?(\S*)\n(.*?)^```\n(?:```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One with a running cluster in `data`."""
    folder = tmp_path_factory.mktemp("manual")
    with TemporaryCluster() as cluster:
        (folder / "data").symlink_to(cluster.dir)
        yield folder


def python(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("page", ["python.md", "modelling.md", "analytics.md", "files.md", "changes.md"])
def test_each_example_prints_what_the_manual_says(folder, page):
    examples = [(code, output) for name, code, output in EXAMPLE.findall((DOCS / page).read_text()) if not name]
    assert len(examples) > (0 if page == "files.md" else 5)
    done = python(folder, "-W", "error", "-c", "print(end='\\f')\n".join(code for code, _ in examples))
    assert (done.stderr, done.stdout.split("\f")) == ("", [output for _, output in examples])


def test_the_example_of_a_test_passes(tmp_path):
    ((name, code),) = [(name, code) for name, code, _ in EXAMPLE.findall((DOCS / "python.md").read_text()) if name]
    (tmp_path / name).write_text(code)
    done = python(tmp_path, "-m", "pytest", "-q", name)
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout
