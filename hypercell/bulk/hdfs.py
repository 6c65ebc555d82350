"""The fsspec file system for `hdfs://`. It needs the extra `hdfs`."""

from __future__ import annotations

import errno
import io
import os
import posixpath
from typing import Any

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from hypercell.storage.hdfs.client import Client, Status
from hypercell.storage.hdfs.output import Output


class HdfsFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """What loads, exports and backups need. `block_size` is only the size of a read, never that of an HDFS block."""

    protocol = "hdfs"
    root_marker = "/"

    def __init__(self, name_node: str = "") -> None:
        super().__init__()
        self._client = Client(name_node)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        """A URL parser would cut a name or a glob at `?` or `#`."""
        path = path.removeprefix("hdfs://").partition("/")[2] if path.startswith("hdfs://") else path
        return posixpath.normpath("/" + path.lstrip("/"))

    @staticmethod
    def _get_kwargs_from_urls(url: str) -> dict[str, str]:
        return {"name_node": url.removeprefix("hdfs://").partition("/")[0]} if url.startswith("hdfs://") else {}

    def info(self, path: str, **_: object) -> dict[str, Any]:
        return _info(self._client.status(self._strip_protocol(path)))

    def ls(self, path: str, detail: bool = True, **_: object) -> list[Any]:
        return [_info(entry) if detail else entry.path for entry in self._client.entries(self._strip_protocol(path))]

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        if not exist_ok and self.exists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        self._client.make_folders(self._strip_protocol(path))

    def chmod(self, path: str, mode: int) -> None:
        self._client.chmod(self._strip_protocol(path), mode)

    def mv(self, path: str, new_path: str, **_: object) -> None:
        self._client.rename(self._strip_protocol(path), self._strip_protocol(new_path), overwrite=True)

    def rm_file(self, path: str) -> None:
        if not self._client.delete(self._strip_protocol(path)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))

    def _open(self, path: str, mode: str = "rb", block_size: int | None = None, **_: object) -> io.IOBase:
        if mode == "wb":
            return _Writer(self._client.create(path, overwrite=True, patient=True))
        if mode != "rb":
            raise ValueError(f"a file in HDFS cannot be opened with mode {mode!r}")
        return _Reader(self, path, block_size)


class _Reader(AbstractBufferedFile):  # type: ignore[misc]
    def __init__(self, system: HdfsFileSystem, path: str, block_size: int | None) -> None:
        self._input = system._client.open(path)
        super().__init__(system, path, block_size=block_size, size=self._input.length)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._input.read(start, end - start)


class _Writer(io.RawIOBase):
    def __init__(self, output: Output) -> None:
        self._output = output
        self._length = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._output.write(data)
        self._length += len(data)
        return len(data)

    def tell(self) -> int:
        return self._length

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._output.close()


def _info(status: Status) -> dict[str, Any]:
    kind = "directory" if status.is_folder else "file"
    return {"name": status.path, "size": status.length, "type": kind, "mode": status.mode}
