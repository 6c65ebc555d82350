"""The paths of namespaces and tables. `.` and `..` are names like any other."""

from __future__ import annotations


def parts_of(path: str) -> list[str]:
    return [part for part in path.split("/") if part]


def resolve(base: str, name: str) -> str:
    """Return the clean, absolute path of `name` below `base`, even if `name` starts with a slash."""
    return "/" + "/".join(parts_of(base) + parts_of(name))


def split_path(path: str) -> tuple[str, str]:
    """Return the parent and the last name of a clean path."""
    parent, _, name = path.rpartition("/")
    return parent or "/", name
