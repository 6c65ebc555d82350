"""How real stores differ from MinIO, acted out by a proxy, for the DFS broker and for users' files and backups."""

import base64
import hashlib
import io
import random
import re
from contextlib import ExitStack, closing

import fsspec
import pytest

from hypercell.backup.folder import Folder
from hypercell.bulk.files import LocalFiles
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import MIB
from hypercell.runtime.settings import Settings
from hypercell_dfsbroker.service import open_backend
from tests.support.minio import PASSWORD, USER
from tests.support.s3proxy import S3Proxy, refuse
from tests.support.storage import fails_with

GIB = 1024 * MIB
CONFLICT = refuse(409, "ConditionalRequestConflict")
DATA = random.Random(1).randbytes(8 * MIB + 77)  # two parts
FILES = LocalFiles(io.BytesIO())


@pytest.fixture
def proxy(minio, monkeypatch):
    with S3Proxy(minio) as running:
        for variable, value in running.env.items():
            monkeypatch.setenv(variable, value)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        yield running
        fsspec.get_filesystem_class("s3").clear_instance_cache()


@pytest.fixture
def url(minio, name):
    return f"{minio.url}/{name}"


@pytest.fixture
def start(proxy, url):
    with ExitStack() as held:
        yield lambda url=url, **settings: held.enter_context(closing(open_backend(url, Settings(**settings))))


def write(backend, path, data):
    with closing(backend.create(path)) as file:
        file.append(memoryview(data))
        file.finish()


def export(url, data=b"x"):
    with FILES.write(url) as file:
        file.write(data)


async def back_up(folder, name):
    async def pieces():
        yield b"x"

    await folder.write(name, pieces())


def header(request, name):
    return request.headers.get(name, "")


def failing_keys(**codes):
    """Answer a deletion as if these keys had failed, and delete nothing."""

    def action(request):
        keys = re.findall("<Key>(.*?)</Key>", request.body.decode())
        errors = [f"<Error><Key>{key}</Key><Code>{codes[key[-1]]}</Code></Error>" for key in keys if key[-1] in codes]
        return 200, {}, f"<DeleteResult>{''.join(errors)}</DeleteResult>".encode()

    return action


@pytest.mark.parametrize("variable", ["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"])
async def test_renewed_keys_are_read_again(start, proxy, url, tmp_path, monkeypatch, variable):
    def issue(key):
        path.write_text(f"[default]\naws_access_key_id = {key}\naws_secret_access_key = s\naws_session_token = {key}\n")
        proxy.usually = lambda request: accept_only(key, request)

    def accept_only(key, request):
        if f"Credential={key}/" not in header(request, "Authorization"):
            return refuse(403, "InvalidAccessKeyId")(request)
        assert header(request, "X-Amz-Security-Token") == key
        return request.forward()

    for unset in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(unset)
    for other in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(other, str(tmp_path / other))
    path, proxy.ignored_headers = tmp_path / variable, {"x-amz-security-token"}
    issue("old")
    backend, folder = start(), Folder(url)
    with FILES.write(f"{url}/spanning") as spanning:
        for step in ("old", "new", "[defau", "[default]\naws_access_key_id = cut", "gone", "last"):
            if step == "gone":
                path.unlink()
            elif step.startswith("["):
                path.write_text(step)
            else:
                issue(step)
            assert backend.put(f"broker{len(proxy.requests)}", memoryview(b"x"))
            await back_up(folder, "backup")
        spanning.write(b"x")
    with FILES.read(f"{url}/spanning") as file:
        assert file.read() == b"x"


def test_an_expired_token_waits_for_its_renewal(start, proxy):
    backend = start()
    proxy.on("PUT", "/a", refuse(400, "ExpiredToken"))
    assert backend.put("a", memoryview(b"x"))


async def test_a_store_that_wants_md5_equal_parts_and_bare_etags(start, proxy, url):
    def old_store(request):
        if any("checksum" in name.lower() for name in request.headers):
            return refuse(501, "NotImplemented")(request)
        digest = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        if "?delete" in request.path and header(request, "Content-MD5") != digest:
            return refuse(400, "MissingContentMD5")(request)
        if request.method != "GET" and '"' in header(request, "If-Match"):
            return refuse(412, "PreconditionFailed")(request)
        if "partNumber" in request.path:
            parts.append(len(request.body))
        return request.forward()

    proxy.usually, parts = old_store, []
    backend = start()
    write(backend, "file", DATA)
    backend.delete(["file"])
    export(f"{url}/export", DATA)
    await back_up(Folder(url), "backup")
    assert backend.list_files("") == ["backup", "export"]
    assert parts == [8 * MIB, 77] * 2


def test_parts_are_equal_in_all_but_enormous_files():
    upload = pytest.importorskip("hypercell_dfsbroker.s3.upload", reason="the extra `s3` is not installed")
    sizes = [*map(upload.part_bytes, range(10_000))]
    assert sizes.count(sizes[0]) * sizes[0] > 60 * GIB
    assert sum(sizes) > 400 * GIB


def test_a_conflict_at_completion_starts_a_new_upload(start, proxy):
    backend = start()
    proxy.on("POST", "uploadId", CONFLICT, refuse(200, "ConditionalRequestConflict"))
    write(backend, "file", DATA)
    completions = [path for method, path in proxy.requests if method == "POST" and "uploadId" in path]
    assert len(set(completions)) == len(completions) == 3
    assert start().read("file", 0, GIB) == DATA
    assert backend._bucket.uploads("file") == []


