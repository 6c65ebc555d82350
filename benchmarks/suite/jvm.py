"""A peer's Java process."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.suite.programs import RunFailed
from tests.support.waiting import eventually

LOG = "java.log"
START_SECONDS = 300
FLAGS = [
    "-XX:+UseG1GC",
    "-XX:-UseDynamicNumberOfCompilerThreads",  # so that none ends, and takes the count of its CPU time with it
    "-Djava.net.preferIPv4Stack=true",
]


@contextmanager
def java(dir: Path, arguments: list[str], is_ready: Callable[[], bool]) -> Iterator[int]:
    """Run one in `dir`, and give its process id once it is ready."""
    with open(dir / LOG, "ab") as log:
        command = ["java", *FLAGS, f"-Djava.io.tmpdir={dir}", *arguments]
        process = subprocess.Popen(command, cwd=dir, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        eventually(lambda: process.poll() is not None or is_ready(), START_SECONDS)
        if process.poll() is not None:
            raise RunFailed(f"Java has exited:\n{(dir / LOG).read_text()[-4000:]}")
        yield process.pid
    finally:
        process.kill()
        process.wait()
