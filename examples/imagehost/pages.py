"""The routes. Everything in a URL has been matched against a pattern before it becomes a row key or a namespace."""

from __future__ import annotations

import re

from flask import (
    Blueprint,
    Response,
    abort,
    current_app,
    flash,
    g,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.typing import ResponseReturnValue as Reply

from examples.imagehost.account import SHOWN_EVENTS, THEMES, Account, Settings
from examples.imagehost.images import PAGE_IMAGES, Image
from examples.imagehost.refusal import Refusal
from examples.imagehost.site import Site
from examples.imagehost.uploads import examine

IMAGE_ID = re.compile("[0-9a-f]{31}")
TIMESTAMP = re.compile("[1-8][0-9]{18}")
MAX_TITLE_LETTERS = 80

blueprint = Blueprint("pages", __name__)


@blueprint.get("/")
def home() -> Reply:
    if name := session.get("name"):
        return redirect(url_for(".gallery", name=name))
    return render_template("home.html")


@blueprint.post("/")
def enter() -> Reply:
    name, password = request.form.get("name", ""), request.form.get("password", "")
    try:
        if "new" in request.form:
            _site().sign_up(name, password, current_app.config["LIFETIME"])
        else:
            _site().sign_in(name, password)
    except Refusal as refusal:
        return render_template("home.html", problem=refusal), 400
    session.clear()
    session["name"] = name
    return redirect(url_for(".gallery", name=name), 303)


@blueprint.post("/leave")
def leave() -> Reply:
    session.clear()
    return redirect(url_for(".home"), 303)


@blueprint.get("/u/<name:name>")
def gallery(name: str) -> Reply:
    account = _site().account(name) or abort(404)
    settings = account.settings()
    if not settings.public and session.get("name") != name:
        abort(403, "This gallery is private.")
    images = account.images.newest(_argument("before", IMAGE_ID))
    older = images[-1].id if len(images) == PAGE_IMAGES else None
    return render_template("gallery.html", account=account, settings=settings, images=images, older=older)


@blueprint.post("/upload")
def upload() -> Reply:
    account, file = _own_account(), request.files.get("image")
    if not file:
        raise Refusal("Choose an image to upload.")
    title = _title(request.form.get("title") or file.filename or "") or "Untitled"
    image = account.images.add(examine(file.read()), title, temporary="temporary" in request.form)
    account.log(f"Uploaded “{title}”")
    return redirect(url_for(".image", name=account.name, id=image.id), 303)


@blueprint.get("/u/<name:name>/<image:id>")
def image(name: str, id: str) -> Reply:
    account, image = _visit(name, id)
    series = account.counters.series(id)
    return render_template("image.html", account=account, settings=account.settings(), image=image, series=series)


@blueprint.get("/u/<name:name>/<image:id>/file")
def file(name: str, id: str) -> Reply:
    """For links from elsewhere. Unlike a picture within one of our own pages, it counts as a visit."""
    return _picture(*_visit(name, id), "original")


@blueprint.get("/u/<name:name>/<image:id>/<any(original, thumbnail):part>")
def picture(name: str, id: str, part: str) -> Reply:
    return _picture(*_find(name, id), part)


@blueprint.post("/shorten/<image:id>")
def shorten(id: str) -> Reply:
    account = _own_account()
    image = account.images.find(id) or abort(404)
    flash(url_for(".follow", code=_site().shorten(account, image.id), _external=True), "link")
    return redirect(url_for(".image", name=account.name, id=id), 303)


@blueprint.get("/s/<code:code>")
def follow(code: str) -> Reply:
    name, id = _site().follow(code) or abort(404)
    return redirect(url_for(".image", name=name, id=id))


@blueprint.post("/delete/<image:id>")
def delete(id: str) -> Reply:
    account = _own_account()
    image = account.images.find(id) or abort(404)
    account.images.delete(image)
    account.counters.forget(id)
    account.log(f"Deleted “{image.title}”")
    return redirect(url_for(".gallery", name=account.name), 303)


@blueprint.get("/settings")
def settings() -> Reply:
    history = _own_account().settings_history()
    current = history[0][1] if history else Settings()
    return render_template("settings.html", settings=current, history=history, themes=THEMES)


@blueprint.post("/settings")
def save_settings() -> Reply:
    form = request.form
    _own_account().save(Settings(_title(form.get("title", "")), form.get("theme", ""), "public" in form))
    return redirect(url_for(".settings"), 303)


@blueprint.post("/settings/roll-back")
def roll_back() -> Reply:
    _own_account().roll_back(int(_argument("to", TIMESTAMP) or abort(400)))
    return redirect(url_for(".settings"), 303)


@blueprint.get("/events")
def events() -> Reply:
    account, before = _own_account(), _argument("before", TIMESTAMP)
    events = account.events(int(before) if before else None)
    older = events[-1][0] if len(events) == SHOWN_EVENTS else None
    return render_template("events.html", settings=account.settings(), events=events, older=older)


def _site() -> Site:
    site: Site = g.site
    return site


def _own_account() -> Account:
    return _site().account(session.get("name", "")) or abort(403, "Sign in first.")


def _find(name: str, id: str) -> tuple[Account, Image]:
    account = _site().account(name) or abort(404)
    return account, account.images.find(id) or abort(404)


def _visit(name: str, id: str) -> tuple[Account, Image]:
    account, image = _find(name, id)
    account.images.renew(image)
    account.counters.count(id)
    return account, image


def _picture(account: Account, image: Image, part: str) -> Response:
    """An image never changes, but it can go. So a browser may keep it, and must ask each time."""
    headers = {"Cache-Control": "no-cache", "ETag": f'"{image.id}"'}
    if image.id in request.if_none_match:
        return Response(status=304, headers=headers)
    data = account.images.read(image, part) or abort(404)
    return Response(data, headers=headers, mimetype=image.media_type if part == "original" else "image/jpeg")


def _argument(name: str, pattern: re.Pattern[str]) -> str | None:
    text = request.values.get(name)
    return text if text is None or pattern.fullmatch(text) else abort(400)


def _title(text: str) -> str:
    return "".join(filter(str.isprintable, text[:MAX_TITLE_LETTERS])).strip()
