"""Files that fsspec reaches by a URL. Whatever a file system raises comes out as an OSError."""

from __future__ import annotations

import errno
import io
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from fsspec.config import conf
from fsspec.core import split_protocol, url_to_fs
from fsspec.registry import get_filesystem_class, register_implementation

from hypercell.model.limits import MIB

BLOCK_BYTES = 8 * MIB  # fetched or sent in one request


def read(url: str) -> BinaryIO:
    with as_os_errors():
        system, path = locate(url)
        streamed = url.startswith(("http://", "https://"))  # a web server may not support range requests
        file = system.open(path, "rb", block_size=0 if streamed else BLOCK_BYTES)
        return io.BufferedReader(_RemoteFile(system, file, seekable=not streamed))


def listing(url: str, root: str, pattern: str) -> tuple[str, list[str]] | None:
    """Return a folder's URL and the paths of the files below it. `url` is `root` and any glob `pattern`."""
    if url.startswith(("http://", "https://")) or "::" in url:
        return None
    with as_os_errors():
        system, path = locate(url)
        if system.isfile(path):
            return None
        if not pattern or system.exists(path):
            root, matches = url, [path] if system.isdir(path) else []
        else:
            matches = system.glob(path)
        files = {match for match in matches if system.isfile(match)}
        for folder in {*matches} - files:
            files.update(
                f"{at}/{name}" for at, _, names in system.walk(folder, on_error="raise") for name in names if name
            )
        folder = locate(root)[1].rstrip("/") + "/"
        return (root, [file.removeprefix(folder) for file in files]) if matches else None


@contextmanager
def replacing(url: str) -> Iterator[BinaryIO]:
    """Write to a temporary name and then move it, because fsspec publishes even an abandoned file."""
    if url.startswith(("http://", "https://")):
        raise OSError("a web address can only be read")
    with as_os_errors():
        system, path = locate(url)
        if system.isdir(path):
            raise OSError(os.strerror(errno.EISDIR))
        partial = partial_name(path)
        remote = system.open(partial, "wb", block_size=BLOCK_BYTES)
    file = io.BufferedWriter(_RemoteFile(system, remote, seekable=False))
    try:
        if "hdfs" in system.protocol:
            with suppress(FileNotFoundError):  # as on a local disk, a private file stays private
                system.chmod(partial, system.info(path)["mode"])
        yield file
        file.close()
        with as_os_errors():
            move(system, partial, path)
    except BaseException:
        with suppress(Exception):  # a second error would hide the first
            file.close()
        with suppress(Exception):
            system.rm_file(partial)
        raise


def partial_name(path: str) -> str:
    """Return a temporary name beside `path`. It has no wildcard that fsspec would expand."""
    folder, slash, _ = path.rpartition("/")
    return f"{folder}{slash}.hypercell-{secrets.token_hex(8)}.partial"


def locate(url: str) -> tuple[Any, str]:
    if url.startswith("hdfs://") and "::" not in url:
        kind = _hdfs_file_system()
        return kind(**kind._get_kwargs_from_urls(url)), kind._strip_protocol(url)
    if "hdfs://" in url:  # fsspec finds the links of a chain only in its registry, which the whole program shares
        register_implementation("hdfs", _hdfs_file_system(), clobber=True)
    system, path = url_to_fs(url, **_s3_options(url))
    system.invalidate_cache()  # the file may have changed since an earlier statement
    return system, path


def move(system: Any, source: str, target: str) -> None:
    """On S3, `mv` uses DeleteObjects, which some stores refuse, and ignores a failure to delete the key."""
    if "s3" in system.protocol:
        system.cp_file(source, target)
        system.rm_file(source)
    else:
        system.mv(source, target)


def _s3_options(url: str) -> dict[str, Any]:
    """Return fsspec's options, by protocol, for the parts of a chained URL that are on S3."""
    if not (protocols := {split_protocol(part)[0] for part in url.split("::")} & {"s3", "s3a"}):
        return {}
    get_filesystem_class("s3")  # without the extra, this says what to install
    from hypercell.storage.s3_session import S3Session

    session = S3Session(conf.get("s3", {}).get("profile"))
    return {protocol: {"session": session, "fixed_upload_size": True} for protocol in protocols}  # the last is for R2


def _hdfs_file_system() -> Any:
    try:
        from hypercell.bulk.hdfs import HdfsFileSystem
    except ModuleNotFoundError as error:
        raise OSError(
            f"hdfs:// needs the extra 'hdfs' ({error}); "
            f"in Hypercell's source folder, run: {sys.executable} -m pip install '.[hdfs]'"
        ) from error
    return HdfsFileSystem


@contextmanager
def as_os_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        if isinstance(error.__cause__, ConnectionError | TimeoutError):
            raise OSError(str(error.__cause__)) from error
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT)) from error
    except OSError:
        raise
    except Exception as error:
        raise OSError(str(error) or type(error).__name__) from error


class _RemoteFile(io.RawIOBase):
    def __init__(self, system: Any, file: Any, *, seekable: bool) -> None:
        self._system = system  # an archive closes when its file system is collected
        self._file = file
        self._seekable = seekable

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._seekable

    def readinto(self, buffer: Any) -> int:
        with as_os_errors():
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        with as_os_errors():
            self._file.write(bytes(data))
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with as_os_errors():
            self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return int(self._file.tell())

    def close(self) -> None:
        if not self.closed:
            super().close()
            with as_os_errors():
                self._file.close()