def test_a_conflict_with_our_own_earlier_attempt_is_a_success(start, proxy):
    backend = start()
    proxy.on("POST", "uploadId", lambda request: request.forward() and CONFLICT(request))
    write(backend, "file", DATA)
    assert backend.read("file", 0, GIB) == DATA
    assert backend._bucket.uploads("file") == []


def test_a_conflict_fails_a_file_that_the_cache_cannot_send_again(start, proxy):
    backend = start(dfs_cache_size=MIB)
    proxy.on("POST", "uploadId", CONFLICT)
    with fails_with(Code.STORAGE_FAILED, "ConditionalRequestConflict"):
        write(backend, "file", DATA)
    with fails_with(Code.FILE_NOT_FOUND, "not finished"):
        backend.open("file")
    assert backend._bucket.uploads("file") == []


def test_an_error_in_a_200_reply_is_no_success(start, proxy):
    backend = start()
    proxy.on("POST", "uploadId", refuse(200, "InternalError"), lambda request: (200, {}, b"  \n <CompleteMulti"))
    proxy.on("POST", "?delete", refuse(200, "SlowDown"))
    proxy.on("GET", "list-type", lambda request: (200, {}, b"<ListBucketResult><Contents>"))
    write(backend, "file", DATA)
    backend.open("file")
    backend.delete(["file"])
    assert backend.list_files("") == []


def test_a_large_deletion_is_sent_in_short_requests(start, proxy):
    backend, sizes = start(), []
    proxy.on("POST", "?delete", *[lambda request: sizes.append(request.body.count(b"<Key>")) or request.forward()] * 3)
    backend.put("119", memoryview(b"x"))
    backend.delete([str(number) for number in range(120)])
    assert (sizes, backend.list_files("")) == ([50, 50, 20], [])


def test_the_keys_of_a_deletion_that_failed_are_retried(start, proxy, monkeypatch):
    backend = start()
    for key in "abcd":
        backend.put(key, memoryview(b"x"))
    proxy.on("POST", "?delete", failing_keys(a="ServiceUnavailable", b="SlowDown", c="NoSuchKey"))
    backend.delete([*"abcd"])
    assert backend.list_files("") == ["c", "d"]  # the proxy only claimed that these were gone
    proxy.on("POST", "?delete", failing_keys(c="InternalError", d="AccessDenied"), failing_keys(c="InternalError"))
    with fails_with(Code.STORAGE_FAILED, "d: S3 says AccessDenied"):
        backend.delete([*"cd"])
    monkeypatch.setattr("hypercell_dfsbroker.s3.bucket.RETRY_SECONDS", 0)
    with pytest.raises(Unavailable, match="c: S3 says InternalError"):
        backend.delete([*"cd"])


@pytest.mark.parametrize(
    ("refused", "cause"),
    [("If-None-Match", "refuses create-if-absent"), ("If-Match", "(If-Match)"), ("", "ignores create-if-absent")],
)
async def test_a_store_without_conditional_writes_is_refused_but_takes_backups(start, proxy, url, refused, cause):
    def like_google(request):
        is_known = "?delete" not in request.path and not header(request, refused)
        return request.forward() if is_known else refuse(501, "NotImplemented")(request)

    proxy.usually, proxy.ignored_headers = like_google, {"if-match", "if-none-match"}
    with fails_with(Code.BAD_CONFIGURATION, cause):
        start()
    await back_up(Folder(url), "backup")
    assert FILES.listing(url) == (url, ["backup"])


def test_a_bucket_that_keeps_deleted_data_or_deletes_live_data_is_refused(start, proxy, minio):
    from hypercell_dfsbroker.s3.suitability import require_suitable

    def call(operation, **parameters):
        system.call_s3(operation, Bucket="versioned", **parameters)

    def set_rule(**rule):
        rules = [{"ID": "rule", "Status": "Enabled", "Filter": {"Prefix": ""}, **rule}]
        call("put_bucket_lifecycle_configuration", LifecycleConfiguration={"Rules": rules})

    def refusal():
        try:
            require_suitable(bucket)
        except HypercellError as error:
            return error.cause
        return ""

    def add_md5(request, **_):
        request.headers["Content-MD5"] = base64.b64encode(hashlib.md5(request.data).digest()).decode()

    system = fsspec.filesystem("s3", key=USER, secret=PASSWORD, endpoint_url=minio.env["AWS_ENDPOINT_URL"])
    system.s3.meta.events.register("before-sign.s3.PutBucketLifecycleConfiguration", add_md5)
    call("create_bucket")
    bucket = start("s3://versioned/cluster")._bucket
    call("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})
    assert "versioning on" in refusal()
    expiry = {"NoncurrentVersionExpiration": {"NoncurrentDays": 1}, "Expiration": {"ExpiredObjectDeleteMarker": True}}
    for useless in ({"Filter": {"Prefix": "cluster/logs"}}, {"Status": "Disabled"}):
        set_rule(**expiry | useless)
        assert "versioning on" in refusal()
    set_rule(**expiry)
    assert refusal() == ""
    proxy.on("GET", "lifecycle", refuse(403, "AccessDenied"))
    assert "allow GetLifecycleConfiguration" in refusal()
    set_rule(Expiration={"Days": 30})
    assert "would delete live data" in refusal()
    call("delete_bucket_lifecycle")
    call("put_bucket_versioning", VersioningConfiguration={"Status": "Suspended"})
    assert refusal() == ""
