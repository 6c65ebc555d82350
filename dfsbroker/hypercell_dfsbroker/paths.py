"""The layout of a storage root, and the checks that keep every path below it.

logs/<log>/<segment>.log   a segment, with its number in eight or more digits
fences/<log>               empty; while it exists, which is for ever, the log takes no appends
appends/<log>/...          on S3, the bytes of the segments
probes/<random>            for a moment, while a process tests storage
anything else              files
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable, Iterable

from hypercell.model.errors import Code, HypercellError
from hypercell.storage.interface import FENCES, segment_path

LOGS = "logs"
APPENDS = "appends"
MAX_PATH_CHARACTERS = 1024  # as on S3

_SEGMENT_NAME = re.compile(r"([0-9]{8,})\.log")


def check_path(path: str) -> str:
    if len(path) > MAX_PATH_CHARACTERS or "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise HypercellError(Code.INVALID_ARGUMENT, f"{path[:200]!r} is not a plain path below the storage root")
    return path


def check_changeable(path: str) -> str:
    """Refuse file operations on the paths of logs and fences."""
    if check_path(path).partition("/")[0] in (LOGS, FENCES, APPENDS):
        raise HypercellError(Code.INVALID_ARGUMENT, f"{path!r} is reserved for commit logs")
    return path


def check_read(path: str, offset: int, size: int) -> None:
    check_path(path)
    if offset < 0 or size < 0:
        raise HypercellError(Code.INVALID_ARGUMENT, f"cannot read {size} bytes at offset {offset} of {path}")


def split_url(url: str, form: str) -> tuple[str, str]:
    """Return the bucket or host of a URL, and the root's path there, which may be empty."""
    place, _, root = url.partition("://")[2].rstrip("/").partition("/")
    if not place or "@" in place:
        raise HypercellError(Code.BAD_CONFIGURATION, f"it must have the form {form}")
    return place, check_path(root) if root else ""


def log_folder(log: str) -> str:
    return f"{LOGS}/{_check_log(log)}"


def fence_path(log: str) -> str:
    return f"{FENCES}/{_check_log(log)}"


def segment_file(log: str, segment: int) -> str:
    if segment < 0:
        raise HypercellError(Code.INVALID_ARGUMENT, f"a log has no segment {segment}")
    return segment_path(_check_log(log), segment)


def segments_among(paths: Iterable[str]) -> dict[int, str]:
    """Return the paths that name segments, by ascending segment number."""
    matches = ((_SEGMENT_NAME.fullmatch(path.rpartition("/")[2]), path) for path in paths)
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def walk(folder: str, entries: Callable[[str], dict[str, bool]]) -> list[str]:
    """Return the files below a folder, sorted. `entries` lists a folder's paths, and whether each is a folder."""
    files, folders = list[str](), [check_path(folder) if folder else ""]
    while folders:
        for path, is_folder in entries(folders.pop()).items():
            (folders if is_folder else files).append(path)
    return sorted(files)


def scratch_path(path: str) -> str:
    """Return a new name under which to write a file before it takes this one."""
    return f"{path}.{secrets.token_hex(8)}"


def folders_above(path: str) -> list[str]:
    """Return the folders that lead to a path, starting with the root, which is ""."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]


def _check_log(log: str) -> str:
    if "/" in check_path(log):
        raise HypercellError(Code.INVALID_ARGUMENT, f"the name of a log may not contain '/': {log!r}")
    return log
