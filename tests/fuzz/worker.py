"""The process that runs under the sanitizers. It may die at any point, so it notes each input before trying it."""

import faulthandler
import importlib
import logging
import math
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import uvloop

HANG_SECONDS = 60  # for one input


async def fuzz(name, fuzzer, seed, seconds, first, note):
    outcomes = Counter()
    async with fuzzer.running() as outcome:
        deadline = math.inf
        while time.monotonic() < deadline:
            number = first + outcomes.total()
            given = fuzzer.input(seed, number)
            note.seek(0)
            note.write(f"{given!r}\nTo repeat: --seed {seed} --only {name} --first {number} --seconds 0\n".encode())
            note.truncate()
            signal.alarm(HANG_SECONDS)
            outcomes[await outcome(given)] += 1
            deadline = min(deadline, time.monotonic() + seconds)  # the first input may pay for a parser's tables
    signal.alarm(0)
    note.truncate(0)
    print(f"{name:18}{outcomes['accepted']:8} accepted{outcomes['refused']:8} refused", flush=True)


def main(build, note_path, seed, seconds, first, *names):
    # Only the sanitized folders are searched, so no ordinary kernel can stand in for one of theirs.
    for folder in Path(build).glob("hypercell*/**/kernels"):
        importlib.import_module(".".join(folder.relative_to(build).parts)).__path__[:] = [str(folder)]
    from tests.fuzz.all import FUZZERS

    if unknown := set(names) - FUZZERS.keys():
        sys.exit(f"there is no fuzzer {', '.join(unknown)}; there are {', '.join(FUZZERS)}")
    logging.disable(logging.WARNING)
    faulthandler.register(signal.SIGALRM, chain=True)
    with Path(note_path).open("wb", buffering=0) as note:
        for name in names or FUZZERS:
            uvloop.run(fuzz(name, FUZZERS[name], seed, float(seconds) / len(names or FUZZERS), int(first), note))


if __name__ == "__main__":
    main(*sys.argv[1:])
