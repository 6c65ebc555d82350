"""Who may see what. A viewer shows a certificate, or a password by HTTP's Basic scheme. Without TLS, all see all."""

from __future__ import annotations

import base64
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from hypercell.access.guesses import TooManyGuesses
from hypercell.access.logins import Logins
from hypercell.access.rights import Denied
from hypercell.model.errors import Code, Unavailable
from hypercell.rpc.credentials import ANONYMOUS, peer_of
from hypercell_idl.access import Right
from hypercell_monitor.observer import Observer

CHALLENGE = {hdrs.WWW_AUTHENTICATE: 'Basic realm="Hypercell", charset="UTF-8"'}
_USER: ContextVar[str | None] = ContextVar("user")  # of the request that is being served


def authenticating(observer: Observer) -> Middleware:
    """It stands before every route. A password is checked for each request, so a new one holds at once."""

    @web.middleware
    async def authenticate(request: web.Request, handler: Handler) -> web.StreamResponse:
        if (transport := request.transport) is None:
            raise web.HTTPServiceUnavailable
        user = peer_of(transport.get_extra_info("ssl_object")).user
        if user == ANONYMOUS:
            if not (observer.logins and await observer.logins.are_possible_now()):
                transport.abort()
                raise web.HTTPForbidden
            user = await _log_in(observer.logins, request)
        _USER.set(user)
        return await handler(request)

    return authenticate


async def admit(observer: Observer, request: web.Request) -> Callable[[str], bool]:
    """Return a test of which tables the user may read. If the catalog is unreachable, the cached rights apply."""
    if (user := _USER.get()) is None:
        return lambda path: True
    if (grants := observer.grants) is None:
        raise Unavailable(Code.CONNECT_ERROR_HYPERSPACE, "the catalog, which has the rights, does not answer")
    await grants.reload_if_possible()
    rights = grants.of(user)
    rights.require_any()
    return partial(rights.allows_table, Right.READ)


async def _log_in(logins: Logins, request: web.Request) -> str:
    scheme, _, encoded = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    try:
        name, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
    except ValueError:
        colon = b""
    if scheme.lower() != "basic" or not colon or not request.remote:
        raise web.HTTPUnauthorized(headers=CHALLENGE, text="give a name and a password, or show a certificate\n")
    try:
        return await logins.log_in(name, password, request.remote)
    except TooManyGuesses as error:
        raise web.HTTPTooManyRequests(headers={hdrs.RETRY_AFTER: str(error.seconds)}, text=f"{error.cause}\n") from None
    except Denied as error:
        raise web.HTTPUnauthorized(headers=CHALLENGE, text=f"{error.cause}\n") from None
    except Unavailable as error:
        raise web.HTTPServiceUnavailable(text=f"{error.cause}\n") from None
