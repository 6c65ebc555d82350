"""What one user may do. A right on a namespace holds for its tables, and for all namespaces below it."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hypercell.catalog.records import METADATA_PATH
from hypercell.model.errors import Code, HypercellError
from hypercell.model.paths import resolve, split_path
from hypercell_idl.access import Right

NEEDS_TLS = (
    "this cluster runs without TLS, so it lets everyone do everything, and a role would protect nothing;"
    " run `hypercell certs`, `hypercell down` and `hypercell up`, and then `hypercell password --superuser NAME`"
)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")


def require_user_name(name: str) -> None:
    """A user name is also used as a file name, and a certificate's common name has at most 64 characters."""
    if not is_user_name(name):
        cause = f"{name!r} is not a user's name: up to 64 letters, digits and _ . @ -, the first a letter or a digit"
        raise HypercellError(Code.INVALID_ARGUMENT, cause)


def is_user_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


class Denied(HypercellError):
    def __init__(self, cause: str) -> None:
        super().__init__(Code.ACCESS_DENIED, cause)


class Rights:
    """Paths are absolute. Checks never depend on whether a path exists, so a refusal does not reveal that."""

    def __init__(self, user: str, granted: Mapping[str, Right], barred: str = "") -> None:
        self.user = user
        self._barred = barred  # why it does not count as logged in
        self._granted = [(_folder(namespace), right) for namespace, right in granted.items()]

    def allows(self, right: Right, namespace: str) -> bool:
        folder = _folder(namespace)
        return any(held >= right and folder.startswith(above) for above, held in self._granted)

    def on(self, namespace: str) -> Right | None:
        return max((right for right in Right if self.allows(right, namespace)), default=None)

    def allows_table(self, right: Right, path: str) -> bool:
        if path == METADATA_PATH and right is Right.READ:  # it shows each user only the tables that it may read
            return bool(self._granted)
        return self.allows(right, _namespace_of(path))

    def may_know(self, namespace: str) -> bool:
        """Whether the user may read the namespace, or a namespace below it."""
        folder = _folder(namespace)
        on_the_way = bool(self._granted) and any(
            below.startswith(folder) for below in (METADATA_PATH, *(granted for granted, _ in self._granted))
        )
        return on_the_way or self.allows(Right.READ, namespace)

    def require(self, right: Right, namespace: str) -> None:
        if not self.allows(right, namespace):
            raise self.denial(right, f"the namespace {namespace}")

    def require_table(self, right: Right, path: str) -> None:
        if not self.allows_table(right, path):
            raise self.denial(right, f"the namespace {_namespace_of(path)}")

    def require_login(self) -> None:
        if self._barred:
            raise Denied(self._barred)

    def require_any(self) -> None:
        self.require_login()
        if not self._granted:
            raise Denied(f"{self.user} has no right on any namespace; an admin gives one with `hypercell grant`")

    def denial(self, right: Right, what: str) -> Denied:
        return Denied(self._barred or f"{self.user} has no {right.name.lower()} right on {what}")


def _namespace_of(path: str) -> str:
    return split_path(resolve("/", path))[0]


def _folder(namespace: str) -> str:
    """Add a trailing slash, so that `/a` is not a prefix of `/ab`."""
    return namespace if namespace.endswith("/") else namespace + "/"
