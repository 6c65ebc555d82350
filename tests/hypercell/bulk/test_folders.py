import os

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hypercell.bulk.files import ConfinedFiles, LocalFiles
from tests.support import loading
from tests.support.loading import encoded, parquet


def load(name, options="", files=None):
    return loading.load(None, options, str(name), families=["p"], files=files or LocalFiles())


def write(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_a_folder_as_spark_writes_it(tmp_path):
    parts = {f"part-0000{n}-c000.snappy.parquet": parquet(pa.table({"id": [n], "n": [n]})) for n in (1, 0)}
    markers = {"_SUCCESS": b"", "._SUCCESS.crc": b"crc", "_temporary/0/part-00002.parquet": b"PAR1"}
    write(tmp_path / "out.parquet", parts | markers)
    for name in ("out.parquet", "out.parquet/", "out.parquet/*.parquet", "out.parquet/*", "o*"):
        assert load(f"{tmp_path}/{name}") == (encoded([("0", "p:n", "0"), ("1", "p:n", "1")]), "", False)


def test_the_names_of_partitions_are_fields(tmp_path):
    pq.write_to_dataset(pa.table({"id": [1, 2], "zip": ["0/7", None], "n": [3, 4]}), tmp_path, ["zip"])
    assert load(tmp_path).cells == encoded([("1", "p:n", "3"), ("1", "p:zip", "0/7"), ("2", "p:n", "4")])
    assert load(f"{tmp_path}/zip=0*/*", "ROW_KEY_COLUMN = zip").cells == encoded(
        [("0/7", "p:id", "1"), ("0/7", "p:n", "3")]
    )


def test_each_file_has_its_own_header_and_the_key_of_the_first(tmp_path):
    write(tmp_path, {"0.csv": b"", "a.csv": b"sku,n\n1,2\n", "b.csv": b"m;sku\n3;4\n5\n", "c.csv": b"x,n\n6,7\n"})
    loaded = load(tmp_path)
    assert loaded.cells == encoded([("1", "p:n", "2"), ("4", "p:m", "3")])
    assert f"line 3 of '{tmp_path}/b.csv': it has 1 field" in loaded.message
    assert f"line 2 of '{tmp_path}/c.csv': the row key needs the field 'sku'" in loaded.message


@pytest.mark.parametrize(
    ("contents", "name", "cause"),
    [
        ({"_SUCCESS": b""}, "", "no data file is there"),
        ({"a.csv": b""}, "*.tsv", "no data file is there"),
        ({"a.csv": b"", "README.md": b""}, "", "has files of several kinds"),
        ({"a.parquet": b"", "_delta_log/0.json": b""}, "", "is a Delta Lake table"),
        ({"a.csv": b"id,n\n\xfc,1\n"}, "", "a.csv', line 2 is not UTF-8"),
        ({"a.csv": b"id,n\n1,1\n", "b.csv": b"id,q:n\n2,2\n"}, "", "b.csv': unknown column family 'q'"),
    ],
)
def test_a_folder_that_cannot_be_loaded(tmp_path, contents, name, cause):
    write(tmp_path, contents)
    loaded = load(tmp_path / name)
    assert loaded.failed
    assert cause in loaded.message


def test_a_name_that_exists_is_no_glob(tmp_path):
    write(tmp_path, {"a[1].csv": b"id,n\n1,1\n", "a1.csv": b"id,n\n2,2\n"})
    assert load(tmp_path / "a[1].csv").cells == encoded([("1", "p:n", "1")])


def test_a_folder_at_a_url(tmp_path):
    memory = fsspec.filesystem("memory")
    memory.pipe({f"/{tmp_path.name}/{name}": b"id,n\n1,2\n" for name in ("k=a/x.csv", "k=b/y.csv", "_SUCCESS")})
    try:
        for name, values in (("", "2a2b"), ("/*/y.csv", "2b")):
            cells = load(f"memory://{tmp_path.name}{name}").cells
            assert sorted(cell[2].decode() for cell in cells) == sorted(values)
    finally:
        memory.rm(f"/{tmp_path.name}", recursive=True)


def test_over_thrift_a_folder_or_glob_stays_in_its_directory(tmp_path):
    write(tmp_path, {"secret/private.csv": b"id,n\n1,1\n", "files/a/x.csv": b"id,n\n2,2\n"})
    files = ConfinedFiles(str(tmp_path / "files"))
    assert load("a", files=files).cells == load("*/*.csv", files=files).cells == encoded([("2", "p:n", "2")])
    os.symlink(tmp_path / "secret", tmp_path / "files/a/link")
    for name in ("a", "*/*/*.csv", "../secret/*", "*/../../secret"):
        loaded = load(name, files=files)
        assert (loaded.cells, "outside the directory" in loaded.message, "private" in loaded.message) == (
            [],
            True,
            False,
        )
