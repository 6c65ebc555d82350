"""The steps on a disk that files and logs share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from hypercell.storage.interface import storage_error
from hypercell_dfsbroker.local.disk import Disk, DiskFile
from hypercell_dfsbroker.paths import check_read, folders_above

MAX_CREATE_ATTEMPTS = 16  # an attempt fails only if a concurrent delete removes the folder


@contextmanager
def reporting(path: str) -> Iterator[None]:
    """Turn a failure of the disk into an error that names the path."""
    try:
        yield
    except OSError as error:
        raise storage_error(error, path) from error


def create(disk: Disk, path: str) -> DiskFile:
    """Make a new file, and the folders that lead to it."""
    for _ in range(MAX_CREATE_ATTEMPTS):
        with suppress(FileNotFoundError):
            return disk.create(path)
        for folder in folders_above(path)[1:]:
            with suppress(FileExistsError, FileNotFoundError):
                disk.make_folder(folder)
    return disk.create(path)


def sync_name(disk: Disk, path: str) -> None:
    """Sync every folder above a path. Even one that existed may have been made by another call, and not synced."""
    for folder in folders_above(path):
        disk.sync_folder(folder)


def write_all(file: DiskFile, offset: int, data: memoryview) -> None:
    done = 0
    while done < len(data):
        done += file.write(offset + done, data[done:])


def read_all(file: DiskFile, offset: int, size: int) -> bytes:
    data = b""
    while len(data) < size and (more := file.read(offset + len(data), size - len(data))):
        data += more
    return data


def read(disk: Disk, path: str, offset: int, size: int) -> bytes:
    check_read(path, offset, size)
    with reporting(path), closing(disk.open(path)) as file:
        return read_all(file, offset, min(size, file.size() - offset))


def list_folder(disk: Disk, folder: str) -> dict[str, bool]:
    """Return the paths in a folder, and whether each is a folder."""
    with reporting(folder), suppress(FileNotFoundError, NotADirectoryError):
        return {f"{folder}/{name}".lstrip("/"): is_folder for name, is_folder in disk.list_folder(folder).items()}
    return {}


def remove(disk: Disk, path: str) -> None:
    """Remove a file, and the folders that this empties, except those at the top. A crash may undo it."""
    with suppress(FileNotFoundError):
        disk.remove(path)
    with suppress(OSError):  # the first folder that is not empty ends it
        for folder in reversed(folders_above(path)[2:]):
            disk.remove_folder(folder)
