import io
import os

import pytest

from hypercell.errors import Code, HypercellError
from hypercell.hql.files import ConfinedFiles, LocalFiles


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


@pytest.mark.parametrize("name", ["../files-beside", "{root}-beside", "link", "up/files-beside", "dangling", "-"])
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
