"""What hyperspace must do as ZooKeeper does. Each test runs against both."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from kazoo import exceptions as errors
from kazoo.protocol.serialization import Create, GetData, SetData
from kazoo.security import OPEN_ACL_UNSAFE, make_acl

from tests.support.hyperspace import BRIEF_SESSION_MS, PATIENCE, RawClient, kazoo


@pytest.fixture
def hosts(coordinator):
    return coordinator


@pytest.fixture
def root(hosts, chroot):
    with kazoo(hosts) as client:
        return client.create(chroot)


@pytest.fixture
def zk(hosts, root):
    with kazoo(hosts + root) as client:
        yield client


class Events(queue.Queue):
    def __call__(self, event):
        self.put((event.type, event.path))

    def next(self):
        return self.get(timeout=PATIENCE)


def test_a_node_through_its_life(zk):
    path, created = zk.create("/é", b"one", include_data=True)
    assert path == "/é"
    assert zk.get("/é") == (b"one", created)
    assert created.czxid == created.mzxid == created.pzxid
    assert (created.version, created.dataLength, created.ephemeralOwner) == (0, 3, 0)
    changed = zk.set("/é", b"three", version=0)
    assert changed == created._replace(mzxid=changed.mzxid, mtime=changed.mtime, version=1, dataLength=5)
    assert changed.mzxid > created.mzxid
    assert zk.exists("/é") == changed
    zk.delete("/é", version=1)
    assert zk.exists("/é") is None


def test_null_data_is_not_empty_data(zk):
    zk.create("/null", None)
    zk.create("/empty", b"")
    assert (zk.get("/null")[0], zk.get("/empty")[0]) == (None, b"")


def test_a_parent_counts_changes_to_its_children(zk):
    before = zk.exists("/")
    zk.create("/a")
    zk.create("/b")
    zk.delete("/a")
    names, after = zk.get_children("/", include_data=True)
    assert names == zk.get_children("/") == ["b"]
    assert after == before._replace(cversion=3, numChildren=1, pzxid=after.pzxid)
    assert after.pzxid > zk.exists("/b").czxid


def test_sequence_numbers_count_creates_and_are_not_reused(zk):
    assert zk.create("/n-", sequence=True) == "/n-0000000000"
    zk.delete("/n-0000000000")
    zk.create("/plain")
    assert zk.create("/n-", sequence=True, ephemeral=True) == "/n-0000000002"
    assert zk.create("/plain/", sequence=True) == "/plain/0000000000"


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (errors.NodeExistsError, lambda zk: zk.create("/parent")),
        (errors.NoNodeError, lambda zk: zk.create("/absent/child")),
        (errors.NoChildrenForEphemeralsError, lambda zk: zk.create("/parent/ephemeral/child")),
        (errors.BadArgumentsError, lambda zk: zk.create("/control\x01")),
        (errors.NoNodeError, lambda zk: zk.get("/absent")),
        (errors.NoNodeError, lambda zk: zk.get_children("/absent")),
        (errors.NoNodeError, lambda zk: zk.get_acls("/absent")),
        (errors.NoNodeError, lambda zk: zk.set("/absent", b"")),
        (errors.NoNodeError, lambda zk: zk.delete("/absent")),
        (errors.BadVersionError, lambda zk: zk.set("/parent", b"x", version=1)),
        (errors.BadVersionError, lambda zk: zk.delete("/parent", version=1)),
        (errors.BadVersionError, lambda zk: zk.set_acls("/parent", OPEN_ACL_UNSAFE, version=1)),
        (errors.InvalidACLError, lambda zk: zk.set_acls("/parent", [])),
        (errors.NotEmptyError, lambda zk: zk.delete("/parent")),
    ],
)
def test_a_refused_request_changes_nothing(zk, error, call):
    zk.create("/parent/ephemeral", ephemeral=True, makepath=True)
    before = zk.exists("/"), zk.exists("/parent")
    with pytest.raises(error):
        call(zk)
    assert (zk.exists("/"), zk.exists("/parent")) == before


def test_a_multi_sees_its_own_changes_and_has_one_zxid(zk):
    multi = zk.transaction()
    multi.create("/a", b"1")
    multi.create("/a/b")
    multi.set_data("/a", b"2", version=0)
    multi.check("/a", 1)
    multi.delete("/a/b")
    a, b, stat, checked, deleted = multi.commit()
    assert (a, b, stat.version, stat.numChildren, checked, deleted) == ("/a", "/a/b", 1, 1, True, True)
    data, stat = zk.get("/a")
    assert (data, stat.numChildren, stat.cversion) == (b"2", 0, 2)
    assert stat.czxid == stat.mzxid == stat.pzxid


@pytest.mark.parametrize(("path", "error"), [("/", errors.BadVersionError), ("/absent", errors.NoNodeError)])
def test_a_failed_multi_names_its_part_and_leaves_no_trace(zk, path, error):
    events = Events()
    zk.get_children("/", watch=events)
    multi = zk.transaction()
    multi.create("/n-", sequence=True)
    multi.check(path, 7)
    multi.create("/after")
    assert [type(result) for result in multi.commit()] == [errors.RolledBackError, error, errors.RuntimeInconsistency]
    assert zk.get_children("/") == []
    assert events.empty()
    assert zk.create("/n-", sequence=True) == "/n-0000000000"


def test_each_watch_fires_once_for_its_own_kind_of_change(zk):
    events = Events()
    zk.exists("/a", watch=events)
    zk.create("/a")
    assert events.next() == ("CREATED", "/a")
    zk.get("/a", watch=events)
    zk.create("/a/unseen")
    zk.set("/a", b"1")
    zk.set("/a", b"unseen")
    assert events.next() == ("CHANGED", "/a")
    zk.get_children("/a", watch=events)
    zk.set("/a", b"unseen")
    zk.delete("/a/unseen")
    assert events.next() == ("CHILD", "/a")
    zk.get_children("/a", watch=events)
    zk.delete("/a")
    assert events.next() == ("DELETED", "/a")


def test_an_event_comes_before_any_reply_that_shows_the_change(hosts, root, zk):
    with RawClient(hosts) as raw:
        raw.hello()
        raw.call(GetData(root, True))
        zk.set("/", b"1")
        zk.set("/", b"2")
        raw.send(GetData(root, True), xid=2)
        raw.send(SetData(root, b"3", -1), xid=3)
        assert [raw.reply().xid for _ in range(4)] == [-1, 2, -1, 3]


def test_pipelined_requests_keep_their_order(zk):
    zk.create("/a")
    calls = [(zk.set_async("/a", b"%d" % n, version=n), zk.get_async("/a")) for n in range(200)]
    assert [read.get(PATIENCE)[0] for _, read in calls] == [b"%d" % n for n in range(200)]


def test_thousands_of_nodes(zk):
    for created in [zk.create_async(f"/{n}", b"%d" % n) for n in range(2000)]:
        created.get(PATIENCE)
    reads = {name: zk.get_async(f"/{name}") for name in zk.get_children("/")}
    assert {name: read.get(PATIENCE)[0] for name, read in reads.items()} == {f"{n}": b"%d" % n for n in range(2000)}
    for deleted in [zk.delete_async(f"/{name}") for name in reads]:
        deleted.get(PATIENCE)


def test_compare_and_set_loses_no_update(hosts, root, zk):
    def count(_):
        with kazoo(hosts + root) as client:
            won = 0
            while won < 20:
                data, stat = client.get("/")
                multi = client.transaction()
                multi.set_data("/", data + b"+", stat.version)
                won += not isinstance(multi.commit()[0], errors.BadVersionError)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(count, range(4)))
    assert zk.get("/")[0] == b"+" * 80


def test_closing_a_session_deletes_its_ephemerals_only(hosts, root, zk):
    with kazoo(hosts + root) as other:
        other.create("/lasting")
        other.create("/passing", ephemeral=True)
        other.create("/replaced", ephemeral=True)
        assert zk.exists("/passing").ephemeralOwner == other.client_id[0]
        zk.delete("/replaced")
        zk.create("/replaced", ephemeral=True)
    assert sorted(zk.get_children("/")) == ["lasting", "replaced"]


def test_a_silent_session_expires(hosts, root, zk):
    events = Events()
    with RawClient(hosts) as raw:
        welcome = raw.hello(timeout_ms=BRIEF_SESSION_MS)
        raw.call(Create(f"{root}/mine", b"", OPEN_ACL_UNSAFE, 1))
        assert zk.exists("/mine", watch=events)
        assert events.next() == ("DELETED", "/mine")
        assert raw.frame() is None
    with RawClient(hosts) as raw:
        assert raw.hello(session=welcome.session_id, password=welcome.passwd).time_out == 0


def test_a_session_moves_to_a_new_connection_only_with_its_password(hosts, root, zk):
    with RawClient(hosts) as first, RawClient(hosts) as second, RawClient(hosts) as mistaken:
        welcome = first.hello()
        first.call(Create(f"{root}/mine", b"", OPEN_ACL_UNSAFE, 1))
        assert second.hello(session=welcome.session_id, password=welcome.passwd) == welcome
        assert first.frame() is None
        assert mistaken.hello(session=welcome.session_id).time_out == 0
        assert zk.exists("/mine").ephemeralOwner == welcome.session_id


def test_the_lock_recipe_hands_over_when_its_holder_leaves(hosts, root, zk):
    acquired = threading.Event()
    with kazoo(hosts + root) as holder:
        holder.Lock("/lock").acquire()
        assert not zk.Lock("/lock").acquire(blocking=False)
        threading.Thread(target=lambda: zk.Lock("/lock").acquire(timeout=PATIENCE) and acquired.set()).start()
    assert acquired.wait(PATIENCE)


def test_acls_are_stored_and_credentials_accepted(zk):
    assert zk.add_auth("digest", "ann:secret")
    acl = [make_acl("world", "anyone", read=True, admin=True)]
    zk.create("/a")
    assert zk.get_acls("/a")[0] == OPEN_ACL_UNSAFE
    assert zk.set_acls("/a", acl, version=0).aversion == 1
    assert zk.get_acls("/a")[0] == acl


@pytest.mark.parametrize("withheld", ["read", "write", "create", "delete", "admin"])
def test_each_permission_of_an_acl_is_enforced(zk, withheld):
    attempts = {
        "read": [lambda: zk.get("/a"), lambda: zk.get_children("/a")],
        "write": [lambda: zk.set("/a", b"x")],
        "create": [lambda: zk.create("/a/new")],
        "delete": [lambda: zk.delete("/a/old")],
        "admin": [lambda: zk.set_acls("/a", acl)],
    }
    granted = make_acl("world", "anyone", **{permission: permission != withheld for permission in attempts})
    acl = [granted, make_acl("ip", "192.0.2.1", all=True)]
    zk.create("/a/old", makepath=True)
    zk.set_acls("/a", acl)
    for attempt in attempts.pop(withheld):
        with pytest.raises(errors.NoAuthError):
            attempt()
    for allowed in attempts.values():
        for attempt in allowed:
            attempt()


def test_sync_returns_its_path(zk):
    assert zk.sync("/") == "/"


def test_a_request_is_limited_to_about_a_megabyte(zk):
    zk.create("/big", bytes(1_000_000))
    with pytest.raises(errors.ConnectionLoss):
        zk.set("/big", bytes(1_100_000))
    assert zk.retry(zk.get, "/big")[0] == bytes(1_000_000)
