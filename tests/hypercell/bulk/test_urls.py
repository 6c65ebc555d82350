import io
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hypercell.bulk.files import LocalFiles
from hypercell.model.errors import HypercellError
from tests.support.loading import load

FILES = LocalFiles(io.BytesIO())


@pytest.fixture
def web(tmp_path):
    pytest.importorskip("aiohttp", reason="fsspec needs aiohttp for http://")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_files_load_from_a_web_server_that_serves_no_ranges(web, tmp_path):
    rows = [b"%d" % number for number in range(30_000)]
    pq.write_table(pa.table({"key": rows, "f": rows}), tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_bytes(b"key,f\n" + b"".join(b"%b,%b\n" % (row, row) for row in rows))
    for name in ("a.parquet", "a.csv"):
        assert load(None, name=f"{web}/{name}", files=FILES) == ([(row, b"f", row) for row in rows], "", False)
    assert "No such file" in load(None, name=f"{web}/absent", files=FILES).message


def test_a_file_loads_from_inside_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "key,f\nr,v\n")
    assert load(None, name=f"zip://a.csv::file://{tmp_path}/a.zip", files=FILES).cells == [(b"r", b"f", b"v")]


def test_an_unknown_scheme_is_named():
    assert "Protocol not known: nope" in load(None, name="nope://a", files=FILES).message


@pytest.fixture(params=["memory", "s3"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "memory":
        return f"memory://{tmp_path.name}"
    minio = request.getfixturevalue("minio")
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    return f"{minio.url}/{tmp_path.name}"


def test_a_remote_file_is_replaced_only_by_a_whole_one(folder):
    def write(value, fail=False):
        with FILES.write(f"{folder}/a.parquet") as file:
            pq.write_table(pa.table({"key": ["r"], "f": [value]}), file)
            if fail:
                raise OSError("cut short")

    write("old")
    write("good")
    with pytest.raises(HypercellError, match="cut short"):
        write("half", fail=True)
    assert load(None, name=f"{folder}/a.parquet", files=FILES).cells == [(b"r", b"f", b"good")]
    system, path = fsspec.url_to_fs(folder)
    assert system.ls(path, detail=False) == [f"{path}/a.parquet"]
