"""Where a native client gets its name and password. No option takes a password, since `ps` would show it."""

from __future__ import annotations

import argparse
import getpass
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from hypercell.model.errors import Code, HypercellError

USER_VARIABLE = "HYPERCELL_USER"
PASSWORD_VARIABLE = "HYPERCELL_PASSWORD"
CA_VARIABLE = "HYPERCELL_CA"
MAX_LINE_BYTES = 1024  # far more than a password may have


@dataclass(frozen=True)
class Login:
    """What the caller gave. The environment supplies the rest."""

    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca: str | os.PathLike[str] | None = None


class LoginOptions(Protocol):
    @property
    def login(self) -> str | None: ...
    @property
    def password_file(self) -> Path | None: ...
    @property
    def ca(self) -> Path | None: ...
    @property
    def cert(self) -> str | Path | None: ...


def add_login_options(parser: argparse.ArgumentParser) -> None:
    meaning = f"log in with this name and a password, in place of a certificate (default: ${USER_VARIABLE})"
    parser.add_argument("--user", dest="login", metavar="NAME", help=meaning)
    meaning = f"has the password on its first line (default: ${PASSWORD_VARIABLE}, or else ask)"
    parser.add_argument("--password-file", type=Path, metavar="FILE", help=meaning)
    meaning = f"the cluster's ca.pem, to log in without --dir (default: ${CA_VARIABLE})"
    parser.add_argument("--ca", type=Path, metavar="FILE", help=meaning)
    # Otherwise this would abbreviate --password-file, and the password would be shown as a missing file.
    parser.add_argument("--password", type=_refuse, default=argparse.SUPPRESS, help=argparse.SUPPRESS)


def login_from(options: LoginOptions) -> Login:
    """Ask for the password if there is a terminal, and no other source."""
    password = None
    user = options.login or (None if options.cert else os.environ.get(USER_VARIABLE))
    if options.password_file:
        try:
            with options.password_file.open("rb") as file:
                password = first_line(file.readline(MAX_LINE_BYTES))
        except OSError as error:
            cause = f"cannot read the password file {options.password_file}: {error.strerror}"
            raise HypercellError(Code.BAD_CONFIGURATION, cause) from None
    elif user and not os.environ.get(PASSWORD_VARIABLE) and (sys.stdin.isatty() or sys.stderr.isatty()):
        password = ask(f"Password for {user}: ")
    return Login(options.login, password, options.ca)


def ask(prompt: str) -> str:
    try:
        return getpass.getpass(prompt)
    except EOFError:
        raise HypercellError(Code.CANCELLED, "no password was typed") from None


def first_line(line: bytes) -> str:
    try:
        return line.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise HypercellError(Code.BAD_CONFIGURATION, "the password is not in UTF-8") from None


def _refuse(password: str) -> str:
    raise argparse.ArgumentTypeError(f"others could see it; use the prompt, ${PASSWORD_VARIABLE} or --password-file")
