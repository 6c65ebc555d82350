"""The base of every internal request."""

from __future__ import annotations

from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

from hypercell_idl.access import CLUSTER_ADMIN, SERVICE, Need

Reply = TypeVar("Reply")


class Call(Struct, Generic[Reply], tag=True, array_like=True, gc=False):
    """A request, with the type of its reply: `class Ping(Call[None])`.

    It travels as a MessagePack array: the class's name, then its fields in order. So that two
    releases can talk, never rename a call or reorder its fields; add new ones last, with defaults.
    """

    needs: ClassVar[Need | None] = None  # of a user, under TLS
    bulk: ClassVar[str | None] = None  # a field of bytes that is often large
    repeatable: ClassVar[bool] = False  # it only reads, so a server short of memory for the reply may run it again


class AdminCall(Call[Reply]):
    """A call that needs the ADMIN right on the whole cluster."""

    needs = CLUSTER_ADMIN


class ServiceCall(Call[Reply]):
    """A call that only services may make."""

    needs = SERVICE
