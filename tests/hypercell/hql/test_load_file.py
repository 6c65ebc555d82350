import gzip
import io
from contextlib import closing

import pytest

from hypercell.errors import Code, HypercellError
from hypercell.hql import load_file
from hypercell.hql.files import LocalFiles
from hypercell.hql.load_file import BATCH_BYTES, MAX_NAMED_LINES, LoadFile
from hypercell.hql.syntax.parser import parse
from hypercell.kernels.packing import Families
from hypercell.schema import AccessGroup, Family, Schema

FAMILIES = Families(Schema((AccessGroup("default", (Family("f", id=1),)),)))


def loaded(content, tmp_path, options="", name="data"):
    (tmp_path / name).write_bytes(content)
    statement = parse(f"LOAD DATA INFILE {options} '{tmp_path / name}' INTO TABLE t".encode())
    with closing(LoadFile(statement, LocalFiles(io.BytesIO()), FAMILIES)) as file:
        return file, list(file.open())


def rows(batches):
    return [cell.row for batch in batches for cell in batch.unpack()]


def test_lines_keep_their_numbers_and_stay_whole_across_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(load_file, "READ_BYTES", 7)
    lines = [b"bad" if number % 3 == 0 else b"%d\tx\ty" % number for number in range(2, 100)]
    file, batches = loaded(b"\n".join([b"#key\tf:a\tf:b", *lines]), tmp_path)
    assert rows(batches) == [b"%d" % number for number in range(2, 100) if number % 3 for _ in "ab"]
    assert all(len(batch.unpack()) % 2 == 0 for batch in batches)
    assert file.bad_lines == 33
    assert [error.cause.split(":")[0] for error in file.named_lines] == [
        f"line {3 * (n + 1)}" for n in range(MAX_NAMED_LINES)
    ]
    assert file.bytes_read == file.size


def test_batches_stay_small_however_much_the_lines_grow(tmp_path):
    _, batches = loaded(b"r\tf\tv\n" * 200, tmp_path, "ROW_UNIQUIFY_CHARS = 60000")
    assert len(rows(batches)) == 200
    assert max(len(batch.packed) for batch in batches) < BATCH_BYTES + 70_000


def test_an_empty_file_has_no_cells(tmp_path):
    assert loaded(b"", tmp_path)[1] == []


def test_a_carriage_return_stays_in_the_last_field(tmp_path):
    assert [cell.value for batch in loaded(b"r\tf\tv\r\n", tmp_path)[1] for cell in batch.unpack()] == [b"v\r"]


def test_truncated_gzip_data_ends_the_load_at_the_first_line_that_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(load_file, "READ_BYTES", 1000)
    whole = gzip.compress(b"".join(b"%d\tf\tv\n" % number for number in range(1, 20_000)))
    file, batches = loaded(whole[: len(whole) // 2], tmp_path, name="data.gz")
    count = len(rows(batches))
    assert count > 1000
    assert rows(batches) == [b"%d" % number for number in range(1, count + 1)]
    assert file.ended_by.cause.startswith(f"stopped at line number {count + 1}: ")


def test_a_line_without_end_is_not_read_into_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(load_file, "READ_BYTES", 10)
    monkeypatch.setattr(load_file, "MAX_LINE_BYTES", 100)
    file, _ = loaded(b"r\tf\tv\nr\tf\t" + b"v" * 1000, tmp_path)
    assert "line number 2: a line is longer" in file.ended_by.cause


@pytest.mark.parametrize(
    ("content", "name", "code"),
    [(b"r\tf\tv\n", "a.gz", Code.HQL_BAD_LOAD_FILE_FORMAT), (b"#key" + b"\tf" * 255, "a", Code.TOO_MANY_COLUMNS)],
    ids=["not gzip", "256 fields"],
)
def test_a_file_that_cannot_be_loaded_is_refused_at_once(content, name, code, tmp_path):
    with pytest.raises(HypercellError) as raised:
        loaded(content, tmp_path, name=name)
    assert raised.value.code is code
