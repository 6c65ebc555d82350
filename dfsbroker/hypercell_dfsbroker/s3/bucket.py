"""Requests to a bucket: blocking, retried, and failing only with HypercellError.

s3fs finds the credentials, the endpoint and the region, and runs the connections. Its file calls
hide the conditions and status codes on which fencing rests, so the requests go to its client.
"""

from __future__ import annotations

import base64
import hashlib
import random
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from aiohttp import ClientError as TransportError
from botocore import exceptions as boto
from botocore.parsers import ResponseParserError
from botocore.utils import determine_content_length
from fsspec.asyn import sync
from s3fs import S3FileSystem

from hypercell.model.errors import Code, HypercellError, Unavailable, ignoring
from hypercell.model.limits import KIB
from hypercell.runtime.backoff import Backoff
from hypercell.storage.s3_session import S3Session

T = TypeVar("T")
R = TypeVar("R")

RETRY_SECONDS = 20.0  # then a request fails with Unavailable
FIRST_PAUSE_SECONDS = 0.02
MAX_PAUSE_SECONDS = 1.0
MAX_CONNECTIONS = 128  # further requests wait
MAX_PARALLEL_REQUESTS = 32  # of `each`, over all its callers, so that appends always find a connection
PAGE_KEYS = 1000  # S3's limit for a listing
# Ceph deletes one key after another. A request that timed out would be sent again while it still ran.
KEYS_PER_DELETION = 50
UNANNOUNCED_BYTES = 64 * KIB  # a body up to this size is sent without `Expect: 100-continue`
# MinIO keeps objects in folders, and denies a write whose folder a concurrent deletion has just removed as empty.
DENIALS_OF_A_WRITE = 4  # before one is believed

_WRITES = {"put_object", "complete_multipart_upload"}
_CLIENT_SETTINGS = {
    "connect_timeout": 5,
    "read_timeout": 10,
    "max_pool_connections": MAX_CONNECTIONS,
    "retries": {"total_max_attempts": 1},
}
_BROKEN = (
    boto.ConnectionError,
    boto.HTTPClientError,
    boto.IncompleteReadError,
    ResponseParserError,
    TransportError,
    OSError,
)
_TRANSIENT = {
    "ConditionalRequestConflict",
    "ExpiredToken",  # the keys may be about to be renewed
    "InternalError",
    "OperationAborted",
    "RequestTimeout",
    "ServiceUnavailable",
    "SlowDown",
    "SlowDownRead",
    "SlowDownWrite",
    "Throttling",
}
# An error in the body of a 200 reply, or about one key of a deletion, has no status of its own.
_STATUSES = {"AccessDenied": 403, "NoSuchKey": 404, "NoSuchUpload": 404, "PreconditionFailed": 412}
_FULL = {"QuotaExceeded", "XMinioAdminBucketQuotaExceeded", "XMinioStorageFull"}


class UploadConflict(HypercellError):
    """A multipart upload met another write as it was completed. It can never be completed now."""


class _Denied(HypercellError):
    pass


