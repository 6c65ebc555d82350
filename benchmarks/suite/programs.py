"""The suite's two C programs, compiled when they are first needed."""

import json
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.suite.meter import Work

SOURCES = Path(__file__).parent


class RunFailed(Exception):
    """A wrong answer, an error from the server, or a server that stopped answering."""


def generate_load(**options: object) -> Work:
    """Run the load generator to its end. Its options are in loadgen/options.h."""
    return Work(**run_program("loadgen", *(f"{name}={value}" for name, value in options.items())))


def run_program(name: str, *arguments: object) -> dict:
    done = subprocess.run([_compiled(name), *map(str, arguments)], capture_output=True, errors="backslashreplace")
    if done.returncode:
        raise RunFailed(done.stderr.strip() or f"{name} ended with the status {done.returncode}")
    return json.loads(done.stdout)


@cache
def _build_directory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="hypercell-bench-")


@cache
def _compiled(name: str) -> Path:
    program = Path(_build_directory().name, name)
    sources = sorted((SOURCES / name).glob("*.c"))
    flags = ["-O3", "-flto=auto", "-Wall", "-Wextra"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, *sources, "-lm", "-o", program], check=True)
    return program
