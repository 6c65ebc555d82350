"""S3 on MinIO. `ours` reaches it through a proxy that misbehaves; `theirs` is another broker, which does not."""

import random
from contextlib import ExitStack, closing

import pytest

from hypercell.model.errors import Code, Fenced, Unavailable
from hypercell.model.limits import MIB
from hypercell.runtime.settings import Settings
from hypercell.supervisor.ports import reserve
from hypercell_dfsbroker.s3.bucket import DENIALS_OF_A_WRITE
from hypercell_dfsbroker.service import open_backend
from tests.support.s3proxy import S3Proxy, before, cut_reply, lose_reply, refuse
from tests.support.storage import fails_with

SLOW_DOWN = refuse(503, "SlowDown")
DENIED = refuse(403, "AccessDenied")


@pytest.fixture
def proxy(minio):
    with S3Proxy(minio) as running:
        yield running


@pytest.fixture
def start(minio, name, monkeypatch):
    def start(server, url=f"{minio.url}/{name}", env=None, **settings):
        for variable, value in {**server.env, **(env or {})}.items():
            monkeypatch.setenv(variable, value)
        return held.enter_context(closing(open_backend(url, Settings(**settings))))

    with ExitStack() as held:
        yield start


@pytest.fixture
def ours(start, proxy):
    return start(proxy)


@pytest.fixture
def theirs(start, minio):
    return start(minio)


@pytest.fixture
def impatient(monkeypatch, minio):
    monkeypatch.setattr("hypercell_dfsbroker.s3.bucket.RETRY_SECONDS", 0)


def append(backend, segment, offset, data):
    backend.logs.append("log", segment, offset, memoryview(data), True)


def recover(backend):
    return {segment: backend.logs.read("log", segment, 0, end) for segment, end in backend.logs.fence("log").items()}


def write(backend, path, *pieces):
    with closing(backend.create(path)) as file:
        for piece in pieces:
            file.append(memoryview(piece))
        file.finish()


def test_a_store_that_ignores_create_if_absent_is_refused(start, proxy, theirs):
    proxy.ignored_headers = {"if-none-match"}
    with fails_with(Code.BAD_CONFIGURATION, "ignores create-if-absent"):
        start(proxy)
    assert theirs.list_files("") == []


def test_a_bad_set_up_is_named(start, minio, impatient, tmp_path):
    (tmp_path / "file").touch()
    with reserve() as silent:
        for options, cause in [
            ({"url": "s3://"}, "s3://bucket/prefix"),
            ({"url": f"{minio.url}/a/../b"}, "not a plain path"),
            ({"url": "s3://absent"}, "NoSuchBucket"),
            ({"env": {"AWS_SECRET_ACCESS_KEY": "wrong"}}, "SignatureDoesNotMatch"),
            ({"env": {"AWS_ENDPOINT_URL": f"http://{silent}"}}, "does not answer"),
            ({"env": {"AWS_ENDPOINT_URL": "no url"}}, "Invalid endpoint"),
            ({"dfs_cache_dir": str(tmp_path / "file")}, "dfs.cache_dir"),
        ]:
            with fails_with(Code.BAD_CONFIGURATION, cause):
                start(minio, **options)


