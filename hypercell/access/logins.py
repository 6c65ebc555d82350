"""Checks a name and a password. Every port that takes one uses this."""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import logging
import secrets
from collections import OrderedDict

from msgspec import msgpack

from hypercell.access.grants import Grants
from hypercell.access.guesses import Guesser, Guesses, remember
from hypercell.access.passwords import check_password
from hypercell.access.rights import Denied
from hypercell.model.errors import Unavailable
from hypercell.runtime.clock import Clock

logger = logging.getLogger(__name__)


class Logins:
    """Verdicts are cached under a keyed digest, as a driver opens many connections and a browser logs in for each page.

    So a program that repeats an old password makes one guess, and does not shut out its neighbours.
    """

    def __init__(self, grants: Grants, clock: Clock) -> None:
        self._grants = grants
        self._guesses = Guesses(clock)
        self._key = secrets.token_bytes(32)
        self._verdicts: OrderedDict[bytes, asyncio.Future[bool]] = OrderedDict()

    @property
    def are_possible(self) -> bool:
        """A cluster without roles admits only certificates."""
        return bool(self._grants.policy.roles)

    async def are_possible_now(self) -> bool:
        if not self.are_possible:
            with contextlib.suppress(Unavailable):
                await self._grants.reload_if_possible()
        return self.are_possible

    async def log_in(self, name: bytes, password: bytes, host: str) -> str:
        """Return the user that the connection from `host` is from now on."""
        text = name.decode(errors="replace")
        guesser = Guesser.of(text, host)
        self._guesses.require_turn(guesser)
        await self._grants.reload_if_possible()
        self._guesses.require_turn(guesser)  # others have guessed meanwhile; and the cache must not answer for free
        policy = self._grants.policy
        if not (self.are_possible and await self._verdict(guesser, password, policy.role(text).password_hash)):
            raise Denied("the name or the password is wrong")
        self._guesses.note_login(guesser)
        self._grants.of(user := policy.user_with_password(text)).require_login()
        return user

    async def _verdict(self, guesser: Guesser, password: bytes, password_hash: str) -> bool:
        def settle(verdict: asyncio.Future[bool]) -> None:
            if verdict.result():
                self._guesses.count(guesser, -1)
            else:  # a name that no one has may be a password, typed in the wrong place
                name = guesser.name if password_hash else "a name that has none"
                logger.warning("a wrong password for %s came from %s", name, guesser.network)

        key = hmac.digest(self._key, msgpack.encode((guesser.name, password, password_hash)), "sha256")
        if (verdict := self._verdicts.get(key)) is None:
            verdict = check_password(password, password_hash)  # if it is too busy to check, that is no guess
            self._guesses.count(guesser, 1)
            verdict.add_done_callback(settle)
        remember(self._verdicts, key, verdict)
        return await asyncio.shield(verdict)
