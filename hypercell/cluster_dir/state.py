"""DIR/run/cluster.json: what the last `hypercell up` started, and where it listens.

    {"version": 1, "hyperspace": HOSTS, "processes": [{"role": ..., "name": ..., "address": ...}, ...],
     "cert": the file with the services' certificate, or "" without TLS}

It is written before any service starts, and does not change while the cluster runs.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from hypercell.cluster_dir.login import CA_VARIABLE, PASSWORD_VARIABLE, USER_VARIABLE, Login
from hypercell.cluster_dir.pidfile import held_pid_files, living
from hypercell.model.errors import Code, Corrupt, HypercellError, require_version
from hypercell.rpc.credentials import SERVICE_NAME, Credentials, PasswordCredentials, find_credentials

VERSION = 1
SUPERVISOR = "supervisor"  # both its role and its name


class Process(msgspec.Struct, frozen=True):
    role: str
    name: str
    address: str | None  # the supervisor has none


class _Versioned(msgspec.Struct, frozen=True):
    version: int


class State(_Versioned, frozen=True):
    hyperspace: str
    processes: list[Process]
    cert: str = ""

    def having(self, *roles: str) -> list[Process]:
        return [process for process in self.processes if process.role in roles]

    def credentials(self) -> Credentials | None:
        return Credentials(Path(self.cert)) if self.cert else None

    def address_of(self, role: str) -> str:
        return str(self.having(role)[0].address)


def read_state(directory: Path) -> State:
    path = _path(directory)
    try:
        content = path.read_bytes()
        require_version(str(path), msgspec.json.decode(content, type=_Versioned).version, VERSION)
        return msgspec.json.decode(content, type=State)
    except FileNotFoundError:
        cause = f"no cluster has been started in {directory}"
        if living(directory):
            advice = f"run `hypercell down --dir {directory}`, and then `hypercell up`"
            cause = f"a cluster is running in {directory}, but {path}, which has its addresses, is gone; {advice}"
        raise HypercellError(Code.FILE_NOT_FOUND, cause) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Corrupt(f"{path} is damaged: {error}") from None


def write_state(directory: Path, state: State) -> None:
    fresh = _path(directory).with_suffix(".new")
    fresh.write_bytes(msgspec.json.format(msgspec.json.encode(state)) + b"\n")
    fresh.replace(_path(directory))


def hyperspace_of(dir: Path) -> str:
    """Return the hosts at which a client finds the cluster that runs in a directory."""
    if not (held_pid_files(dir) or living(dir)):  # the first is quicker
        raise HypercellError(
            Code.CONNECT_ERROR_HYPERSPACE,
            f"no cluster is running in {dir}; start one with `hypercell up --dir {dir} --detach`",
        )
    return read_state(dir).hyperspace


def locate(
    dir: Path | None, hyperspace: str | None, cert: str | os.PathLike[str] | None, login: Login
) -> tuple[str, Credentials | None]:
    """Return a cluster's hosts and credentials. Anyone who can read its directory may use the services' certificate."""
    if dir is None:
        return str(hyperspace), _credentials(cert, login, None)
    hosts, state = hyperspace_of(dir), read_state(dir)
    if state.cert:
        return hosts, _credentials(cert, login, service_cert(dir).with_name("ca.pem")) or state.credentials()
    if cert or login.user is not None or login.password is not None:
        cause = f"the cluster in {dir} runs without TLS, and takes no {'certificate' if cert else 'password'}"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    return hosts, None


def _credentials(cert: str | os.PathLike[str] | None, login: Login, known_ca: Path | None) -> Credentials | None:
    """Arguments outrank the environment, where a name outranks a certificate. A login that lacks a part is refused."""
    user = login.user if cert or login.user is not None else os.environ.get(USER_VARIABLE) or None
    if user is None and login.password is None:
        return find_credentials(cert)
    password = os.environ.get(PASSWORD_VARIABLE) if login.password is None else login.password
    ca = login.ca or known_ca or os.environ.get(CA_VARIABLE)
    if cert:
        cause = "give either a certificate, or a name and a password"
    elif user is None:
        cause = f"a password needs a name; give one with --user or in {USER_VARIABLE}"
    elif not password:
        cause = f"there is no password for {user}; give one with --password-file or in {PASSWORD_VARIABLE}"
    elif not ca:
        cause = f"a password is sent only under TLS; give the cluster's ca.pem with --ca or in {CA_VARIABLE}"
    else:
        return PasswordCredentials(user, password, Path(ca))
    raise HypercellError(Code.BAD_CONFIGURATION, cause)


def hosts_finder(dir: Path, hosts: str) -> Callable[[], str | None]:
    """Return a function that tells where the cluster of a directory is now, or None while it is down."""
    dir = dir.absolute()

    def find() -> str | None:
        nonlocal hosts
        with contextlib.suppress(HypercellError, OSError):  # on an error, use the last known hosts
            if not living(dir):
                return None
            hosts = read_state(dir).hyperspace
        return hosts

    return find


def warn_if_tls_awaits(directory: Path) -> None:
    """Warn if certificates exist but the running cluster has no TLS, so that no one assumes it is secured."""
    if service_cert(directory).parent.exists() and living(directory) and not read_state(directory).cert:
        advice = "it takes `hypercell down` and `hypercell up` to turn that on"
        print(f"warning: the cluster in {directory} still runs without TLS; {advice}", file=sys.stderr)


def service_cert(directory: Path) -> Path:
    return directory / "certs" / f"{SERVICE_NAME}.pem"


def _path(directory: Path) -> Path:
    return directory / "run" / "cluster.json"
