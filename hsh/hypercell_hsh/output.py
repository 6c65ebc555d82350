"""Prints results, statistics and errors."""

from __future__ import annotations

import os
import sys
import time
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from hypercell.bulk.kernels.tsv_write import LineWriter, measure
from hypercell.hql.context import Progress
from hypercell.hql.results import Lines, Nothing, Result, Scan, Written
from hypercell.model.errors import Code, HypercellError
from hypercell.model.units import counted
from hypercell_hsh.cell_rows import CellRows
from hypercell_hsh.escaping import safe_lines
from hypercell_hsh.options import Options
from hypercell_hsh.pager import Pager, PagerClosed
from hypercell_hsh.progress import ProgressBar
from hypercell_hsh.renderers import RENDERERS

Statistics = list[tuple[str, str]]


class Paged(NamedTuple):
    """Rows of CQL that are yet to be read."""

    lines_in: Callable[[str], AsyncIterator[str]]  # takes the format, and gives some whole lines at a time
    warnings: tuple[str, ...]


class OutputFailed(Exception):
    """Writing to standard output failed, so the shell must end. `__cause__` is the OSError."""


class Output:
    """Each write is flushed, so that standard output and standard error stay in order."""

    def __init__(self, options: Options) -> None:
        self.pager_command: list[str] = []  # for results that do not fit on the screen
        self._options = options
        self._statistics = not (options.silent or options.test_mode)
        self._on_terminal = sys.stdout.isatty()
        self._format = options.format or ("table" if self._on_terminal and not options.test_mode else "tsv")
        self._pager: Pager | None = None

    def write(self, text: bytes) -> None:
        if self._on_terminal:
            text = safe_lines(text.decode(errors="surrogateescape")).encode()
        (self._pager.write if self._pager else _write_to_stdout)(text)

    def line(self, text: str) -> None:
        self._write_text(f"{text}\n")

    def note(self, text: str) -> None:
        if not self._options.silent:
            _write_to_stderr(text)

    def error(self, error: HypercellError) -> None:
        """Only the TSV format, as in Hypertable, prints errors on standard output."""
        advice = _advice_on_timeout(error, self._options.timeout)
        if self._options.verbose:
            _write_to_stderr("".join(traceback.format_exception(error)).rstrip() + advice)
        elif self._format != "tsv":
            self.note(f"Error {error.code.value}: {error.cause}{advice}")
        elif not self._options.silent:
            summary, newline, details = error.cause.partition("\n")
            self.line(f"Hypertable CRITICAL - {error.code.text} ({summary}){newline}{details}{advice}")

    def complain(self, text: str) -> None:
        """Print an error that has no code."""
        (self.line if self._format == "tsv" else self.note)(text)

    async def result(self, result: Result | Paged, started: float) -> None:
        match result:
            case Lines():
                with self._paged():
                    self._lines(result)
            case Scan():
                await self._scan(result, started)
            case Paged():
                await self._pages(result, started)
            case Nothing(warning) if warning:
                self.note(f"warning: {warning}")
            case Written():
                self._written(result, time.monotonic() - started)
        if self._is_confirmed_briefly(result):
            self.note(f"OK ({time.monotonic() - started:.3f} s)")

    @contextmanager
    def progress(self) -> Iterator[Progress | None]:
        """Yield a callback through which a load reports its progress."""
        if not self._statistics:
            yield None
            return
        with closing(ProgressBar()) as bar:

            def update(done: int, total: int | None) -> None:
                if done == 0 and total is not None:
                    self.note(f"Loading {total} bytes of input data...")
                if sys.stderr.isatty():
                    bar.update(done, total)

            yield update

    @contextmanager
    def _paged(self) -> Iterator[None]:
        if not self.pager_command:
            yield
            return
        with closing(Pager(self.pager_command, _write_to_stdout)) as self._pager, suppress(PagerClosed):
            try:
                yield
            finally:
                self._pager = None

    def _is_confirmed_briefly(self, result: Result | Paged) -> bool:
        is_change = isinstance(result, Nothing) or (isinstance(result, Written) and not result.loaded)
        return is_change and self._statistics and self._format == "table"

    def _write_text(self, text: str) -> None:
        self.write(text.encode(errors="surrogateescape"))

    def _lines(self, result: Lines) -> None:
        if self._format == "tsv" or (self._format == "table" and not result.rows):
            self._write_text("".join(f"{line}\n" for line in result.lines))
            return
        columns, rows = result.rows or (["text"], [[line] for line in result.lines])
        self._write_text(RENDERERS[self._format](columns).render(rows))
        if self._format == "table":
            self.line(f"({counted(len(rows), 'row')})\n")

    async def _scan(self, scan: Scan, started: float) -> None:
        display, pages = scan.display, list[tuple[int, int, int]]()
        wants_lines = not self._options.format and (display.separator != b"\t" or not display.escape)
        with closing(scan.scanner), self._paged():
            if self._format == "tsv" or wants_lines:
                writer = LineWriter(display, self._options.nanoseconds)
                async for page in scan.scanner:
                    self.write(writer.lines(*page))
                    if self._options.profile:
                        pages.append(measure(page.packed))
            else:
                cells = CellRows(scan, self._options.nanoseconds)
                renderer = RENDERERS[self._format](cells.columns)
                async for page in scan.scanner:
                    self._write_text(renderer.render(cells.of(page)))
                    pages.append(measure(page.packed))
                self._write_text(renderer.render([]))
                if self._format == "table":
                    self.line(f"({counted(sum(count for count, _, _ in pages), 'cell')})\n")
        if self._options.profile:
            metrics = [
                ("Elapsed time", f"{(time.monotonic() - started) * 1000:.0f} ms"),
                ("Cells returned", str(sum(cells for cells, _, _ in pages))),
                ("Bytes returned", str(sum(keys + values for _, keys, values in pages))),
                ("Scan blocks", str(len(pages))),
            ]
            self._table(metrics)

    async def _pages(self, paged: Paged, started: float) -> None:
        with self._paged():
            async for lines in paged.lines_in(self._format):
                self._write_text(lines)
        for warning in paged.warnings:
            self.note(f"warning: {warning}")
        if self._options.profile:
            self._table([("Elapsed time", f"{(time.monotonic() - started) * 1000:.0f} ms")])

    def _written(self, written: Written, seconds: float) -> None:
        if written.warning:
            self.note(f"warning: {written.warning}")
        if self._statistics and not self._is_confirmed_briefly(written):
            if written.loaded:
                self.note("Load complete.")
            self._table(_write_metrics(written, seconds))

    def _table(self, metrics: Statistics) -> None:
        self.note("".join(f"\n{label:>14}:  {value}" for label, value in metrics))


