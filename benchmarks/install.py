"""Times what a new user does with a wheel: make an environment, install, start a cluster, and run a first query.

    python -m benchmarks.install dist/hypercell-*.whl

The requirements are downloaded first, and that is not timed. It needs only the standard library.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEP_SECONDS = 300
QUERY = "CREATE TABLE t (f); INSERT INTO t VALUES ('row', 'f:q', 'value'); SELECT * FROM t;"
ANSWER = "row\tf:q\tvalue\n"


def run(*command: str | Path, env: dict[str, str] | None = None) -> str:
    return subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True, timeout=STEP_SECONDS
    ).stdout


def measure(wheel: Path, downloads: Path, scratch: Path) -> None:
    programs, data = scratch / "venv" / "bin", scratch / "data"
    env = {"PATH": str(programs), "HOME": str(scratch), "PIP_CONFIG_FILE": os.devnull}  # so no compiler is found
    steps: dict[str, list[str | Path]] = {
        "make an environment": [sys.executable, "-m", "venv", programs.parent],
        "install": ["pip", "install", "--no-index", "--only-binary", ":all:", "--find-links", downloads, wheel],
        "start a cluster": ["hypercell", "up", "--dir", data, "--detach", "--thrift-port", "0", "--cql-port", "0"],
        "first query": ["hsh", "--dir", data, "-e", QUERY],
    }
    began = last = time.monotonic()
    try:
        for name, command in steps.items():
            output = run(*command, env=env)
            print(f"{name:20} {time.monotonic() - last:5.1f} s", flush=True)
            last = time.monotonic()
    finally:
        if data.exists():
            run("hypercell", "down", "--dir", data, env=env)
    if output != ANSWER:
        sys.exit(f"the query gave {output!r}")
    print(f"{'in all':20} {last - began:5.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--downloads", type=Path, help="a folder that already has the requirements' wheels")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        downloads = options.downloads or Path(scratch, "downloads")
        if not options.downloads:
            run(sys.executable, "-m", "pip", "download", "--only-binary", ":all:", "--dest", downloads, options.wheel)
        measure(options.wheel, downloads, Path(scratch))


if __name__ == "__main__":
    main()
