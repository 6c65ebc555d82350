"""What all accounts share: their names and passwords, the short links, and the key that signs cookies."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable

from werkzeug.security import check_password_hash, generate_password_hash

from examples.imagehost.account import Account
from examples.imagehost.database import Database
from examples.imagehost.refusal import Refusal

ROOT = "imagehost"
NAME = re.compile(r"[a-z][a-z0-9]{1,23}")  # it becomes a namespace's name, and is never quoted or escaped
PASSWORD_LENGTHS = range(8, 201)
CODE_LETTERS = "23456789abcdefghijkmnpqrstuvwxyz"
CODE_LENGTH = 8


class Site:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock

    def install(self, link_seconds: int) -> bytes:
        """Make whatever is missing, and return the key for cookies. Any number of web servers may do so at once."""
        for path in (ROOT, f"{ROOT}/users"):
            self._database.namespace("/").execute(f"CREATE NAMESPACE '{path}' IF NOT EXISTS")
        root = self._database.namespace(ROOT)
        root.execute("CREATE TABLE IF NOT EXISTS accounts (record MAX_VERSIONS 1) IN_MEMORY")
        root.execute("CREATE TABLE IF NOT EXISTS secrets (secret MAX_VERSIONS 1)")
        target = f"target MAX_VERSIONS 1 TTL {link_seconds}"
        root.execute(f"CREATE TABLE IF NOT EXISTS links ({target})")
        root.execute(f"ALTER TABLE links MODIFY ({target})")
        root.put_if("secrets", "cookies", "secret", None, {"secret": secrets.token_bytes(32)})
        return root.get("secrets", "cookies", "secret")

    def account(self, name: str) -> Account | None:
        record = self._record(name)
        return self._account(name, int(record["lifetime"])) if record else None

    def sign_up(self, name: str, password: str, lifetime: int) -> Account:
        """The account's temporary images will live for `lifetime` seconds after each visit."""
        if not NAME.fullmatch(name):
            raise Refusal("A name is a lower-case letter, and then 1 to 23 such letters or digits.")
        if len(password) not in PASSWORD_LENGTHS:
            raise Refusal("A password has 8 to 200 characters.")
        record = json.dumps({"password": generate_password_hash(password), "lifetime": lifetime}).encode()
        if not self._database.namespace(ROOT).put_if("accounts", name, "record", None, {"record": record}):
            raise Refusal("That name is taken.")
        return self._enter(name, lifetime, "Signed up")

    def sign_in(self, name: str, password: str) -> Account:
        record = self._record(name)
        if not (record and check_password_hash(record["password"], password)):
            raise Refusal("The name or the password is wrong.")
        return self._enter(name, int(record["lifetime"]), "Signed in")

    def shorten(self, account: Account, image: str) -> str:
        root, target = self._database.namespace(ROOT), f"{account.name}/{image}".encode()
        while True:
            code = "".join(secrets.choice(CODE_LETTERS) for _ in range(CODE_LENGTH))
            if root.put_if("links", code, "target", None, {"target": target}):
                account.log(f"Made the short link {code}")
                return code

    def follow(self, code: str) -> tuple[str, str] | None:
        """Return a link's account and image. Writing the cell again starts its TTL again."""
        root = self._database.namespace(ROOT)
        target = root.get("links", code, "target")
        if not (target and root.put_if("links", code, "target", target, {"target": target})):
            return None
        name, _, image = target.decode().partition("/")
        return name, image

    def _record(self, name: str) -> dict[str, str] | None:
        record = NAME.fullmatch(name) and self._database.namespace(ROOT).get("accounts", name, "record")
        return json.loads(record) if record else None

    def _account(self, name: str, lifetime: int) -> Account:
        return Account(name, self._database.namespace(f"{ROOT}/users/{name}"), lifetime, self._clock)

    def _enter(self, name: str, lifetime: int, event: str) -> Account:
        """Signing in finishes a sign-up that was cut short."""
        self._database.namespace(ROOT).execute(f"CREATE NAMESPACE 'users/{name}' IF NOT EXISTS")
        account = self._account(name, lifetime)
        account.install()
        account.log(event)
        return account
