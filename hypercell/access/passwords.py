"""Passwords are stored as bcrypt hashes, as in Cassandra, so that a role can move from there with its hash.

Each event loop has one thread for hashing, so a flood of logins takes at most one core, and a few kilobytes.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakKeyDictionary

from hypercell.model.errors import Code, HypercellError, Unavailable

T = TypeVar("T")

COST = 12  # 2^12 rounds
ACCEPTED_COSTS = range(10, 15)  # of a hash that was made elsewhere; Cassandra's default is 10
MAX_PASSWORD_BYTES = 72  # bcrypt reads no more
MAX_QUEUED_HASHES = 64  # further ones are refused

_HASH = re.compile(r"\$2[aby]\$([0-9]{2})\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")
_NO_HASH = f"$2b${COST}${'.' * 53}"  # checked in place of a missing one, so that the time does not reveal that


async def hash_password(password: bytes) -> str:
    if not 0 < len(password) <= MAX_PASSWORD_BYTES or b"\0" in password:
        cause = f"a password must have 1 to {MAX_PASSWORD_BYTES} bytes, and no NUL among them"
        raise HypercellError(Code.INVALID_ARGUMENT, cause)
    return await _hasher().submit(lambda: _hash(password))


def check_password(password: bytes, password_hash: str) -> asyncio.Future[bool]:
    """An empty hash matches nothing."""
    return _hasher().submit(lambda: _matches(password, password_hash))


def require_hash(password_hash: str) -> None:
    if not (found := _HASH.fullmatch(password_hash)) or int(found[1]) not in ACCEPTED_COSTS:
        cause = f"a hashed password must be a bcrypt hash with a cost of {ACCEPTED_COSTS[0]} to {ACCEPTED_COSTS[-1]}"
        raise HypercellError(Code.INVALID_ARGUMENT, cause)


def _hash(password: bytes) -> str:
    import bcrypt  # most processes never need it

    return bcrypt.hashpw(password, bcrypt.gensalt(COST, b"2a")).decode()  # Cassandra reads only this variant


def _matches(password: bytes, password_hash: str) -> bool:
    import bcrypt

    if len(password) > MAX_PASSWORD_BYTES or b"\0" in password:
        return False
    return bcrypt.checkpw(password, (password_hash or _NO_HASH).encode()) and bool(password_hash)


class _Hasher:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "passwords")
        self._queued = 0

    def submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        if self._queued >= MAX_QUEUED_HASHES:
            raise Unavailable(Code.BUSY, "too many passwords are waiting to be checked")
        self._queued += 1
        result = asyncio.get_running_loop().run_in_executor(self._thread, work)
        result.add_done_callback(self._finished)
        return result

    def _finished(self, result: object) -> None:
        self._queued -= 1


_HASHERS: WeakKeyDictionary[asyncio.AbstractEventLoop, _Hasher] = WeakKeyDictionary()


def _hasher() -> _Hasher:
    if (loop := asyncio.get_running_loop()) not in _HASHERS:
        _HASHERS[loop] = _Hasher()
    return _HASHERS[loop]
