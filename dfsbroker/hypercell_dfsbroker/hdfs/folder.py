"""A folder in HDFS, reached with hdfs-native. Paths are relative to it, and calls fail only with HypercellError."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hdfs_native import Client, FileReader, WriteOptions

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell_dfsbroker.backend import NewFile
from hypercell_dfsbroker.paths import folders_above

_TRANSIENT = re.compile("DataTransferError|BlocksNotFound|IOError|(SafeMode|Standby|Retriable|LeaseExpired)Exception")


@contextmanager
def reporting(path: str) -> Iterator[None]:
    """Turn a failure of HDFS into an error that names the path."""
    try:
        yield
    except FileNotFoundError as error:
        raise HypercellError(Code.FILE_NOT_FOUND, f"{path} is not in storage") from error
    except FileExistsError as error:
        raise HypercellError(Code.ALREADY_EXISTS, f"{path} is already in storage") from error
    except (OSError, RuntimeError, ValueError) as error:
        said = re.split(r"\\n|\n", str(error))[0]  # without Java's stack
        cause = f"{path}: HDFS says {said}"
        if "QuotaExceededException" in said:
            raise HypercellError(Code.STORAGE_FULL, cause) from error
        if isinstance(error, OSError) or _TRANSIENT.search(said):
            raise Unavailable(Code.BUSY, cause) from error
        raise HypercellError(Code.STORAGE_FAILED, cause) from error


class Folder:
    def __init__(self, name_node: str, root: str) -> None:
        with reporting(name_node):
            self._client = Client(f"hdfs://{name_node}")
        self._root = f"/{root}/" if root else "/"

    def create(self, path: str) -> Writer:
        return Writer(self._client, self._root, path)

    def open(self, path: str) -> FileReader:
        with reporting(path):
            return self._client.read(self._root + path)

    def rename(self, path: str, new_path: str) -> None:
        """Fail with ALREADY_EXISTS if the new path is taken."""
        with reporting(new_path):
            self._client.rename(self._root + path, self._root + new_path, overwrite=False)

    def length(self, path: str) -> int | None:
        """Return None if there is no such file."""
        with reporting(path), suppress(FileNotFoundError):
            return self._client.get_file_info(self._root + path).length
        return None

    def recover_lease(self, path: str) -> bool:
        """Take a file from its writer, and return whether it is closed yet, or gone."""
        with reporting(path), suppress(FileNotFoundError):
            return self._client.recover_lease(self._root + path)
        return True

    def entries(self, folder: str) -> dict[str, bool]:
        """Return the paths in a folder, and whether each is a folder."""
        with reporting(folder):
            try:
                found = list(self._client.list_status((self._root + folder).rstrip("/") or "/"))
            except FileNotFoundError:
                return {}
        entries = {entry.path.removeprefix(self._root): entry.isdir for entry in found}
        return {} if folder in entries else entries  # a file lists as itself

    def remove(self, path: str) -> None:
        """Remove a file, and the folders that this empties, except those at the top."""
        with reporting(path):
            self._client.delete(self._root + path)
        for folder in reversed(folders_above(path)[2:]):
            # Listing first keeps an exception out of the NameNode's log. A folder that fills meanwhile is not deleted.
            with suppress(OSError, RuntimeError):
                if next(self._client.list_status(self._root + folder), None):
                    return
                self._client.delete(self._root + folder)


class Writer(NewFile):
    def __init__(self, client: Client, root: str, path: str) -> None:
        self.path = path
        self.length = 0
        with reporting(path):
            self._file = client.create(root + path, WriteOptions(create_parent=True))

    def append(self, data: memoryview) -> None:
        with self._still_open(), reporting(self.path):
            self._file.write(data)
            self.length += len(data)

    def sync(self) -> None:
        with self._still_open(), reporting(self.path):
            self._file.hsync()

    def finish(self) -> None:
        with self._still_open(), reporting(self.path):
            self._file.close()  # unlike Java's client, hdfs-native has the DataNodes sync each block that it closes
            self._is_open = False

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            with suppress(OSError, RuntimeError):
                self._file.close()


def read(reader: FileReader, path: str, offset: int, size: int) -> bytes:
    size = min(size, reader.size - offset)  # hdfs-native panics past the end
    with reporting(path):
        return reader.read_range(offset, size) if size > 0 else b""
