"""Builds the kernels with AddressSanitizer and UBSan, apart from the ordinary ones, and fuzzes every parser."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "sanitized"
MAX_ALLOCATION_MIB = 64  # no input has even one


def build():
    print("Compiling the kernels with sanitizers, if they changed.", flush=True)
    folders = ["--build-lib", BUILD, "--build-temp", BUILD / "objects"]
    command = [sys.executable, "setup.py", "--quiet", "build_ext", *folders]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "HYPERCELL_BUILD": "sanitized"}, check=True)


def library(name):
    path = subprocess.check_output([os.environ.get("CC", "gcc"), f"-print-file-name={name}"], text=True).strip()
    if not os.path.isabs(path):
        sys.exit(f"Fuzzing needs GCC's {name}. Debian, Ubuntu: sudo apt-get install build-essential")
    return path


def sanitized_environment():
    return {
        **os.environ,
        # Python was not linked with these. AddressSanitizer must come first, and must find C++'s `throw` at once.
        "LD_PRELOAD": ":".join(map(library, ["libasan.so", "libubsan.so", "libstdc++.so.6"])),
        "ASAN_OPTIONS": f"detect_leaks=0:malloc_context_size=4:max_allocation_size_mb={MAX_ALLOCATION_MIB}",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        # Inside a pool, an overrun would go unseen.
        "PYTHONMALLOC": "malloc",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    parser.add_argument("--seconds", type=float, default=60, help="shared evenly among the fuzzers")
    parser.add_argument("--only", nargs="+", default=[], metavar="FUZZER")
    parser.add_argument("--first", type=int, default=0, help="the number of the first input")
    options = parser.parse_args()
    build()
    print(f"Seed {options.seed}", flush=True)
    with tempfile.NamedTemporaryFile("r") as note:
        arguments = BUILD, note.name, options.seed, options.seconds, options.first
        command = [sys.executable, "-m", "tests.fuzz.worker", *map(str, arguments), *options.only]
        if status := subprocess.run(command, cwd=ROOT, env=sanitized_environment()).returncode:
            sys.exit(f"Failed with status {status} and seed {options.seed}, on the input:\n{note.read() or 'none'}")


if __name__ == "__main__":
    main()
