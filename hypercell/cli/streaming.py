"""`hypercell splits`, `export` and `import`, for pipes and Hadoop streaming.

A cell is the line `[timestamp TAB] row TAB column TAB value`, with SELECT's escapes and integer nanoseconds.
A split is the word `START..END`, for the rows in (START, END]. Both are percent-encoded, and empty at a table's edge.
A typed table is exported whole, as the TSV of INTO FILE, and imports any file that LOAD DATA takes.
"""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from typing import BinaryIO
from urllib.parse import unquote_to_bytes

import hypercell
from hypercell.api.analytics import write_all
from hypercell.api.database import Database
from hypercell.api.table import AsyncTable
from hypercell.api.table import Table as CellTable
from hypercell.bulk.display import Display
from hypercell.bulk.files import LocalFiles, file_errors
from hypercell.bulk.kernels.increments import split_increments
from hypercell.bulk.kernels.record_packer import StreamingReader
from hypercell.bulk.kernels.tsv_write import LineWriter
from hypercell.bulk.load_report import Findings, Stop
from hypercell.bulk.loader import Loader, OnBadLine
from hypercell.bulk.loadspec import BINARY, HQL_NAMES, LoadSpec
from hypercell.bulk.scan_order import open_copy_scanner
from hypercell.bulk.source import Source
from hypercell.bulk.text import TextFile
from hypercell.client.parallel import parts_of
from hypercell.client.table import Table
from hypercell.cluster_dir.login import login_from
from hypercell.hql import queries
from hypercell.hql.context import Context
from hypercell.hql.located_errors import StatementError
from hypercell.hql.statements import Select
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.ranges import END_ROW
from hypercell.model.scanspec import ScanSpec

HADOOP_ATTEMPT = "mapreduce_task_attempt_id"  # streaming sets this variable; it ends in _0 for a task's first attempt

_OPTION_NAMES = HQL_NAMES._replace(
    timestamp_unit="--timestamp-unit", date_order="it as YYYY-MM-DD", keep_last="--keep-last"
)
_SELECT = re.compile(r"\s*select[\s*]", re.IGNORECASE)
_BOUND = rb"((?:\w|%[0-9A-Fa-f]{2})*)"
_SPLIT = re.compile(_BOUND + rb"\.\." + _BOUND)


def print_splits(options: argparse.Namespace) -> None:
    with connect_to(options) as db:
        table, spec, _ = db._connection.run(_prepare(db, options.query))
        # Limits and offsets apply to each split, so they must not stop the scan from being split.
        uncounted = replace(spec, row_limit=0, row_offset=0, cell_limit=0, cell_offset=0)
        parts = db._connection.run(parts_of(table, uncounted))
        write_out(b"".join(split_name(*part.within) + b"\n" for part in parts if part.within))


def export(options: argparse.Namespace) -> None:
    with connect_to(options) as db:
        if not _SELECT.match(options.query) and not isinstance(typed := db.table(options.query), CellTable):
            _export_rows(typed, options)
            return
        table, spec, display = db._connection.run(_prepare(db, options.query))
        display = replace(display, timestamps=display.timestamps or options.timestamps, keys_only=False)
        writer = LineWriter(display, nanoseconds=True, exact_times=True)
        escape_cr = display.escape and (options.escape_cr or HADOOP_ATTEMPT in os.environ)
        for within in _chosen_splits(options.split):
            opening = open_copy_scanner(table, replace(spec, within=within), has_timestamps=display.timestamps)
            for page in db._connection.iterate(aiter(db._connection.run(opening))):
                lines = writer.lines(*page)
                write_out(lines.replace(b"\r", rb"\r") if escape_cr else lines)


def import_lines(options: argparse.Namespace) -> None:
    with connect_to(options) as db, ExitStack() as opened:
        if not isinstance(found := db.table(options.table), CellTable):
            _import_rows(found, options)
            return
        table = found._table._table
        lines = TextFile(Source(LocalFiles(), options.file, opened), BINARY).lines()
        spec = LoadSpec(
            unescape=not options.no_escape, timestamp_unit=options.timestamp_unit, option_names=_OPTION_NAMES
        )
        importer = _Importer(Loader(spec, table.families, Findings(), on_bad_line=OnBadLine.SKIP))
        write_all(db._connection, table.mutator(), importer.pack(lines))
    if importer.findings.failed:
        raise importer.findings.failure(f"cells loaded: {importer.cells}")


