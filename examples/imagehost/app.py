"""The web application: a connection for each request, and the defences that every page shares."""

from __future__ import annotations

import contextlib
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime

from flask import Flask, Response, abort, g, redirect, render_template, request, session, url_for
from thriftpy2.transport import TTransportException
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, ServiceUnavailable
from werkzeug.routing import BaseConverter

from examples.imagehost import database, pages
from examples.imagehost.links import CODE_LENGTH, CODE_LETTERS
from examples.imagehost.refusal import Refusal
from examples.imagehost.site import NAME, NAME_RULE, PASSWORD_RULE, Site
from examples.imagehost.uploads import MAX_UPLOAD_BYTES

DAY = 86400
MAX_REQUEST_BYTES = MAX_UPLOAD_BYTES + 2**16  # with the rest of the form
POLICY = "default-src 'none'; img-src 'self'; style-src 'self'; form-action 'self'; frame-ancestors 'none'"
URL_PARTS = {"name": NAME.pattern, "image": pages.IMAGE_ID.pattern, "code": f"[{CODE_LETTERS}]{{{CODE_LENGTH}}}"}


def create_app(
    host: str, port: int, *, lifetime: int = DAY, link_lifetime: int = 7 * DAY, clock: Callable[[], float] = time.time
) -> Flask:
    """Return the site that keeps its data behind this Thrift broker. Lifetimes are in seconds since the last visit."""
    app = Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, SESSION_COOKIE_SAMESITE="Lax")
    app.config.update(LIFETIME=lifetime, LINK_LIFETIME=link_lifetime)
    with database.connect(host, port) as connection:
        app.secret_key = Site(connection, clock).install(link_lifetime)

    @app.before_request
    def open_site() -> None:
        g.held = contextlib.ExitStack()
        if request.endpoint not in (None, "static"):
            _require_own_form()
            g.site = Site(g.held.enter_context(database.connect(host, port)), clock)
            if "name" in session and not g.site.is_signed_in(session["name"], session.get("id", "")):
                del session["name"]

    for kind, pattern in URL_PARTS.items():
        app.url_map.converters[kind] = type(kind, (BaseConverter,), {"regex": pattern})
    app.register_blueprint(pages.blueprint)
    app.after_request(_add_defences)
    app.teardown_request(_close_site)
    app.register_error_handler(HTTPException, _explain)
    app.register_error_handler(Refusal, lambda refusal: (render_template("error.html", message=refusal), 400))
    for failure in (database.DatabaseError, TTransportException, TimeoutError, ConnectionError):
        app.register_error_handler(failure, lambda error: _apologise(app, error))
    app.jinja_env.globals.update(form_token=_form_token, NAME_RULE=NAME_RULE, PASSWORD_RULE=PASSWORD_RULE)
    app.jinja_env.filters.update(moment=_moment, duration=_duration)
    return app


def _form_token() -> str:
    """The session's secret, and then digits that tell this copy of a form from every other."""
    return f"{session.setdefault('token', secrets.token_hex(16))}_{secrets.token_hex(8)}"


def _require_own_form() -> None:
    if request.method != "POST":
        return
    sent, expected = request.form.get("token", "").partition("_")[0], session.get("token", "")
    if expected and secrets.compare_digest(sent.encode(), expected.encode()):
        return
    if request.endpoint in ("pages.enter", "pages.leave") and session.get("name") == request.form.get("name"):
        abort(redirect(url_for("pages.home"), 303))  # a double click: the first has signed in or out already
    abort(403, "That form has expired. Load it again.")


def _add_defences(response: Response) -> Response:
    response.headers.update({"Content-Security-Policy": POLICY, "X-Content-Type-Options": "nosniff"})
    return response


def _close_site(_: BaseException | None) -> None:
    with contextlib.suppress(database.DatabaseError, TTransportException, OSError):  # the answer is already made
        g.pop("held", contextlib.ExitStack()).close()


def _explain(error: HTTPException) -> tuple[str, int]:
    message = error.description
    if isinstance(error, RequestEntityTooLarge):
        message = f"An upload may have at most {MAX_UPLOAD_BYTES // 2**20} MiB."
    elif error.code == 404:
        message = "There is nothing here. It may have expired."
    return render_template("error.html", message=message), error.code or 500


def _apologise(app: Flask, error: Exception) -> tuple[str, int]:
    app.logger.error("the database failed: %s", error)
    return _explain(ServiceUnavailable("The database is not answering. Try again shortly."))


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _duration(seconds: int) -> str:
    units = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}
    count, unit = next((seconds // size, unit) for unit, size in units.items() if seconds % size == 0)
    return f"{count} {unit}{'s' * (count != 1)}"
