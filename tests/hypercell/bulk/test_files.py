import io
import os
import stat

import pytest

from hypercell.bulk.files import ConfinedFiles, LocalFiles
from hypercell.model.errors import Code, HypercellError


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "files"
    (root / "inner").mkdir(parents=True)
    (tmp_path / "files-beside").write_text("private")
    (root / "link").symlink_to(tmp_path / "files-beside")
    (root / "up").symlink_to(tmp_path)
    (root / "dangling").symlink_to(tmp_path / "new")
    return root


def code_of(open_file, name):
    with pytest.raises(HypercellError) as raised:
        open_file(name).__enter__()
    return raised.value.code


def test_files_below_the_directory_are_reached_by_any_spelling(root):
    files = ConfinedFiles(str(root))
    with files.write("inner/a") as file:
        file.write(b"text")
    for name in (f"{root}/inner/a", f"file://{root}/inner/a", "inner/../inner/a", "up/files/inner/a"):
        with files.read(name) as file:
            assert file.read() == b"text"
    assert code_of(files.read, "absent") is Code.FILE_NOT_FOUND


@pytest.mark.parametrize(
    "name", ["../files-beside", "{root}-beside", "link", "up/files-beside", "dangling", "-", "memory://a", "dfs://a"]
)
def test_nothing_outside_the_directory_is_reached(root, name):
    files = ConfinedFiles(str(root))
    assert code_of(files.read, name.format(root=root)) is Code.INVALID_OPERATION
    assert code_of(files.write, name.format(root=root)) is Code.INVALID_OPERATION
    assert (root.parent / "files-beside").read_text() == "private"
    assert not (root.parent / "new").exists()


def test_without_a_directory_there_are_no_files(root, monkeypatch):
    monkeypatch.chdir(root)
    assert code_of(ConfinedFiles("").write, "a") is Code.INVALID_OPERATION


def test_a_fifo_is_refused_without_waiting(root):
    os.mkfifo(root / "fifo")
    assert code_of(ConfinedFiles(str(root)).read, "fifo") is Code.EXTERNAL


def test_local_files_expand_a_tilde(root, monkeypatch):
    monkeypatch.setenv("HOME", str(root))
    with LocalFiles().read("~/link") as file:
        assert file.read() == b"private"


def test_standard_input_is_read_from_where_it_stands_and_stays_open():
    stream = io.BytesIO(b"statement\ndata\n")
    stream.readline()
    with LocalFiles(stream).read("-") as file:
        assert file.read() == b"data\n"
    assert not stream.closed


@pytest.mark.parametrize("confined", [False, True])
def test_a_file_is_replaced_only_by_a_whole_one(tmp_path, confined):
    files, path = ConfinedFiles(str(tmp_path)) if confined else LocalFiles(), tmp_path / "a"
    path.write_bytes(b"good")
    path.chmod(0o640)
    (tmp_path / "link").symlink_to(path)

    def write(fail):
        with files.write(str(tmp_path / "link")) as file:
            file.write(b"new")
            file.flush()
            assert path.read_bytes() == b"good"
            if fail:
                raise OSError("the disk is full")

    with pytest.raises(HypercellError, match=r"cannot write .*: the disk is full"):
        write(fail=True)
    assert (path.read_bytes(), sorted(os.listdir(tmp_path))) == (b"good", ["a", "link"])
    write(fail=False)
    assert (path.read_bytes(), sorted(os.listdir(tmp_path))) == (b"new", ["a", "link"])
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with open(os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as other_end:
        with LocalFiles().write(str(tmp_path / "fifo")) as file:
            file.write(b"text")
        assert other_end.read() == b"text"
    assert code_of(ConfinedFiles(str(tmp_path)).write, "fifo") is Code.EXTERNAL
