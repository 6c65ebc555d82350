"""Writes pages of cells as the file of an INTO FILE."""

from __future__ import annotations

import gzip
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from functools import partial
from typing import BinaryIO, NamedTuple, TypeVar, cast

from hypercell.bulk.display import Display
from hypercell.bulk.files import FileAccess, in_thread
from hypercell.bulk.formats import Format, is_gzip_name
from hypercell.bulk.kernels.tsv_write import LineWriter
from hypercell.client.scanner import Scanner
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError, quote

T = TypeVar("T")

GZIP_LEVEL = 6

Write = Callable[[Cells], object]  # it blocks


class Target(NamedTuple):
    name: str
    format: Format
    has_deletes: bool = False  # lines for deletes have a different number of fields


async def export(files: FileAccess, output: Target, scanner: Scanner, display: Display, nanoseconds: bool) -> None:
    page = await scanner.next_page()  # first, so that a refused query writes nothing to a pipe
    async with writing(files, output, display, nanoseconds) as write:
        while page:
            await in_thread(partial(write, page))
            page = await scanner.next_page()


def writing(
    files: FileAccess, output: Target, display: Display, nanoseconds: bool
) -> AbstractAsyncContextManager[Write]:
    """If the block fails or is cancelled, an earlier file of that name stays as it was."""
    return entered_in_thread(_writer(files, output, display, nanoseconds))


@asynccontextmanager
async def entered_in_thread(context: AbstractContextManager[T]) -> AsyncIterator[T]:
    opened = ExitStack()
    try:
        yield await in_thread(lambda: opened.enter_context(context))
    except BaseException as error:
        await in_thread(partial(opened.__exit__, type(error), error, error.__traceback__))
        raise
    await in_thread(opened.close)


@contextmanager
def output_file(files: FileAccess, name: str) -> Iterator[BinaryIO]:
    with (
        files.write(name) as file,
        gzip.GzipFile("", "wb", GZIP_LEVEL, file) if is_gzip_name(name) else nullcontext(file) as output,
    ):
        yield cast(BinaryIO, output)


@contextmanager
def _writer(files: FileAccess, output: Target, display: Display, nanoseconds: bool) -> Iterator[Write]:
    with ExitStack() as opened:
        file = opened.enter_context(output_file(files, output.name))
        if output.format in (Format.TSV, Format.CSV):
            yield _line_writer(file, output, display, nanoseconds)
        else:
            from hypercell.bulk.export_columnar import column_writer  # pyarrow is slow to import

            yield opened.enter_context(column_writer(file, output.format, display.fields))


def _line_writer(file: BinaryIO, output: Target, display: Display, nanoseconds: bool) -> Write:
    is_csv, separator = output.format is Format.CSV, display.separator
    writer = LineWriter(display, nanoseconds, quote=is_csv, exact_times=True)
    file.write((b"" if is_csv else b"#") + separator.join(name.encode() for name in display.fields) + b"\n")
    has_no_escape = separator != b"\t" and display.escape and not (is_csv or output.has_deletes)

    def write(page: Cells) -> None:
        lines = writer.lines(*page)
        if has_no_escape and lines.count(separator) != lines.count(b"\n") * (len(display.fields) - 1):
            cause = f"a field holds the separator {quote(separator)}, for which TSV has no escape; use FORMAT = CSV"
            raise HypercellError(Code.INVALID_ARGUMENT, cause)
        file.write(lines)

    return write
