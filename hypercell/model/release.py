"""This release, and which others it works with."""

from __future__ import annotations

RELEASE = "0.2.0"  # as in pyproject.toml; the installed metadata is slow to read, and changes under a running process
FIRST_RELEASE = "0.1.0"  # the only one that does not name itself to its peers


def work_together(one: str, other: str) -> bool:
    """Releases work together if their first two numbers are the same."""
    return series_of(one) == series_of(other)


def series_of(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split(".")[:2]))