class _StandardOutput(LocalFiles):
    @contextmanager
    def write(self, name: str) -> Iterator[BinaryIO]:
        with file_errors("cannot write"), open(sys.stdout.fileno(), "wb", closefd=False) as file:
            yield file


def _export_rows(table: hypercell.TypedTable, options: argparse.Namespace) -> None:
    if options.split or options.timestamps:
        raise HypercellError(Code.INVALID_ARGUMENT, "--split and --timestamps are only for cell tables")
    try:
        table._connection.run(table._table._export(_StandardOutput(), "-", {"format": "tsv"}))
    except HypercellError as error:
        if isinstance(error.__cause__, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        raise


def _import_rows(table: hypercell.TypedTable, options: argparse.Namespace) -> None:
    spec = LoadSpec(
        unescape=not options.no_escape,
        timestamp_unit=options.timestamp_unit,
        keep_last=options.keep_last,
        option_names=_OPTION_NAMES,
    )
    if warning := table._connection.run(table._table._load_file(options.file, spec)).warning:
        print(f"warning: {warning}", file=sys.stderr)


def split_name(start: bytes, end: bytes) -> bytes:
    bounds = start, b"" if end == END_ROW else end
    return b"..".join(re.sub(rb"\W", lambda found: b"%%%02X" % ord(found[0]), bound) for bound in bounds)


def parse_split(name: bytes) -> tuple[bytes, bytes]:
    if found := _SPLIT.fullmatch(name):
        start, end = unquote_to_bytes(found[1]), unquote_to_bytes(found[2]) or END_ROW
        if start < end:
            return start, end
    raise HypercellError(Code.INVALID_ARGUMENT, f"{quote(name)} is not a line of `hypercell splits`")


def connect_to(options: argparse.Namespace) -> Database:
    login = asdict(login_from(options))
    return hypercell.connect(
        dir=options.dir, hyperspace=options.hyperspace, namespace=options.namespace, cert=options.cert, **login
    )


async def _prepare(db: Database, query: str) -> tuple[Table, ScanSpec, Display]:
    """`query` is a SELECT, or the name of a table."""
    if not _SELECT.match(query):
        if not isinstance(table := await db._database.table(query), AsyncTable):
            raise HypercellError(Code.INVALID_OPERATION, f"{table.path} is a typed table, which is exported whole")
        return table._table, ScanSpec(), Display()
    from hypercell.hql.syntax.parser import parse  # it is slow to import

    text = os.fsencode(query).rstrip().removesuffix(b";")
    try:
        select = parse(text)
        assert isinstance(select, Select)
        if select.output or select.display.revisions or select.display.separator != b"\t":
            raise HypercellError(Code.INVALID_ARGUMENT, "INTO FILE, FS and DISPLAY_REVISIONS have no meaning here")
        context = Context(db._database._connection.client(), db.path, LocalFiles(), True, True, None)
        return *await queries.prepare(context, select), select.display
    except StatementError as error:
        raise error.shown_in(text) from None


def _chosen_splits(option: str | None) -> Iterable[tuple[bytes, bytes] | None]:
    if option != "-":
        return [None if option is None else parse_split(os.fsencode(option))]
    # Hadoop's NLineInputFormat puts each line's offset before it.
    return (parse_split(line.split()[-1]) for line in sys.stdin.buffer if line.strip())


def write_out(text: bytes) -> None:
    """On a broken pipe, exit quietly as if killed by SIGPIPE. The signal itself must stay ignored, for sockets."""
    rest = memoryview(text)
    try:
        while rest:
            rest = rest[os.write(sys.stdout.fileno(), rest) :]
    except BrokenPipeError:
        sys.exit(128 + signal.SIGPIPE)


class _Importer:
    """Bad lines are skipped and reported, as in LOAD DATA."""

    def __init__(self, loader: Loader) -> None:
        self.cells = 0
        self.findings = loader.findings
        self._loader = loader
        self._reader = StreamingReader(loader.packer, loader.spec, loader.times.parse)
        self._is_repeat = not os.environ.get(HADOOP_ATTEMPT, "_0").endswith("_0")

    def pack(self, runs: Iterator[bytes]) -> Iterator[Cells]:
        try:
            for cells in (cells for run in runs for cells in self._loader.pack(self._reader, run)):
                if self._is_repeat and split_increments(cells.packed)[1]:
                    cause = "Hadoop runs this task again, and its increments could count twice; write totals, as =n"
                    raise Stop(Code.INVALID_OPERATION, cause, self._reader.lines)
                self.cells = self._loader.cells
                yield cells
        except HypercellError as error:
            self.findings.stopped(error)
