"""Uploads one file to a bucket.

A small placeholder object is created first. It reserves the name, shows in listings so that a crash's leftovers can be
removed, and cannot be opened. `finish` replaces it atomically.
"""

from __future__ import annotations

import secrets
from contextlib import suppress
from itertools import count
from typing import Any

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell_dfsbroker.backend import NewFile
from hypercell_dfsbroker.s3.bucket import Bucket, UploadConflict
from hypercell_dfsbroker.s3.cache import BLOCK_BYTES, DiskCache

PART_BYTES = 8 * MIB  # buffered in memory
EQUAL_PARTS = 8000  # Cloudflare R2 wants all parts but the last to be of one size
PARTS_PER_SIZE = 40  # beyond those, parts grow by PART_BYTES this often, as S3 allows only 10,000
MAX_UPLOADS = 3  # of one file
UNFINISHED = "hypercell-unfinished"  # the metadata key of a placeholder's unique token
FINISHED = "hypercell-file"  # the same for a finished file


class Upload(NewFile):
    def __init__(self, bucket: Bucket, cache: DiskCache, path: str) -> None:
        self._bucket = bucket
        self._cache = cache
        self.path = path
        self._token = secrets.token_hex(16)
        self._buffer = bytearray()
        self._sent = 0
        self._upload: str | None = None
        self._parts: list[dict[str, object]] = []
        if not bucket.create(path, self._token.encode(), Metadata={UNFINISHED: self._token}):
            raise HypercellError(Code.ALREADY_EXISTS, f"{path} is already in storage")

    def append(self, data: memoryview) -> None:
        with self._still_open():
            while len(data) > (room := part_bytes(len(self._parts)) - len(self._buffer)):
                self._buffer += data[:room]
                data = data[room:]
                self._send_part(self._take_buffer())
            self._buffer += data

    def finish(self) -> None:
        with self._still_open():
            if self._upload:
                self._send_part(self._take_buffer())
                self._complete()
            else:
                self._publish("put_object", Body=self._take_buffer(), Metadata={FINISHED: self._token})
            self._is_open = False

    def close(self) -> None:
        if self._is_open:
            self._is_open, self._buffer = False, bytearray()
            self._cache.forget(self._token, self._sent)
            self._abort()

    def _abort(self) -> None:
        if self._upload:
            with suppress(HypercellError):  # deleting the file tries again
                self._bucket.request("abort_multipart_upload", self.path, UploadId=self._upload)
        self._upload, self._parts = None, []

    def _take_buffer(self) -> bytes:
        data, self._buffer = bytes(self._buffer), bytearray()
        self._cache.put(self._token, self._sent // BLOCK_BYTES, data)
        self._sent += len(data)
        return data

    def _send_part(self, data: bytes) -> None:
        request, number = self._bucket.request, len(self._parts) + 1
        if self._upload is None:
            self._upload = request("create_multipart_upload", self.path, Metadata={FINISHED: self._token})["UploadId"]
        reply = request("upload_part", self.path, UploadId=self._upload, PartNumber=number, Body=data)
        self._parts.append({"PartNumber": number, "ETag": reply["ETag"]})

    def _complete(self) -> None:
        for uploads in count(1):
            try:
                parts = {"Parts": self._parts}
                self._publish("complete_multipart_upload", UploadId=self._upload, MultipartUpload=parts)
                return
            except UploadConflict:
                if uploads == MAX_UPLOADS or not self._send_again():
                    raise

    def _send_again(self) -> bool:
        """Start a new upload from the cache. Return False if that has lost a block of the file."""
        self._abort()
        at = 0
        while at < self._sent:
            end = min(at + part_bytes(len(self._parts)), self._sent)
            blocks = [self._cache.get(self._token, start // BLOCK_BYTES) for start in range(at, end, BLOCK_BYTES)]
            if None in blocks:
                return False
            self._send_part(b"".join(filter(None, blocks)))
            at = end
        return True

    def _publish(self, operation: str, **parameters: object) -> None:
        """An earlier attempt may have succeeded, with its reply lost."""
        found = self._require_ours(UNFINISHED, FINISHED)  # some stores let If-Match pass where there is no object
        if UNFINISHED in metadata_of(found):
            try:
                self._bucket.replace(operation, self.path, found["ETag"], **parameters)
                return
            except HypercellError as error:
                if error.code not in (Code.ALREADY_EXISTS, Code.FILE_NOT_FOUND):
                    raise
            self._require_ours(FINISHED)
        self._abort()

    def _require_ours(self, *states: str) -> dict[str, Any]:
        found = self._bucket.head(self.path)
        if found is None or self._token not in map(metadata_of(found).get, states):
            raise HypercellError(Code.FILE_NOT_FOUND, f"{self.path} was deleted while it was being written")
        return found


def part_bytes(parts_before: int) -> int:
    return PART_BYTES * (1 + max(0, parts_before - EQUAL_PARTS) // PARTS_PER_SIZE)


def metadata_of(reply: dict[str, Any]) -> dict[str, str]:
    return {name.lower(): value for name, value in reply["Metadata"].items()}
