"""What all accounts share: their names, passwords and sessions, the short links, recent forms, and the cookies' key."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable

from werkzeug.security import check_password_hash, generate_password_hash

from examples.imagehost.account import Account
from examples.imagehost.database import Database, Namespace
from examples.imagehost.links import Links
from examples.imagehost.refusal import Refusal

ROOT = "imagehost"
NAME = re.compile(r"[a-z][a-z0-9]{1,23}")  # it becomes a namespace's name, and is never quoted or escaped
NAME_RULE = "A name is 2 to 24 lower-case letters (a to z) or digits, and starts with a letter."
PASSWORD_LENGTHS = range(8, 201)
PASSWORD_RULE = "A password has 8 to 200 characters."


class Site:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock

    @property
    def links(self) -> Links:
        return Links(self._root)

    def install(self, link_seconds: int) -> bytes:
        """Make whatever is missing, and return the key for cookies. Any number of web servers may do so at once."""
        for path in (ROOT, f"{ROOT}/users"):
            self._database.namespace("/").execute(f"CREATE NAMESPACE '{path}' IF NOT EXISTS")
        self._root.execute("CREATE TABLE IF NOT EXISTS accounts (record MAX_VERSIONS 1) IN_MEMORY")
        self._root.execute("CREATE TABLE IF NOT EXISTS sessions (open MAX_VERSIONS 1 TTL 365 DAYS)")
        self._root.execute("CREATE TABLE IF NOT EXISTS forms (image MAX_VERSIONS 1 TTL 1 HOURS)")
        self._root.execute("CREATE TABLE IF NOT EXISTS secrets (secret MAX_VERSIONS 1)")
        self.links.install(link_seconds)
        self._root.put_if("secrets", "cookies", "secret", None, {"secret": secrets.token_bytes(32)})
        return self._root.get("secrets", "cookies", "secret")

    def account(self, name: str) -> Account | None:
        record = self._record(name)
        return self._account(name, int(record["lifetime"])) if record else None

    def sign_up(self, name: str, password: str, session: str, lifetime: int) -> None:
        """The account's temporary images will live for `lifetime` seconds after each visit."""
        if not NAME.fullmatch(name):
            raise Refusal(NAME_RULE)
        if len(password) not in PASSWORD_LENGTHS:
            raise Refusal(PASSWORD_RULE)
        record = json.dumps({"password": generate_password_hash(password), "lifetime": lifetime, "session": session})
        if not self._root.put_if("accounts", name, "record", None, {"record": record.encode()}):
            first = self._record(name)  # after a double click, it is this visitor's own
            if not (first.get("session") == session and check_password_hash(first["password"], password)):
                raise Refusal("That name is taken.")
        self._enter(name, session, lifetime, "Signed up")

    def sign_in(self, name: str, password: str, session: str) -> None:
        record = self._record(name)
        if not (record and check_password_hash(record["password"], password)):
            raise Refusal("The name or the password is wrong.")
        self._enter(name, session, int(record["lifetime"]), "Signed in")

    def is_signed_in(self, name: str, session: str) -> bool:
        return bool(self._root.get("sessions", f"{name}/{session}", "open"))

    def sign_out(self, name: str, session: str) -> None:
        self._root.delete("sessions", f"{name}/{session}")

    def remember(self, form: str, image: str) -> bool:
        """Note which image a form acts on, and return True, unless the same form has come before."""
        return self._root.put_if("forms", form, "image", None, {"image": image.encode()})

    def recall(self, form: str) -> str:
        return self._root.get("forms", form, "image").decode()

    @property
    def _root(self) -> Namespace:
        return self._database.namespace(ROOT)

    def _record(self, name: str) -> dict[str, str]:
        record = NAME.fullmatch(name) and self._root.get("accounts", name, "record")
        return json.loads(record) if record else {}

    def _account(self, name: str, lifetime: int) -> Account:
        return Account(name, self._database.namespace(f"{ROOT}/users/{name}"), lifetime, self._clock)

    def _enter(self, name: str, session: str, lifetime: int, event: str) -> None:
        """Signing in finishes a sign-up that was cut short."""
        self._root.execute(f"CREATE NAMESPACE 'users/{name}' IF NOT EXISTS")
        account = self._account(name, lifetime)
        account.install()
        if self._root.put_if("sessions", f"{name}/{session}", "open", None, {"open": b"yes"}):
            account.log(event)
