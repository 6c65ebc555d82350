"""A folder in HDFS. Paths are relative to it, and calls fail only with HypercellError."""

from __future__ import annotations

import errno
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.storage.hdfs.client import Client, Input
from hypercell.storage.hdfs.output import Flush, Output
from hypercell.storage.interface import PROBES
from hypercell_dfsbroker.backend import NewFile
from hypercell_dfsbroker.paths import folders_above

RECOVERY_SECONDS = 100.0  # then a lease recovery fails with Unavailable
RECOVERY_POLL_SECONDS = 0.05
RECOVERY_REPEAT_SECONDS = 5.0  # the NameNode restarts a recovery that has failed only when it is asked again


@contextmanager
def reporting(path: str) -> Iterator[None]:
    """Turn a failure of HDFS into an error that names the path."""
    try:
        yield
    except FileNotFoundError as error:
        raise HypercellError(Code.FILE_NOT_FOUND, f"{path} is not in storage") from error
    except FileExistsError as error:
        raise HypercellError(Code.ALREADY_EXISTS, f"{path} is already in storage") from error
    except OSError as error:
        cause = f"{path}: {error.strerror}"
        if isinstance(error, ConnectionError):
            raise Unavailable(Code.BUSY, cause) from error
        raise HypercellError(
            Code.STORAGE_FULL if error.errno == errno.EDQUOT else Code.STORAGE_FAILED, cause
        ) from error


class Folder:
    def __init__(self, name_node: str, root: str) -> None:
        with reporting(name_node):
            self._client = Client(name_node)
        self._root = f"/{root}/" if root else "/"

    def create(self, path: str) -> Writer:
        with reporting(path):
            return Writer(path, self._client.create(self._root + path))

    def open(self, path: str) -> Input:
        with reporting(path):
            return self._client.open(self._root + path)

    def rename(self, path: str, new_path: str) -> None:
        """Fail with ALREADY_EXISTS if the new path is taken."""
        with reporting(new_path):
            self._client.rename(self._root + path, self._root + new_path, overwrite=False)

    def length(self, path: str) -> int | None:
        """Return None if there is no such file. The NameNode knows the true length only of one that is closed."""
        with reporting(path), suppress(FileNotFoundError):
            return self._client.status(self._root + path).length
        return None

    def is_open(self, path: str) -> bool:
        with reporting(path), suppress(FileNotFoundError):
            return not self._client.is_closed(self._root + path)
        return False

    def recover_leases(self, files: list[str]) -> None:
        """Take files from their writers, and wait until each is closed or gone."""
        ask_at = started = time.monotonic()
        while files := [path for path in files if self.is_open(path)]:
            if (now := time.monotonic()) > started + RECOVERY_SECONDS:
                raise Unavailable(Code.BUSY, f"HDFS is still recovering {files[0]}")
            if now >= ask_at:
                with reporting(files[0]):
                    self._client.recover_leases([self._root + path for path in files])
                ask_at = time.monotonic() + RECOVERY_REPEAT_SECONDS
            time.sleep(RECOVERY_POLL_SECONDS)

    def entries(self, folder: str) -> dict[str, bool]:
        """Return the paths in a folder, and whether each is a folder."""
        with reporting(folder):
            try:
                found = self._client.entries((self._root + folder).rstrip("/") or "/")
            except FileNotFoundError:
                return {}
        entries = {entry.path.removeprefix(self._root): entry.is_folder for entry in found}
        return {} if folder in entries else entries  # a file lists as itself

    def remove(self, path: str) -> None:
        """Remove a file, and the folders that this empties, except those at the top."""
        with reporting(path):
            self._client.delete(self._root + path)
        for folder in reversed(folders_above(path)[2:]):
            # Listing first keeps an exception out of the NameNode's log. A folder that fills meanwhile is not deleted.
            with suppress(OSError):
                if self._client.entries(self._root + folder):
                    return
                self._client.delete(self._root + folder)

    def probe(self) -> int:
        """Write and sync a file, as a log does, and return how many DataNodes took it."""
        path = f"{PROBES}/{secrets.token_hex(16)}"
        file = self.create(path)
        try:
            with closing(file):
                if not file.output.can_sync:
                    raise HypercellError(Code.BAD_CONFIGURATION, "it is erasure-coded, so logs cannot be synced there")
                file.append(memoryview(b"probe"), "hsync")
                return file.output.replicas()
        finally:
            self.remove(path)

    def close(self) -> None:
        self._client.close()


class Writer(NewFile):
    def __init__(self, path: str, output: Output) -> None:
        self.path = path
        self.output = output
        self.length = 0

    def append(self, data: memoryview, then: Flush | None = None) -> None:
        with self._still_open(), reporting(self.path):
            self.output.write(data, then)
            self.length += len(data)

    def finish(self) -> None:
        with self._still_open(), reporting(self.path):
            self.output.close()
            self._is_open = False

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            with suppress(OSError):
                self.output.close()


def read(file: Input, path: str, offset: int, size: int) -> bytes:
    with reporting(path):
        return file.read(offset, size)