def test_an_append_is_one_put_and_a_replay_needs_few_requests(start, ours, proxy):
    records = [random.Random(number).randbytes(50) for number in range(290)]
    append(ours, 1, 0, records[0])
    proxy.requests.clear()
    for number, record in enumerate(records[1:], 1):
        append(ours, 1, 50 * number, record)
    assert sorted(method for method, _ in proxy.requests) == ["HEAD"] * (289 // 32) + ["PUT"] * 289
    other = start(proxy)
    proxy.requests.clear()
    assert recover(other) == {1: b"".join(records)}
    assert len(proxy.requests) < 15
    assert other.logs.read("log", 1, 12_790, 900) == b"".join(records)[12_790:13_690]


def test_throttling_and_server_errors_are_retried(ours, proxy):
    proxy.on("PUT", "/appends/", SLOW_DOWN, refuse(500, "InternalError"), refuse(409, "ConditionalRequestConflict"))
    proxy.on("GET", "list-type", refuse(429, "TooManyRequests"), refuse(502, "BadGateway"))
    proxy.on("GET", "/appends/", SLOW_DOWN, cut_reply, lose_reply)
    append(ours, 1, 0, b"abc")
    assert recover(ours) == {1: b"abc"}


def test_a_failure_says_whether_to_retry(ours, proxy, impatient):
    proxy.on("PUT", "/appends/", SLOW_DOWN, refuse(507, "XMinioStorageFull"), *[DENIED] * DENIALS_OF_A_WRITE)
    with pytest.raises(Unavailable, match="SlowDown"):
        append(ours, 1, 0, b"a")
    with fails_with(Code.STORAGE_FULL):
        append(ours, 2, 0, b"a")
    with fails_with(Code.STORAGE_FAILED, "AccessDenied"):
        append(ours, 3, 0, b"a")


def test_a_write_that_is_denied_by_mistake_is_sent_again(ours, proxy):
    proxy.on("PUT", "/appends/", *[DENIED] * (DENIALS_OF_A_WRITE - 1))
    append(ours, 1, 0, b"abc")
    assert recover(ours) == {1: b"abc"}


def test_an_append_whose_reply_is_lost_succeeds_once(ours, theirs, proxy):
    proxy.on("PUT", "/appends/", lose_reply)
    append(ours, 1, 0, b"abc")
    append(ours, 1, 3, b"d")
    assert recover(theirs) == {1: b"abcd"}


def test_a_conflict_with_other_bytes_is_no_success(ours, theirs, proxy):
    proxy.on("PUT", "/appends/", before(lambda: append(theirs, 1, 0, b"xyz")))
    with fails_with(Code.STORAGE_FAILED, "has moved on"):
        append(ours, 1, 0, b"abc")
    assert recover(theirs) == {1: b"xyz"}


def test_a_put_that_lands_after_the_fence_changes_nothing(ours, theirs, proxy, impatient):
    late = []
    append(ours, 1, 0, b"abc")
    proxy.on("PUT", "/appends/", lambda request: late.append(request) or refuse(504, "GatewayTimeout")(request))
    with pytest.raises(Unavailable):
        append(ours, 1, 3, b"late")
    append(ours, 2, 0, b"again")
    assert theirs.logs.fence("log") == {1: 3, 2: 5}
    assert late[0].forward()[0] == 412
    assert recover(theirs) == {1: b"abc", 2: b"again"}


@pytest.mark.parametrize("is_fenced", [True, False])
def test_a_zombie_gets_no_acknowledgement_after_a_trim(ours, theirs, is_fenced):
    append(ours, 1, 0, b"abc")
    if is_fenced:
        theirs.logs.fence("log")
    theirs.logs.trim("log", None)
    theirs.logs.trim("log", None)
    with fails_with(Code.FENCED if is_fenced else Code.STORAGE_FAILED):
        append(ours, 1, 3, b"d")
    with pytest.raises(Fenced):
        append(ours, 1, 0, b"abc")
    assert len(theirs.list_files("appends")) == 1  # the seal


@pytest.mark.parametrize("trims", [False, True])
@pytest.mark.parametrize(
    "steps",  # of an append to a new segment: the fence comes just before the last
    [["HEAD fences"], ["PUT logs"], ["HEAD fences", "HEAD fences"], ["GET list-type"], ["PUT appends"]],
    ids=" ".join,
)
def test_a_fence_stops_a_new_segment_at_every_step(ours, theirs, proxy, steps, trims):
    def fence():
        lengths.update(theirs.logs.fence("log"))
        if trims:
            theirs.logs.trim("log", None)

    lengths = {}
    append(ours, 1, 0, b"abc")
    for number, step in enumerate(steps, 1):
        method, part = step.split()
        proxy.on(method, part if method == "GET" else f"/{part}/", before(fence if number == len(steps) else tuple))
    with pytest.raises(Fenced):
        append(ours, 2, 0, b"new")
    assert (lengths[1], lengths.get(2, 0)) == (3, 0)


def test_a_fence_catches_a_writer_that_wins_every_race(ours, theirs, proxy):
    def outrun():
        append(theirs, 1, len(acknowledged), b"x")
        acknowledged.extend(b"x")

    def race(request):
        try:
            outrun()
            proxy.on("PUT", "/appends/", race)
        except Fenced:
            pass
        return request.forward()

    acknowledged = bytearray()
    outrun()
    proxy.on("PUT", "/appends/", race)
    assert recover(ours) == {1: acknowledged}
    assert len(acknowledged) == 32


def test_a_restarted_broker_goes_on_with_the_segment(start, minio, theirs):
    for offset in range(20):
        append(theirs, 1, offset, b"a")
    restarted = start(minio)
    for offset in range(20, 40):
        append(restarted, 1, offset, b"b")
    assert recover(theirs) == {1: b"a" * 20 + b"b" * 20}
    with pytest.raises(Fenced):
        append(start(minio), 1, 40, b"c")


@pytest.mark.parametrize(("size", "last_step"), [(1000, "PUT"), (17 * MIB, "POST")], ids=["small", "multipart"])
def test_a_file_survives_lost_replies(ours, theirs, proxy, size, last_step):
    data = random.Random(1).randbytes(size)
    proxy.on("PUT", "/file", lose_reply)
    with closing(ours.create("file")) as file:
        file.append(memoryview(data))
        assert sum("partNumber" in path for _, path in proxy.requests) == size // (8 * MIB)
        with fails_with(Code.FILE_NOT_FOUND, "not finished"):
            theirs.open("file")
        proxy.on(last_step, "/file", lose_reply)
        file.finish()
    assert theirs.read("file", 0, 1 << 30) == data


def test_an_unfinished_file_is_never_published_and_leaves_no_parts(ours, theirs, proxy):
    closed, failed, orphaned = files = [ours.create(path) for path in "abc"]
    for file in files:
        file.append(memoryview(bytes(9 * MIB)))
    closed.close()
    proxy.on("PUT", "partNumber", DENIED)
    for cause in ("AccessDenied", "no longer open"):
        with fails_with(Code.STORAGE_FAILED, cause):
            failed.finish()
    for path in "abc":
        with fails_with(Code.FILE_NOT_FOUND):
            theirs.read(path, 0, 1)
    assert [len(theirs._bucket.uploads(path)) for path in "abc"] == [0, 0, 1]
    theirs.delete(theirs.list_files(""))
    assert theirs._bucket.uploads("c") == []
    with fails_with(Code.FILE_NOT_FOUND):
        orphaned.finish()
    assert theirs.list_files("") == []


def test_a_deletion_lists_no_uploads_for_small_finished_files(ours, proxy):
    for path, size in {"small": 1000, "large": 9 * MIB}.items():
        with closing(ours.create(path)) as file:
            file.append(memoryview(bytes(size)))
            file.finish()
    ours.delete(["small", "large"])
    assert sum(method == "GET" and "?uploads" in path for method, path in proxy.requests) == 1
    assert ours.list_files("") == []


def test_a_warm_read_does_not_reach_s3(ours, theirs, proxy):
    data = random.Random(1).randbytes(9 * MIB + 5)
    write(ours, "written", data[:77], data[77:])
    write(theirs, "fetched", data)
    ours.open("written")
    for offset, size in [(MIB + 1, 9), (3 * MIB, 9), (7, 1 << 30)]:
        assert ours.read("fetched", offset, size) == data[offset : offset + size]
    proxy.requests.clear()
    assert ours.read("written", 3, 1 << 30) == ours.read("fetched", 3, 1 << 30) == data[3:]
    assert proxy.requests == []


def test_the_cache_never_passes_an_old_file_off_as_a_new_one(ours, theirs):
    write(theirs, "file", b"1" * MIB)
    assert ours.read("file", 0, 1) == b"1"
    theirs.delete(["file"])
    write(theirs, "file", b"2" * MIB)
    with fails_with(Code.FILE_NOT_FOUND, "was replaced"):
        ours.read("file", 0, MIB)
    ours.open("file")
    assert ours.read("file", 0, MIB) == b"2" * MIB
