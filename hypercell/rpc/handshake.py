"""The first exchange of every internal connection, in which both ends name their release. It must never change.

    greeting   [0, [call name, the caller's release]]
    reply      [0, 0, the server's release]

The caller sends nothing else until it has the reply. A server refuses every call of a caller that it cannot work with.

Release 0.1.0 has no greeting, and hangs up on a call that it does not know, which looks like a crash. So the greeting
takes the name of a harmless call that it does answer, and any other reply than the one above identifies that release.
"""

from __future__ import annotations

import logging
from typing import Annotated, Literal

from msgspec import Meta, Raw, ValidationError, msgpack

from hypercell.model.errors import Code, HypercellError
from hypercell.model.release import FIRST_RELEASE, RELEASE, series_of, work_together
from hypercell.rpc.codec import error_frame
from hypercell.rpc.kernels.message import frame

_Release = Annotated[str, Meta(pattern=r"^[0-9]+\.[0-9]+\.[0-9a-z.+]+\Z", max_length=64)]
_decode_greeting = msgpack.Decoder(tuple[Literal[0], tuple[Literal["ReloadRights", "Describe"], _Release]]).decode
_decode_reply = msgpack.Decoder(tuple[Literal[0], Literal[0], _Release]).decode
_decode_any_call = msgpack.Decoder(tuple[int, Raw]).decode

logger = logging.getLogger(__name__)


class ReleaseMismatch(HypercellError):
    """It is worded for the caller's user."""

    def __init__(self, caller_release: str, server: str, server_release: str) -> None:
        advice = f"upgrade this program to {server_release}"
        if series_of(server_release) < series_of(caller_release):
            advice = f"use {server_release} here, or stop the whole cluster and upgrade it to {caller_release}"
        releases = f"this program is Hypercell {caller_release}, and {server} runs {server_release}"
        super().__init__(Code.BAD_CONFIGURATION, f"{releases}, which cannot work with it; {advice}")


def greeting(*, to_storage: bool = False) -> bytearray:
    return frame((0, ("Describe" if to_storage else "ReloadRights", RELEASE)))


def check_reply(body: memoryview, address: str) -> None:
    """Raise ReleaseMismatch if the server that sent this reply to a greeting cannot work with this release."""
    try:
        _, _, release = _decode_reply(body)
    except ValidationError:
        msgpack.decode(body, type=tuple[Literal[0], int, Raw])  # or it is no server of any release
        release = FIRST_RELEASE
    if not work_together(release, RELEASE):
        raise ReleaseMismatch(RELEASE, f"the server at {address}", release)


class Reception:
    """The server's side. Give it each frame of a connection until `is_accepted`."""

    def __init__(self, caller: str) -> None:
        self.is_accepted = False
        self.was_greeted = False
        self._caller = caller
        self._release = FIRST_RELEASE
        self._has_warned = False

    def answer(self, body: memoryview) -> bytearray:
        """Return the reply. A frame that is no call raises as decoding does."""
        try:
            _, (_, self._release) = _decode_greeting(body)
        except ValidationError:
            call_id, _ = _decode_any_call(body)
            reply = error_frame(call_id, ReleaseMismatch(self._release, "the server that it called", RELEASE))
        else:
            self.was_greeted, self.is_accepted = True, work_together(self._release, RELEASE)
            reply = frame((0, 0, RELEASE))
        if not (self.is_accepted or self._has_warned):
            self._has_warned = True
            logger.warning("refused %s: its release, %s, cannot work with %s", self._caller, self._release, RELEASE)
        return reply
