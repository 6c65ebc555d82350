"""Keeps the passwords in statements out of errors and of the shell's history."""

from __future__ import annotations

import re

# Either mark is enough, since a statement that fails may have a slip in the other.
_MARK = re.compile(r"\bpassword\b|\b(?:create|alter)\s++(?:role|user)\b", re.IGNORECASE)


def may_hold_password(statement: str | bytes) -> bool:
    return bool(_MARK.search(statement if isinstance(statement, str) else statement.decode("latin-1")))
