"""The command line of a service. Each service has a subclass that adds its own options."""

from __future__ import annotations

import argparse
import asyncio
import ipaddress
import logging
import os
import re
import socket
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Self

from hypercell.catalog.hosts import ensemble_warning
from hypercell.model.errors import Code, HypercellError
from hypercell.model.release import RELEASE
from hypercell.rpc.address import join_address, split_address
from hypercell.rpc.credentials import CERT_VARIABLE, SERVICE_NAME, Credentials
from hypercell.runtime.logs import RotatingLog, start_logging
from hypercell.runtime.settings import Settings
from hypercell.service.roles import DEFAULT_PORTS, LOOPBACK, PURPOSES
from hypercell_idl.processes import ProcessInfo


@dataclass(frozen=True)
class ServiceOptions:
    name: str
    listen: str  # HOST:PORT; port 0 picks a free one
    settings: Settings
    _: KW_ONLY
    credentials: Credentials | None = None  # with them, it listens and calls by TLS only
    dismissed: asyncio.Event = field(default_factory=asyncio.Event)  # set it to exit without a restart
    is_embedded: bool = False  # in another service's process

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        """A subclass adds an argument for each of its fields."""

    @property
    def addresses(self) -> list[str]:
        """All at which the process listens."""
        return [self.listen]

    def check(self) -> None:
        """A subclass refuses values that cannot work."""

    def describe(self, role: str, address: str) -> ProcessInfo:
        """Return what `status` and SHOW SETTINGS say of this process."""
        machine, (host, port) = socket.gethostname(), split_address(address)
        address = join_address(machine, port) if _is_wildcard(host) else address
        return ProcessInfo(role, self.name, address, machine, RELEASE, os.getpid(), self.settings.used_by(role))

    @classmethod
    def parse(cls, role: str) -> Self:
        """Read the command line, and start logging as it says."""
        parser = _common_parser(role)
        cls.declare(parser)
        arguments = vars(parser.parse_args())
        log, cert = arguments.pop("log"), arguments.pop("cert")
        start_logging(RotatingLog(log, takes_stderr=True) if log else logging.StreamHandler())
        settings = Settings.parse(split_assignments(arguments.pop("set")))
        credentials = _service_credentials(Path(cert)) if cert else None
        may_listen_anywhere = arguments.pop("insecure") or credentials
        options = cls(settings=settings, credentials=credentials, **arguments)
        for address in [] if may_listen_anywhere else options.addresses:
            _require_loopback(address)
        options.check()
        return options


@dataclass(frozen=True)
class CatalogOptions(ServiceOptions):
    """The options of a service that reads the catalog."""

    hyperspace: str = ""  # ZooKeeper's form: HOST:PORT[,HOST:PORT...][/chroot]

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        meaning = "hyperspace, or ZooKeeper's hosts with commas between and any /chroot"
        _add_address(parser, "--hyperspace", "hyperspace", meaning, "HOSTS")

    def check(self) -> None:
        if warning := ensemble_warning(self.hyperspace):
            logging.warning(warning)


@dataclass(frozen=True)
class RegisteredOptions(CatalogOptions):
    """The options of a service that registers its address in the catalog."""

    advertise: str = ""  # HOST or HOST:PORT, if others do not reach it at `listen`
    origin: str = ""  # the supervisor's label for this process, by which it evicts a dead one from the catalog

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        super().declare(parser)
        meaning = "where others reach it (default: as --listen)"
        parser.add_argument("--advertise", metavar="HOST[:PORT]", default="", help=meaning)
        parser.add_argument("--origin", default="", help="a label by which a supervisor can evict it once it is dead")

    def check(self) -> None:
        require_reachable(self.listen, self.advertise)
        super().check()

    def advertised(self, listening: str) -> str:
        """Return the address to give to others, for a service that listens at this one."""
        return _advertised(listening, self.advertise)


@dataclass(frozen=True)
class MemberOptions(RegisteredOptions):
    """Of a master or a range server, which also uses storage."""

    dfs_broker: str = ""

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        super().declare(parser)
        _add_address(parser, "--dfs-broker", "dfsbroker", "the DFS broker")


def split_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Turn the values of `--set` into keys and values. The last of a key wins."""
    values = {}
    for assignment in assignments:
        key, sign, values[key] = assignment.partition("=")
        if not sign:
            raise HypercellError(Code.BAD_CONFIGURATION, f"--set takes KEY=VALUE, not '{assignment}'")
    return values


def _add_address(parser: argparse.ArgumentParser, flag: str, role: str, meaning: str, form: str = "HOST:PORT") -> None:
    default = f"{LOOPBACK}:{DEFAULT_PORTS[role]}"
    parser.add_argument(flag, metavar=form, default=default, help=f"{meaning} (default: {default})")


def _common_parser(role: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"hypercell serve {role}", description=PURPOSES[role], allow_abbrev=False)
    parser.add_argument(
        "--name", default=f"{role}-{os.getpid()}", help=f"its name in the cluster (default: {role}-PID)"
    )
    _add_address(parser, "--listen", role, "where to listen; port 0 picks a free one")
    parser.add_argument(
        "--cert",
        metavar="FILE",
        default=os.environ.get(CERT_VARIABLE),
        help=f"turn TLS on, with {SERVICE_NAME}.pem from `hypercell certs` (default: ${CERT_VARIABLE})",
    )
    parser.add_argument("--insecure", action="store_true", help="allow --listen beyond loopback without TLS")
    parser.add_argument("--log", metavar="FILE", type=Path, help="log to this file, which rotates (default: stderr)")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="a setting; may be repeated")
    return parser


def _service_credentials(path: Path) -> Credentials:
    credentials = Credentials(path)
    if not credentials.is_service:
        cause = f"{path} is the certificate of the user {credentials.user}; a service needs {SERVICE_NAME}.pem"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    return credentials


def _advertised(listening: str, advertise: str) -> str:
    if not advertise:
        return listening
    if re.fullmatch(r"[^:]+|\[.+\]|[^\[]*:.*:.*", advertise):  # no port
        return join_address(advertise.strip("[]"), split_address(listening)[1])
    return advertise


def require_reachable(listen: str, advertise: str, prefix: str = "--") -> None:
    """Refuse to advertise a wildcard or port 0. Host names are not checked: only callers must resolve them.

    `prefix` is that of the two flags.
    """
    host, port = split_address(_advertised(listen, advertise))
    if _is_wildcard(host):
        given = f"{prefix}advertise {advertise}" if advertise else f"{prefix}listen {listen}"
        cause = f"{given} does not say where others reach this machine; give that in {prefix}advertise"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    if port == 0 and advertise.endswith(":0"):
        cause = f"no one can reach port 0; leave the port out of {prefix}advertise"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)


def _is_wildcard(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, 0, flags=socket.AI_NUMERICHOST)
    except (socket.gaierror, UnicodeError):
        return False
    return ipaddress.ip_address(found[0][4][0]).is_unspecified


def _require_loopback(listen: str) -> None:
    try:
        found = socket.getaddrinfo(*split_address(listen), type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError) as error:
        raise HypercellError(Code.BAD_CONFIGURATION, f"cannot listen at {listen}: {error}") from None
    if not all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found):
        raise HypercellError(
            Code.BAD_CONFIGURATION,
            f"anyone who can reach {listen} could read and change the data; "
            "turn TLS on with --cert, or add --insecure to listen there anyway",
        )
