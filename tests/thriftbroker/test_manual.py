import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_examples_print_what_the_manual_says(cluster):
    manual = (ROOT / "docs" / "thrift.md").read_text()
    program, output = ("".join(re.findall(rf"```{kind}\n(.*?)```", manual, re.DOTALL)) for kind in ("python", "text"))
    assert output
    command = [sys.executable, "-c", program.replace("15867", str(cluster.thrift_port))]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (done.stderr, done.stdout) == ("", output)
