"""Writes pages of cells as the file of an INTO FILE."""

from __future__ import annotations

import gzip
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import BinaryIO, cast

from hypercell.bulk.display import Display
from hypercell.bulk.files import FileAccess, in_thread
from hypercell.bulk.formats import Format, is_gzip_name
from hypercell.cells import Cells
from hypercell.client.scanner import Scanner
from hypercell.hql.statements import Output
from hypercell.kernels.tsv_write import LineWriter

GZIP_LEVEL = 6

Write = Callable[[Cells], object]  # it blocks


async def export(files: FileAccess, output: Output, scanner: Scanner, display: Display, nanoseconds: bool) -> None:
    page = await scanner.next_page()  # so a query that is refused sends nothing down a pipe
    async with writing(files, output, display, nanoseconds) as write:
        while page:
            await in_thread(partial(write, page))
            page = await scanner.next_page()


@asynccontextmanager
async def writing(files: FileAccess, output: Output, display: Display, nanoseconds: bool) -> AsyncIterator[Write]:
    """If the block fails or is cancelled, an earlier file of that name stays as it was."""
    opened = ExitStack()
    try:
        yield await in_thread(lambda: opened.enter_context(_writer(files, output, display, nanoseconds)))
    except BaseException as error:
        await in_thread(partial(opened.__exit__, type(error), error, error.__traceback__))
        raise
    await in_thread(opened.close)


@contextmanager
def _writer(files: FileAccess, output: Output, display: Display, nanoseconds: bool) -> Iterator[Write]:
    with ExitStack() as opened:
        file = opened.enter_context(files.write(output.file.text))
        if is_gzip_name(output.file.text):
            file = opened.enter_context(cast(BinaryIO, gzip.GzipFile("", "wb", GZIP_LEVEL, file)))
        if output.format in (Format.TSV, Format.CSV):
            yield _line_writer(file, output.format is Format.CSV, display, nanoseconds)
        else:
            yield opened.enter_context(_column_writer(file, output.format, display))


def _line_writer(file: BinaryIO, csv: bool, display: Display, nanoseconds: bool) -> Write:
    writer = LineWriter(display, nanoseconds, quote=csv)
    file.write((b"" if csv else b"#") + display.separator.join(name.encode() for name in display.fields) + b"\n")
    return lambda page: file.write(writer.lines(*page))


def _column_writer(file: BinaryIO, format: Format, display: Display) -> AbstractContextManager[Write]:
    from hypercell.hql.exporting.columnar import column_writer  # pyarrow is slow to import

    return column_writer(file, format, display.fields)
