"""Loads bytes as LOAD DATA would, with no cluster."""

import io
from contextlib import closing
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from hypercell.bulk.files import FileAccess
from hypercell.bulk.load_file import FileLoad
from hypercell.bulk.load_frame import FrameLoad, Roles
from hypercell.bulk.readers.frames import read_frame
from hypercell.hql.syntax.parser import parse
from hypercell.model.errors import HypercellError
from hypercell.model.kernels.packing import Families
from hypercell.model.schema import AccessGroup, Family, Schema

AUTO_TIMESTAMP = -(2**63) + 2


class MemoryFiles(FileAccess):
    def __init__(self, contents):
        self.contents = contents

    def read(self, name):
        return io.BytesIO(self.contents[name])

    def listing(self, name):
        return None

    def write(self, name):
        raise AssertionError("a load writes no file")


class Loaded(NamedTuple):
    cells: list  # (row, column, value), and then the timestamp if it has one
    message: str  # the error's cause, or else the warning
    failed: bool


def families_of(*names):
    members = tuple(Family(name, id=number) for number, name in enumerate(names, 1))
    return Families(Schema((AccessGroup("default", members),)))


def load_file(content, options="", name="data", *, families=("f", "g"), header=None, files=None):
    statement = parse(f"LOAD DATA INFILE {options} '{name}' INTO TABLE t".encode())
    files = files or MemoryFiles({name: content, "header": header})
    return FileLoad(statement.file.text, statement.spec, files, families_of(*families))


def load(*arguments, **options):
    with closing(load_file(*arguments, **options)) as file:
        try:
            cells = [_short(cell) for batch in file.open() for cell in batch.unpack()]
        except HypercellError as error:
            return Loaded([], error.cause, True)
    findings = file.findings
    return Loaded(cells, findings.failure("").cause if findings.failed else findings.warning, findings.failed)


def load_frame(data, families=("f", "g"), **roles):
    """Return the cells that `load_arrow` would store."""
    frame = FrameLoad(Schema(()), families_of(*families), read_frame(data), Roles(**roles))
    return [_short(cell) for batch in frame for cell in batch.unpack()]


def parquet(table, **options):
    pq.write_table(table, sink := io.BytesIO(), row_group_size=100, write_page_checksum=True, **options)
    return sink.getvalue()


def arrow(table, new=pa.ipc.new_file):
    with new(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, 100)
    return sink.getvalue()


def encoded(cells):
    return [tuple(part.encode() if isinstance(part, str) else part for part in cell) for cell in cells]


def _short(cell):
    short = cell.row, cell.family + (b":" + cell.qualifier if cell.qualifier else b""), cell.value
    return short if cell.timestamp == AUTO_TIMESTAMP else (*short, cell.timestamp)
