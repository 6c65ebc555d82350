"""Short links. A TTL belongs to a family, so there is a family for each lifetime that links have been made with.

A link is two cells. The row of its code holds its target, "NAME/IMAGE". The target's row has the code as a qualifier,
so that an image's page can list its links.
"""

from __future__ import annotations

import random

from examples.imagehost.database import DatabaseError, Namespace

CODE_LETTERS = "23456789abcdefghijkmnpqrstuvwxyz"
CODE_LENGTH = 8


class Links:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def install(self, lifetime: int) -> None:
        family = f"{_family(lifetime)} MAX_VERSIONS 1 TTL {lifetime}"
        self._namespace.execute(f"CREATE TABLE IF NOT EXISTS links ({family})")
        try:
            self._namespace.execute(f"ALTER TABLE links ADD ({family})")
        except DatabaseError:
            if _family(lifetime) not in self._namespace.ttls("links"):
                raise

    def add(self, target: str, lifetime: int, seed: str) -> str | None:
        """Return the new link's code, or None if this seed, which must be secret, has made the link already."""
        family, chance = _family(lifetime), random.Random(seed)
        while True:
            code = "".join(chance.choices(CODE_LETTERS, k=CODE_LENGTH))
            if not self._namespace.scan("links", row=code) and self._write(code, family, target, None):
                return code
            if self.follow(code, renew=False) == target:
                return None

    def follow(self, code: str, *, renew: bool) -> str | None:
        """Return a link's target. Writing its cells again starts their TTL again."""
        for cell in self._namespace.scan("links", row=code):
            if not renew or self._write(code, cell.family, cell.value.decode(), cell.value):
                return cell.value.decode()
        return None

    def lifetimes(self, target: str) -> dict[str, int]:
        """Return the lifetime of each link to this target, by its code."""
        ttls = self._namespace.ttls("links")
        return {cell.qualifier: ttls[cell.family] for cell in self._namespace.scan("links", row=target)}

    def _write(self, code: str, family: str, target: str, expected: bytes | None) -> bool:
        if written := self._namespace.put_if("links", code, family, expected, {family: target.encode()}):
            self._namespace.put("links", target, {f"{family}:{code}": b""})
        return written


def _family(lifetime: int) -> str:
    return f"ttl_{lifetime}"
