"""Clients that Apache Thrift's own compiler generates, on its own libraries."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.thrift import stored

EXAMPLES = Path(__file__).parents[2] / "examples" / "clients"
NOT_INSTALLED = 69

pytestmark = pytest.mark.long


@pytest.mark.parametrize("language", ["java", "ruby", "php", "node", "go", "python"])
def test_an_example_prints_what_its_readme_says(cluster, client, namespace, language):
    command = [EXAMPLES / "run", language, "127.0.0.1", str(cluster.thrift_port), namespace]
    done = subprocess.run(command, capture_output=True, text=True, timeout=280)
    if done.returncode == NOT_INSTALLED:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout == re.search(r"```text\n(.*?)```", (EXAMPLES / "README.md").read_text(), re.DOTALL)[1]
    entries = stored(client, client.namespace_open(namespace), f"from_{language}")
    assert [(entry.row, entry.value) for entry in entries] == [
        (b"about", b"1"),
        (b"home", b"2"),
        (b"logo", b"\x89PNG\x00\xff"),
    ]
