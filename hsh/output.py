"""Prints results, statistics and errors."""

from __future__ import annotations

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager

from hsh.options import Options
from hsh.progress import ProgressBar
from hypercell.errors import HypercellError
from hypercell.hql.context import Progress
from hypercell.hql.results import Lines, Result, Scan, Written
from hypercell.kernels.tsv_write import LineWriter, measure

Figures = list[tuple[str, str]]


class OutputFailed(Exception):
    """Standard output takes no more, so the shell must end. Its cause is the OSError."""


class Output:
    """Each write is flushed, so that standard output and standard error stay in order."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._statistics = not (options.silent or options.test_mode)

    def write(self, text: bytes) -> None:
        try:
            sys.stdout.buffer.write(text)
            sys.stdout.buffer.flush()
        except OSError as error:
            # What is still buffered would fail again as Python exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise OutputFailed from error

    def line(self, text: str) -> None:
        self.write(text.encode(errors="surrogateescape") + b"\n")

    def note(self, text: str) -> None:
        if not self._options.silent:
            print(text, file=sys.stderr, flush=True)

    def error(self, error: HypercellError) -> None:
        if self._options.verbose:
            traceback.print_exception(error)
        elif not self._options.silent:
            summary, newline, details = error.cause.partition("\n")
            self.line(f"Hypertable CRITICAL - {error.code.text} ({summary}){newline}{details}")

    async def result(self, result: Result, started: float) -> None:
        match result:
            case Lines(lines) if lines:
                self.line("\n".join(lines))
            case Scan():
                await self._scan(result, started)
            case Written():
                self._written(result, time.monotonic() - started)

    @contextmanager
    def progress(self) -> Iterator[Progress | None]:
        """Give a statement the means to show how far its load has come."""
        if not self._statistics:
            yield None
            return
        with closing(ProgressBar()) as bar:

            def update(done: int, total: int | None) -> None:
                if done == 0 and total is not None:
                    self.line(f"Loading {total} bytes of input data...")
                if sys.stdout.isatty():
                    bar.update(done, total)

            yield update

    async def _scan(self, scan: Scan, started: float) -> None:
        writer = LineWriter(scan.display, self._options.nanoseconds)
        pages = []
        with closing(scan.scanner):
            async for page in scan.scanner:
                self.write(writer.lines(*page))
                if self._options.profile:
                    pages.append(measure(page.packed))
        if self._options.profile:
            figures = [
                ("Elapsed time", f"{(time.monotonic() - started) * 1000:.0f} ms"),
                ("Cells returned", str(sum(cells for cells, _, _ in pages))),
                ("Bytes returned", str(sum(keys + values for _, keys, values in pages))),
                ("Scan blocks", str(len(pages))),
            ]
            self._table(figures)

    def _written(self, written: Written, seconds: float) -> None:
        if written.warning:
            self.note(f"warning: {written.warning}")
        if self._statistics:
            if written.loaded:
                self.note("Load complete.")
            self._table(_write_figures(written, seconds))

    def _table(self, figures: Figures) -> None:
        self.note("".join(f"\n{label:>14}:  {value}" for label, value in figures))


def _write_figures(written: Written, seconds: float) -> Figures:
    figures = [("Elapsed time", f"{seconds:.2f} s")]
    if written.value_bytes:
        figures.append(("Avg value size", f"{written.value_bytes / written.cells:.2f} bytes"))
    if written.cells:
        figures += [
            ("Avg key size", f"{written.key_bytes / written.cells:.2f} bytes"),
            ("Throughput", f"{(written.key_bytes + written.value_bytes) / seconds:.2f} bytes/s"),
            ("Total cells", str(written.cells)),
            ("Throughput", f"{written.cells / seconds:.2f} cells/s"),
        ]
    return figures
