"""Counts the kernels' instructions on fixed input with callgrind, and fails on a rise of over 10%.

The baseline is instructions.json, which --renew writes again. What counts is the code of the kernels and of the
C library; the interpreter's does not, as it differs from one build of Python to the next. The C library is kept to the
instructions that every x86-64 has, so the counts depend on the toolchain, and not on the machine or its load.
"""

import argparse
import json
import os
import platform
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec import msgpack

from benchmarks import kernel_work
from benchmarks.embedded import batches_of
from hypercell.model.cells import Flag
from hypercell_rangeserver.engine.store.arrow import model_block

BASELINE = Path(__file__).with_name("instructions.json")
GREATEST_RISE = 0.10
CELLS = 20_000
COUNTED = re.compile(r"/hypercell[\w/]*/kernels/\w+\.[\w-]+\.so$|/lz4/frame/|/libc\.so")
STEADY_HEAP = "glibc.malloc.mmap_threshold=8192"  # or whether a buffer is copied as it grows is a matter of luck
PLAIN_CPU = "AVX512F AVX2 AVX SSE4_2 SSE4_1 SSSE3 BMI1 BMI2 ERMS FSRM AVX_Fast_Unaligned_Load Fast_Unaligned_Copy"


def fixed_input(cells: int = CELLS) -> kernel_work.Input:
    rng = random.Random(1)
    rows = [b"user%016d" % number for number in rng.sample(range(10**16), cells)]
    narrow = [(row, b"f", b"q", rng.randbytes(50).hex().encode()) for row in rows]
    columns = [b"column %d" % number for number in range(12)]
    wide = [(row, b"f", name, b"%d" % rng.randrange(3000)) for row in rows[: cells // 12] for name in columns]
    operations = [(b"f", b"q", b"value"), (b"n", b"q", b"1"), (b"", b"", b"", None, Flag.DELETE_ROW)]
    untidy = [(rng.choice(rows[: cells // 20]), *rng.choices(operations, [10, 10, 1])[0]) for _ in range(cells)]
    batches = list(batches_of(kernel_work.FAMILIES, narrow, cells // 4))
    others = (next(batches_of(kernel_work.FAMILIES, each, cells)) for each in (wide, untidy))
    return kernel_work.Input(model_block("lz4"), rows[:: cells // 500], batches, *others)


def count_all() -> dict[str, int]:
    masks = ",".join(f"-{feature}" for feature in PLAIN_CPU.split())
    tunables = f"glibc.cpu.hwcaps={masks}:{STEADY_HEAP}"
    environment = os.environ | {"PYTHONHASHSEED": "0", "GLIBC_TUNABLES": tunables}
    with tempfile.TemporaryDirectory() as directory:
        given, out = Path(directory, "input"), Path(directory, "counts")
        given.write_bytes(msgpack.encode(fixed_input()))
        options = [f"--dump-before={kernel_work.MARK.__name__}", "--compress-strings=no", f"--callgrind-out-file={out}"]
        command = ["valgrind", "--quiet", "--tool=callgrind", *options, sys.executable, "-m", kernel_work.__name__]
        subprocess.run([*command, given], env=environment, cwd=BASELINE.parent.parent, check=True)
        parts = [Path(f"{out}.{number}") for number in range(1, 2 * len(kernel_work.PREPARERS) + 1)]
        if {*parts} != {*out.parent.glob("counts.*")}:
            raise SystemExit("callgrind did not write its counts out at each mark")
        names = (prepare.__name__ for prepare in kernel_work.PREPARERS)
        return {name: counted(part.read_text()) for name, part in zip(names, parts[1::2], strict=True)}


def counted(profile: str) -> int:
    """Add up the instructions of the code that counts. The line after `calls=` has those of the callee."""
    total, counts, before = 0, False, ""
    for line in profile.splitlines():
        if line.startswith("ob="):
            counts = bool(COUNTED.search(line))
        elif counts and not before.startswith("calls=") and (cost := re.fullmatch(r"[-+*\d]+ (\d+)", line)):
            total += int(cost[1])
        before = line
    return total


def complaints(counts: dict[str, int], baseline: dict[str, int]) -> list[str]:
    """A fall of over half is one too: either the work is no longer counted, or the baseline would hide a later rise."""
    found = [f"{name} is not both counted and in the baseline" for name in sorted(counts.keys() ^ baseline.keys())]
    for name in counts.keys() & baseline.keys():
        if not baseline[name] / 2 <= counts[name] <= baseline[name] * (1 + GREATEST_RISE):
            found.append(f"{name} takes {counts[name]:,} instructions, against {baseline[name]:,}")
    return sorted(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--renew", action="store_true", help="make these counts the baseline")
    renew = parser.parse_args().renew
    if not shutil.which("valgrind") or platform.machine() != "x86_64":
        raise SystemExit("this needs valgrind, on x86-64")
    counts = count_all()
    if renew:
        BASELINE.write_text(json.dumps(counts, indent=2) + "\n")
    baseline = json.loads(BASELINE.read_text())
    for name, count in counts.items():
        print(f"{name:32}{count:>14,}{count / baseline.get(name, count) - 1:>+9.1%}")
    if found := complaints(counts, baseline):
        raise SystemExit("\n".join([*found, "If that is meant: python -m benchmarks.instructions --renew"]))


if __name__ == "__main__":
    main()