def _write_to_stdout(text: bytes) -> None:
    try:
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()
    except OSError as error:
        # What is still buffered would fail again as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise OutputFailed from error


def _write_to_stderr(text: str) -> None:
    print(safe_lines(text) if sys.stderr.isatty() else text, file=sys.stderr, flush=True)


def _write_metrics(written: Written, seconds: float) -> Statistics:
    metrics = [("Row key", written.key_fields)] if written.key_fields else []
    metrics.append(("Elapsed time", f"{seconds:.2f} s"))
    if written.is_typed:
        return [*metrics, ("Total rows", str(written.cells)), ("Throughput", f"{written.cells / seconds:.2f} rows/s")]
    if written.value_bytes:
        metrics.append(("Avg value size", f"{written.value_bytes / written.cells:.2f} bytes"))
    if written.cells:
        metrics += [
            ("Avg key size", f"{written.key_bytes / written.cells:.2f} bytes"),
            ("Throughput", f"{(written.key_bytes + written.value_bytes) / seconds:.2f} bytes/s"),
            ("Total cells", str(written.cells)),
            ("Throughput", f"{written.cells / seconds:.2f} cells/s"),
        ]
    return metrics


def _advice_on_timeout(error: HypercellError, seconds: float | None) -> str:
    """Return a further line if a --timeout of under a second has expired, since it was probably meant as seconds."""
    has_expired = error.code is Code.REQUEST_TIMEOUT or error.cause.startswith("no answer from ")
    if not (has_expired and seconds and seconds < 1):
        return ""
    number = f"{seconds * 1000:g}"
    return f"\n--timeout is {number} ms, and a bare number is milliseconds; for seconds, write --timeout {number}s."
