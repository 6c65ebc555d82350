"""Run parts of the suite, keep their results, and rewrite the tables and charts of docs/performance.md."""

import argparse
import dataclasses
import signal
import subprocess
import tempfile
from pathlib import Path

from benchmarks.suite.document import write_docs
from benchmarks.suite.parts import PARTS, matching, run_parts
from benchmarks.suite.results import KEPT, Results
from benchmarks.suite.scale import TINY, Scale


def main() -> None:
    names = ", ".join(part.name for part in PARTS)
    parser = argparse.ArgumentParser("python -m benchmarks.suite", description=__doc__, epilog=f"parts: {names}")
    parser.add_argument("parts", nargs="*", default=["*"], help="each 'core', a system, a kind of work, or SYSTEM/WORK")
    parser.add_argument("--skip", action="append", default=[], metavar="PART", help="leave these out")
    parser.add_argument("--results", type=Path, metavar="FILE", help="keep them here, and leave the docs alone")
    parser.add_argument("--tiny", action="store_true", help="only see that the parts work; needs --results")
    parser.add_argument("--only-docs", action="store_true", help="run nothing")
    sizes = dataclasses.fields(Scale)
    for size in sizes:
        flag, meaning = f"--{size.name.replace('_', '-')}", f"{size.metadata['meaning']} (default: {size.default:,})"
        parser.add_argument(flag, type=type(size.default), metavar="N", help=meaning)
    arguments = parser.parse_args()

    chosen = {size.name: value for size in sizes if (value := getattr(arguments, size.name)) is not None}
    if any(value <= 0 for value in chosen.values()):
        parser.error("every size must be more than 0")
    scale = dataclasses.replace(TINY if arguments.tiny else Scale(), **chosen)
    if not arguments.results and (arguments.tiny or min(scale.seconds, scale.paced_seconds) < Scale.seconds):
        parser.error(f"--tiny and runs under {Scale.seconds:g} s are not for the docs; name a file in --results")
    if not (arguments.tiny or arguments.only_docs) and _is_in_memory(scratch := tempfile.gettempdir()):
        parser.error(f"{scratch} is in memory, where a sync does nothing; set TMPDIR to a directory on a disk")
    try:
        parts = [part for part in matching(arguments.parts) if part not in matching(arguments.skip)]
    except LookupError as error:
        parser.error(str(error))

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    results = Results(arguments.results or KEPT)
    try:
        failed = [] if arguments.only_docs else run_parts(parts, scale, results)
    finally:
        if not arguments.results:
            write_docs(results)
    if failed:
        raise SystemExit(f"these parts failed, and keep their earlier results: {' '.join(failed)}")


def _is_in_memory(dir: str) -> bool:
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", dir], text=True)
    return kind.strip() in ("tmpfs", "ramfs")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        raise SystemExit("interrupted; the parts that had ended are saved") from None
