import random
from pathlib import Path

import pytest

from hypercell.model.errors import Corrupt, HypercellError
from hypercell_hyperspace.journal import Journal
from hypercell_hyperspace.tree import (
    OPEN_ACL,
    AclSet,
    Created,
    DataSet,
    Deleted,
    Session,
    SessionClosed,
    SessionOpened,
    Transaction,
)

GOLDEN = Path(__file__).with_name("journal-v1.bin")
SESSION = Session(7, b"0123456789abcdef", 10_000)
HISTORY = [
    Transaction(1, 1000, [SessionOpened(SESSION), Created("/a", b"one", OPEN_ACL, 0)]),
    Transaction(2, 2000, [Created("/a/mine", None, OPEN_ACL, 7), Created("/gone", b"", OPEN_ACL, 0)]),
    Transaction(3, 3000, [DataSet("/a", b"two"), AclSet("/a", ((1, "ip", "127.0.0.1"),)), Deleted("/gone")]),
    Transaction(4, 4000, [SessionOpened(Session(8, bytes(16), 500)), SessionClosed(8)]),
]


def recover(directory, *more):
    journal = Journal(directory)
    try:
        tree = journal.recover()
        for transaction in more:
            journal.append([transaction])
        return tree
    finally:
        journal.close()


@pytest.fixture
def written(tmp_path):
    """The journal of HISTORY, its bytes, and where each record ends."""
    path, ends = tmp_path / "journal", []
    for step in [(), *zip(HISTORY)]:
        recover(tmp_path, *step)
        ends.append(path.stat().st_size)
    return path, path.read_bytes(), ends


def test_the_format_is_pinned(tmp_path):
    recover(tmp_path, *HISTORY[:2])
    journal = Journal(tmp_path)
    journal.write_snapshot(journal.recover().snapshot())
    journal.append(HISTORY[2:])
    journal.append([Transaction(5, 5000, [Created("/b", b"", OPEN_ACL, 0)])])
    journal.close()
    assert journal.path.read_bytes() == GOLDEN.read_bytes()
    tree = recover(tmp_path)
    assert (tree.zxid, tree.sessions, tree.ephemerals) == (5, {7: SESSION}, {7: {"/a/mine"}})
    assert (tree.children["/"], tree.nodes["/a"].data, tree.nodes["/a"].acl_version) == ({"a", "b"}, b"two", 1)


def test_a_tail_cut_anywhere_is_dropped_and_writing_goes_on(written):
    path, content, ends = written
    for size in range(ends[-2], ends[-1]):
        path.write_bytes(content[:size])
        assert recover(path.parent, HISTORY[-1]).zxid == 3
        assert path.read_bytes() == content


@pytest.mark.parametrize("seed", range(20))
def test_a_tail_with_holes_is_dropped(written, seed):
    path, content, ends = written
    start = random.Random(seed).randrange(ends[-2], ends[-1] - 8)
    path.write_bytes(content[:start] + b"\xff" * 8 + content[start + 8 :])
    assert recover(path.parent).zxid == 3


def test_a_record_inside_the_data_of_a_torn_one_is_not_taken_for_a_later_write(written):
    path, content, ends = written
    recover(path.parent, Transaction(5, 0, [DataSet("/a", content)]))
    path.write_bytes(content + bytes(16) + path.read_bytes()[ends[-1] + 16 :])
    assert recover(path.parent).zxid == 4


def test_damage_to_any_byte_before_the_tail_is_refused_by_name(written):
    path, content, ends = written
    for at in range(ends[-2]):
        damaged = content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]
        path.write_bytes(damaged)
        with pytest.raises(HypercellError) as refusal:
            recover(path.parent)
        assert str(path) in refusal.value.cause
        assert "--recover-catalog" in refusal.value.cause or "format version" in refusal.value.cause
        assert path.read_bytes() == damaged


@pytest.mark.parametrize("size", [0, 5, 12, 40])
def test_a_cut_snapshot_is_damage_and_not_an_empty_catalog(written, size):
    path, content, _ = written
    path.write_bytes(content[:size])
    with pytest.raises(Corrupt):
        recover(path.parent)


def test_a_newer_format_is_refused(written):
    path, content, _ = written
    path.write_bytes(content[:11] + b"\2" + content[12:])
    with pytest.raises(HypercellError, match="format version 2"):
        recover(path.parent)


def test_a_directory_has_one_owner(tmp_path):
    first = Journal(tmp_path)
    with pytest.raises(HypercellError, match="another process is using"):
        Journal(tmp_path)
    first.close()
    assert recover(tmp_path).zxid == 0
