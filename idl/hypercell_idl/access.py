"""What a call demands of a user, as its class declares: `needs = on_range(Right.READ)`.

Services may make every call. A call that declares nothing is for them alone.
"""

from __future__ import annotations

from enum import Enum, IntEnum, auto
from typing import NamedTuple


class Right(IntEnum):
    """On a namespace and all below it. Each includes the ones before it."""

    READ = 1
    WRITE = 2
    ADMIN = 3


class Scope(Enum):
    NOWHERE = auto()  # no right is enough
    NO_RIGHT = auto()
    ANYWHERE = auto()
    ROOT = auto()
    NAMESPACES = auto()  # the fields hold their paths
    TABLES = auto()  # the fields hold paths or tuples of them, and the right is needed on the namespace above each
    RANGES = auto()  # the fields hold their ids


class Need(NamedTuple):
    scope: Scope
    right: Right
    fields: tuple[str, ...] = ()


SERVICE = Need(Scope.NOWHERE, Right.ADMIN)
LOGGED_IN = Need(Scope.NO_RIGHT, Right.READ)  # by a certificate or a password, even with no right
ANY_USER = Need(Scope.ANYWHERE, Right.READ)  # who has some right somewhere
CLUSTER_ADMIN = Need(Scope.ROOT, Right.ADMIN)


def on_namespace(right: Right, *fields: str) -> Need:
    return Need(Scope.NAMESPACES, right, fields)


def on_tables(right: Right, *fields: str) -> Need:
    return Need(Scope.TABLES, right, fields)


def on_range(right: Right) -> Need:
    return Need(Scope.RANGES, right, ("range",))
