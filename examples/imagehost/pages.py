"""The routes. Everything in a URL has been matched against a pattern before it becomes a row key or a namespace."""

from __future__ import annotations

import hashlib
import re

from flask import (
    Blueprint,
    Response,
    abort,
    current_app,
    g,
    make_response,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.typing import ResponseReturnValue as Reply

from examples.imagehost.account import DEFAULTS, THEMES, Account, Settings
from examples.imagehost.images import Image
from examples.imagehost.refusal import Refusal
from examples.imagehost.site import Site
from examples.imagehost.uploads import MAX_UPLOAD_BYTES, examine

IMAGE_ID = re.compile("[0-9a-f]{31}")
TIMESTAMP = re.compile("0|[1-8][0-9]{18}")
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")  # with line breaks and changes of direction
MAX_TITLE_LETTERS = 80
PAGE_IMAGES = 24
PAGE_EVENTS = 100
SHOWN_COOKIE, SHOWN_SECONDS = "shown", 60  # from an image's page to the request for its picture

blueprint = Blueprint("pages", __name__)


@blueprint.get("/")
def home() -> Reply:
    if name := session.get("name"):
        return redirect(url_for(".gallery", name=name))
    return render_template("home.html")


@blueprint.post("/")
def enter() -> Reply:
    name, password = request.form.get("name", ""), request.form.get("password", "")
    id = session["token"]  # the same for both requests of a double click, so they open one session
    try:
        if "new" in request.form:
            _site().sign_up(name, password, id, current_app.config["LIFETIME"])
        else:
            _site().sign_in(name, password, id)
    except Refusal as refusal:
        return render_template("home.html", problem=refusal), 400
    _end_session()
    session.update(name=name, id=id)
    return redirect(url_for(".gallery", name=name), 303)


@blueprint.post("/leave")
def leave() -> Reply:
    _end_session()
    return redirect(url_for(".home"), 303)


@blueprint.get("/u/<name:name>")
def gallery(name: str) -> Reply:
    account = _site().account(name) or abort(404)
    settings = account.settings()
    if not settings.public and session.get("name") != name:
        abort(403, "This gallery is private.")
    found = account.images.newest(PAGE_IMAGES + 1, _argument("before", IMAGE_ID))
    images = found[:PAGE_IMAGES]
    older = images[-1].id if len(found) > PAGE_IMAGES else None
    return render_template("gallery.html", account=account, settings=settings, images=images, older=older)


@blueprint.post("/upload")
def upload() -> Reply:
    account, file = _own_account(), request.files.get("image")
    if not file:
        raise Refusal("Choose an image to upload.")
    data = file.read()
    if len(data) > MAX_UPLOAD_BYTES:
        abort(413)
    title = _title(request.form.get("title", "")) or _title(file.filename or "") or "Untitled"
    upload, form = examine(data), _form_digest(data)
    _site().remember(form, account.images.new_id())
    id = _site().recall(form)
    if account.images.add(id, upload, title, temporary="temporary" in request.form):
        account.log(f"Uploaded “{title}”")
    return _back_to_image(account, id)


@blueprint.get("/u/<name:name>/<image:id>")
def image(name: str, id: str) -> Reply:
    account, image = _find(name, id)
    if session.pop("redirected_to", None) != id:
        _visit(account, image)
    links = _site().links.lifetimes(f"{name}/{id}") if session.get("name") == name else {}
    if image.temporary:
        links = {code: min(lifetime, account.images.lifetime) for code, lifetime in links.items()}
    settings, series = account.settings(), account.counters.series(id)
    page = render_template("image.html", account=account, settings=settings, image=image, series=series, links=links)
    response = make_response(page)
    if request.method == "GET":
        path = url_for(".picture", name=name, id=id, part="original")
        response.set_cookie(SHOWN_COOKIE, "1", max_age=SHOWN_SECONDS, path=path, httponly=True, samesite="Strict")
    return response


@blueprint.get("/u/<name:name>/<image:id>/<any(file, original, thumbnail):part>")
def picture(name: str, id: str, part: str) -> Reply:
    """The "file" is the direct link. The "original" is the same, but no second visit when the image's page shows it."""
    account, image = _find(name, id)
    was_shown = SHOWN_COOKIE in request.cookies  # a browser may withhold either this or the Referer
    in_own_page = was_shown or url_for(".image", name=name, id=id) in (request.referrer or "")
    if part == "file" or (part == "original" and not in_own_page):
        _visit(account, image)
    response = _picture(account, image, "thumbnail" if part == "thumbnail" else "original")
    if was_shown:
        response.delete_cookie(SHOWN_COOKIE, path=request.script_root + request.path)
    return response


@blueprint.post("/shorten/<image:id>")
def shorten(id: str) -> Reply:
    account = _own_account()
    image = account.images.find(id) or abort(404)
    account.images.renew(image)  # or it could expire sooner than the page says of the new link
    if code := _site().links.add(f"{account.name}/{id}", current_app.config["LINK_LIFETIME"], _form_digest()):
        account.log(f"Made the short link {code}")
    return _back_to_image(account, id)


@blueprint.get("/s/<code:code>")
def follow(code: str) -> Reply:
    target = _site().links.follow(code, renew=request.method == "GET") or abort(404)
    name, id = target.split("/")
    return redirect(url_for(".image", name=name, id=id))


@blueprint.post("/delete/<image:id>")
def delete(id: str) -> Reply:
    account, form = _own_account(), _form_digest()
    if image := account.images.find(id):
        is_first = _site().remember(form, id)
        account.images.delete(image)
        account.counters.forget(id)
        if is_first:
            account.log(f"Deleted “{image.title}”")
    elif not _site().recall(form):
        abort(404)
    return redirect(url_for(".gallery", name=account.name), 303)


@blueprint.get("/settings")
def settings() -> Reply:
    history = [*_own_account().settings_history(), (DEFAULTS, Settings())]
    return render_template("settings.html", settings=history[0][1], history=history, themes=THEMES)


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
    found = account.events(PAGE_EVENTS + 1, int(before) if before else None)
    events = found[:PAGE_EVENTS]
    older = events[-1][0] if len(found) > PAGE_EVENTS else None
    return render_template("events.html", settings=account.settings(), events=events, older=older)


def _site() -> Site:
    site: Site = g.site
    return site


def _own_account() -> Account:
    return _site().account(session.get("name", "")) or abort(403, "Sign in first.")


def _end_session() -> None:
    if "name" in session:
        _site().sign_out(session["name"], session["id"])
    session.clear()


def _form_digest(file: bytes = b"") -> str:
    """The same for both requests of a double click. Its token makes it differ once the page is loaded again."""
    return hashlib.sha256(repr((request.path, sorted(request.form.items()))).encode() + file).hexdigest()


def _find(name: str, id: str) -> tuple[Account, Image]:
    account = _site().account(name) or abort(404)
    return account, account.images.find(id) or abort(404)


def _visit(account: Account, image: Image) -> None:
    if request.method == "GET":  # not HEAD
        account.images.renew(image)
        account.counters.count(image.id)


def _back_to_image(account: Account, id: str) -> Reply:
    """Show the owner what a form did, which is not a visit."""
    session["redirected_to"] = id
    return redirect(url_for(".image", name=account.name, id=id), 303)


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
    title = CONTROLS.sub("", text[:MAX_TITLE_LETTERS]).strip(" ")
    return "" if title.isspace() else title
