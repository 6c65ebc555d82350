"""The backend for S3 and stores like it."""

from __future__ import annotations

import threading
from contextlib import ExitStack, closing, suppress
from itertools import compress
from typing import NamedTuple

from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.settings import Settings
from hypercell_dfsbroker import paths
from hypercell_dfsbroker.backend import NewFile
from hypercell_dfsbroker.lru import LruMap
from hypercell_dfsbroker.s3.bucket import Bucket
from hypercell_dfsbroker.s3.cache import BLOCK_BYTES, DiskCache
from hypercell_dfsbroker.s3.logs import S3Logs
from hypercell_dfsbroker.s3.suitability import require_suitable
from hypercell_dfsbroker.s3.upload import FINISHED, PART_BYTES, UNFINISHED, Upload, metadata_of

MAX_KNOWN_FILES = 65536  # past it, the least recently used file's metadata is evicted
LOOK_UP_LOCKS = 256
UPLOAD_LISTINGS = 4  # at once, for a deletion; on Ceph each reads every shard of the bucket's index
CACHE_SHARE = 1 / 8  # of purge.delay: for how long a block stays in the cache


class _File(NamedTuple):
    """What a path held when it was last opened."""

    cache_name: str
    etag: str
    size: int


class S3Backend:
    is_remote = True

    def __init__(self, url: str, settings: Settings) -> None:
        bucket, prefix = paths.split_url(url, "s3://bucket/prefix")
        self.identity = url.rstrip("/")
        with ExitStack() as held:
            cache = DiskCache(settings.dfs_cache_dir, settings.dfs_cache_size, CACHE_SHARE * settings.purge_delay)
            self._cache = held.enter_context(closing(cache))
            self._bucket = held.enter_context(closing(Bucket(bucket, prefix)))
            require_suitable(self._bucket)
            self._held = held.pop_all()
        self.logs = S3Logs(self._bucket)
        self._files = LruMap[str, _File](MAX_KNOWN_FILES)
        self._look_ups = [threading.Lock() for _ in range(LOOK_UP_LOCKS)]

    def create(self, path: str) -> NewFile:
        return Upload(self._bucket, self._cache, paths.check_changeable(path))

    def put(self, path: str, data: memoryview) -> bool:
        return self._bucket.create(paths.check_changeable(path), bytes(data))

    def open(self, path: str) -> None:
        self._look_up(paths.check_path(path))

    def read(self, path: str, offset: int, size: int) -> bytes:
        paths.check_read(path, offset, size)
        file = self._files.get(path) or self._look_up(path)
        end = min(offset + size, file.size)
        if offset >= end:
            return b""
        numbers = range(offset // BLOCK_BYTES, -(-end // BLOCK_BYTES))
        blocks = [self._cache.get(file.cache_name, number) for number in numbers]
        if missing := [at for at, block in enumerate(blocks) if block is None]:
            span = slice(missing[0], missing[-1] + 1)
            blocks[span] = [self._fetch(path, file, numbers[span])]
        start = numbers.start * BLOCK_BYTES
        return b"".join(filter(None, blocks))[offset - start : end - start]

    def list_files(self, folder: str) -> list[str]:
        return [key for key, _ in self._bucket.objects(f"{paths.check_path(folder)}/" if folder else "")]

    def delete(self, files: list[str], /) -> None:
        files = [paths.check_changeable(path) for path in files]
        in_parts = [*compress(files, self._bucket.each(self._may_have_uploads, files))]
        for at in range(0, len(in_parts), UPLOAD_LISTINGS):
            self._bucket.each(self._abort_uploads, in_parts[at : at + UPLOAD_LISTINGS])
        self._bucket.delete(files)
        for path in files:
            if file := self._files.take(path):
                self._cache.forget(file.cache_name, file.size)

    def close(self) -> None:
        self._held.close()

    def _look_up(self, path: str) -> _File:
        with self._look_ups[hash(path) % LOOK_UP_LOCKS]:  # or a slow answer could replace a later one
            found = self._bucket.request("head_object", path)
            if UNFINISHED in (metadata := metadata_of(found)):
                raise HypercellError(Code.FILE_NOT_FOUND, f"{path} is not finished")
            # A tool that copied the bucket may have dropped the token.
            file = _File(metadata.get(FINISHED) or f"{path} {found['ETag']}", found["ETag"], found["ContentLength"])
            self._files.put(path, file)
        return file

    def _fetch(self, path: str, file: _File, numbers: range) -> bytes:
        start, end = numbers.start * BLOCK_BYTES, min(numbers.stop * BLOCK_BYTES, file.size)
        try:
            data = self._bucket.read(path, start, end, IfMatch=file.etag)
        except HypercellError as error:
            if error.code is Code.ALREADY_EXISTS:
                raise HypercellError(Code.FILE_NOT_FOUND, f"{path} was replaced after it was opened") from error
            raise
        self._cache.put(file.cache_name, numbers.start, data)
        return data

    def _may_have_uploads(self, path: str) -> bool:
        """A file that was finished in one request has none. This costs the store far less than a listing."""
        found = self._bucket.head(path)
        return found is not None and (UNFINISHED in metadata_of(found) or found["ContentLength"] > PART_BYTES)

    def _abort_uploads(self, path: str) -> None:
        """Abort the multipart uploads that a dead broker left. Object listings do not show them."""
        for upload in self._bucket.uploads(path):
            with suppress(HypercellError):
                self._bucket.request("abort_multipart_upload", path, UploadId=upload)
