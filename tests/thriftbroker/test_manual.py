import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_example_prints_what_the_manual_says(cluster):
    manual = (ROOT / "docs" / "thrift.md").read_text()
    program, output = re.search(r"```python\n(.*?)```.*?```text\n(.*?)```", manual, re.DOTALL).groups()
    command = [sys.executable, "-c", program.replace("15867", str(cluster.thrift_port))]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert (done.stderr, done.stdout) == ("", output)