class Bucket:
    """The objects below one prefix. A failed precondition raises ALREADY_EXISTS."""

    def __init__(self, name: str, prefix: str) -> None:
        self._name = name
        self.quotes_etags = True  # in a write's If-Match, as HTTP says; Ceph's gateway matches them only without
        self.prefix = f"{prefix}/" if prefix else ""
        try:
            self._fs = S3FileSystem(session=S3Session(), skip_instance_cache=True, config_kwargs=_CLIENT_SETTINGS)
            self._client = self._fs.connect()
        except (boto.BotoCoreError, ValueError) as error:
            raise HypercellError(Code.BAD_CONFIGURATION, str(error)) from error
        self._client.meta.events.register("before-sign.s3.PutObject", _send_small_body_at_once)
        self._client.meta.events.register("before-sign.s3.DeleteObjects", _use_content_md5)
        self._pool = ThreadPoolExecutor(MAX_PARALLEL_REQUESTS, "s3")

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        sync(self._fs.loop, self._client.close)

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Map in parallel. The function must not itself call `each`."""
        return list(self._pool.map(function, items))

    def request(self, operation: str, key: str, **parameters: object) -> dict[str, Any]:
        return self._retry(operation, key, {"Key": self.prefix + key, **parameters})

    def create(self, key: str, body: bytes, **parameters: object) -> bool:
        """Put an object unless its name is taken, and return whether the name now holds these bytes."""
        with ignoring(Code.ALREADY_EXISTS):
            self.request("put_object", key, Body=body, IfNoneMatch="*", **parameters)
            return True
        found = self.head(key)  # it may be ours, from an attempt whose reply was lost
        return found is not None and found["ContentLength"] == len(body) and self.read(key, 0, len(body)) == body

    def replace(self, operation: str, key: str, etag: str, **parameters: object) -> None:
        """Write an object only if the present one has this ETag."""
        self.request(operation, key, IfMatch=etag if self.quotes_etags else etag.strip('"'), **parameters)

    def head(self, key: str) -> dict[str, Any] | None:
        with ignoring(Code.FILE_NOT_FOUND):
            return self.request("head_object", key)
        return None

    def read(self, key: str, start: int, end: int, **parameters: object) -> bytes:
        """Return bytes that the object is known to have."""
        if start >= end:
            return b""
        data: bytes = self.request("get_object", key, Range=f"bytes={start}-{end - 1}", **parameters)["Body"]
        if len(data) != end - start:
            raise HypercellError(Code.STORAGE_FAILED, f"{key}: asked for {end - start} bytes, and got {len(data)}")
        return data

    def objects(self, prefix: str, page_keys: int = PAGE_KEYS) -> Iterator[tuple[str, int]]:
        """Yield keys and sizes, in the order of the keys. A page is fetched when it is needed."""
        parameters = {"Prefix": self.prefix + prefix, "MaxKeys": page_keys}
        while True:
            page = self._retry("list_objects_v2", prefix, parameters)
            for found in page.get("Contents", ()):
                if not found["Key"].endswith("/"):  # a folder, as consoles make them
                    yield found["Key"].removeprefix(self.prefix), found["Size"]
            if not page["IsTruncated"]:
                return
            parameters["ContinuationToken"] = page["NextContinuationToken"]

    def uploads(self, key: str) -> list[str]:
        """Return the ids of an object's unfinished multipart uploads."""
        found = self._retry("list_multipart_uploads", key, {"Prefix": self.prefix + key}).get("Uploads", ())
        return [upload["UploadId"] for upload in found if upload["Key"] == self.prefix + key]

    def lifecycle_rules(self) -> list[dict[str, Any]]:
        with ignoring(Code.FILE_NOT_FOUND):
            return [*self._retry("get_bucket_lifecycle_configuration", self._name, {}).get("Rules", ())]
        return []

    def delete(self, keys: list[str]) -> None:
        for at in range(0, len(keys), KEYS_PER_DELETION):
            _retrying(partial(self._delete_once, keys[at : at + KEYS_PER_DELETION]))

    def _delete_once(self, keys: list[str]) -> None:
        """If only some keys fail, leave just those in the list."""
        batch = {"Objects": [{"Key": self.prefix + key} for key in keys], "Quiet": True}
        reply = sync(self._fs.loop, self._send, "delete_objects", keys[0], {"Delete": batch})
        failures = {each["Key"].removeprefix(self.prefix): each for each in reply.get("Errors", ())}
        refusals = {key: _refusal(key, 400, failure) for key, failure in failures.items()}
        keys[:] = [key for key, refusal in refusals.items() if refusal.code is not Code.FILE_NOT_FOUND]
        if keys:
            raise min(map(refusals.__getitem__, keys), key=lambda refusal: isinstance(refusal, Unavailable))

    def _retry(self, operation: str, about: str, parameters: dict[str, Any]) -> dict[str, Any]:
        send: Callable[[], dict[str, Any]] = partial(sync, self._fs.loop, self._send, operation, about, parameters)
        for _ in range(DENIALS_OF_A_WRITE - 1 if operation in _WRITES else 0):
            with suppress(_Denied):
                return _retrying(send)
            time.sleep(random.uniform(0, FIRST_PAUSE_SECONDS))
        return _retrying(send)

    async def _send(self, operation: str, about: str, parameters: dict[str, Any]) -> dict[str, Any]:
        try:
            reply: dict[str, Any] = await getattr(self._client, operation)(Bucket=self._name, **parameters)
            if "Body" in reply:
                async with reply["Body"]:
                    reply["Body"] = await reply["Body"].read()
            return reply
        except boto.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            details = error.response.get("Error", {})
            refusal = _refusal(about, status, details)
            is_conflict = status == 409 or details.get("Code") == "ConditionalRequestConflict"
            if is_conflict and operation == "complete_multipart_upload":
                raise UploadConflict(Code.STORAGE_FAILED, refusal.cause) from error
            raise refusal from error
        except _BROKEN as error:
            raise Unavailable(Code.BUSY, f"{about}: S3 does not answer: {error}") from error
        except boto.BotoCoreError as error:
            raise HypercellError(Code.STORAGE_FAILED, f"{about}: {error}") from error


def _retrying(attempt: Callable[[], T]) -> T:
    backoff = Backoff(RETRY_SECONDS, FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS)
    while True:
        try:
            return attempt()
        except Unavailable:
            if (pause := backoff.next_pause()) > backoff.remaining:
                raise
        time.sleep(random.uniform(pause / 2, pause))


def _refusal(key: str, status: int, error: dict[str, str]) -> HypercellError:
    code = error.get("Code", "")
    status = _STATUSES.get(code, status)
    cause = f"{key}: S3 says {code}: {error.get('Message', '')}"
    if status == 404 and code != "NoSuchBucket":
        return HypercellError(Code.FILE_NOT_FOUND, f"{key} is not in storage")
    if status == 412:
        return HypercellError(Code.ALREADY_EXISTS, f"{key} is already in storage")
    if status == 507 or code in _FULL:
        return HypercellError(Code.STORAGE_FULL, cause)
    if (status >= 500 and status != 501) or status == 429 or code in _TRANSIENT:
        return Unavailable(Code.BUSY, cause)
    return (_Denied if code == "AccessDenied" else HypercellError)(Code.STORAGE_FAILED, cause)


def _send_small_body_at_once(request: Any, **_: object) -> None:
    if (determine_content_length(request.data) or 0) <= UNANNOUNCED_BYTES:
        del request.headers["Expect"]


def _use_content_md5(request: Any, **_: object) -> None:
    """botocore sends a CRC32 in its place, which older stores do not accept."""
    del request.headers["x-amz-checksum-crc32"], request.headers["x-amz-sdk-checksum-algorithm"]
    del request.headers["Content-MD5"]
    digest = hashlib.md5(request.data, usedforsecurity=False).digest()
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()
