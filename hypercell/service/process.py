"""What every service process shares: its command line, logging, event loop and clean stop."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import gc
import ipaddress
import logging
import os
import re
import signal
import socket
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path

import uvloop

from hypercell.catalog.hosts import ensemble_warning
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.address import join_address, split_address
from hypercell.rpc.credentials import CERT_VARIABLE, SERVICE_NAME, Credentials
from hypercell.rpc.polling import POLLER
from hypercell.runtime.allocator import tune_allocator
from hypercell.runtime.logs import RotatingLog, start_logging
from hypercell.runtime.settings import Settings
from hypercell.service.roles import DEFAULT_PORTS, DISMISSED_STATUS, LOOPBACK, PURPOSES


@dataclass(frozen=True)
class ServiceOptions:
    name: str
    listen: str  # HOST:PORT; port 0 picks a free one
    settings: Settings
    hyperspace: str = ""  # ZooKeeper's form: HOST:PORT[,HOST:PORT...][/chroot]
    dfs_broker: str = ""
    dfs: str = ""  # the DFS broker's storage: a folder or a URL
    dir: str = ""  # where hyperspace keeps its state, or the monitor its history
    expect: Sequence[str] = ()  # the processes that the monitor is to look for
    origin: str = ""  # the supervisor's label for this process, by which it evicts a dead one from the catalog
    advertise: str = ""  # HOST or HOST:PORT, if others do not reach it at `listen`
    credentials: Credentials | None = None  # with them, it listens and calls by TLS only
    take_over: bool = False  # whether a Thrift broker takes the port from the one that has it
    recover_catalog: bool = False  # whether a master that finds the catalog empty rebuilds it from storage
    dismissed: asyncio.Event = field(default_factory=asyncio.Event)  # the service sets it to end, and stay ended

    def advertised(self, listening: str) -> str:
        """Return the address to give to others, for a service that listens at this one."""
        if not self.advertise:
            return listening
        if re.fullmatch(r"[^:]+|\[.+\]|[^\[]*:.*:.*", self.advertise):  # no port
            return join_address(self.advertise.strip("[]"), split_address(listening)[1])
        return self.advertise


# Entering starts the service, and gives the address at which it listens. Leaving stops it.
Service = Callable[[ServiceOptions], AbstractAsyncContextManager[str]]


def run_service(role: str, service: Service) -> None:
    """Be the `main` of a service: run it until SIGTERM or SIGINT, or until it is dismissed.

    Its one line on stdout says that it has started, and where it listens.
    """
    tune_allocator()
    try:
        options = _options(role)
        uvloop.run(_serve(service, options))
    except (HypercellError, OSError) as error:
        sys.exit(f"{role}: {error}")
    if options.dismissed.is_set():
        sys.exit(DISMISSED_STATUS)


def split_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Turn the values of `--set` into keys and values. The last of a key wins."""
    values = {}
    for assignment in assignments:
        key, sign, values[key] = assignment.partition("=")
        if not sign:
            raise HypercellError(Code.BAD_CONFIGURATION, f"--set takes KEY=VALUE, not '{assignment}'")
    return values


def _parser(role: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"hypercell serve {role}", description=PURPOSES[role], allow_abbrev=False)

    def address(flag: str, of: str, meaning: str) -> None:
        default = f"{LOOPBACK}:{DEFAULT_PORTS[of]}"
        parser.add_argument(flag, metavar="HOST:PORT", default=default, help=f"{meaning} (default: {default})")

    parser.add_argument(
        "--name", default=f"{role}-{os.getpid()}", help=f"its name in the cluster (default: {role}-PID)"
    )
    address("--listen", role, "where to listen; port 0 picks a free one")
    parser.add_argument(
        "--cert",
        metavar="FILE",
        default=os.environ.get(CERT_VARIABLE),
        help=f"turn TLS on, with {SERVICE_NAME}.pem from `hypercell certs` (default: ${CERT_VARIABLE})",
    )
    parser.add_argument("--insecure", action="store_true", help="allow --listen beyond loopback without TLS")
    parser.add_argument("--log", metavar="FILE", type=Path, help="log to this file, which rotates (default: stderr)")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="a setting; may be repeated")
    if role == "hyperspace":
        parser.add_argument("--dir", required=True, help="the directory for its state")
    elif role == "dfsbroker":
        parser.add_argument("--dfs", metavar="URL", required=True, help="the storage: a directory or a URL")
    else:
        address("--hyperspace", "hyperspace", "hyperspace, or ZooKeeper's hosts with commas between and any /chroot")
    if role == "monitor":
        parser.add_argument("--dir", default="", help="the directory for its history (default: kept in memory)")
        meaning = "a process to show, and to report if it is down; may be repeated"
        parser.add_argument("--expect", metavar="ROLE/NAME[@HOST:PORT]", action="append", default=[], help=meaning)
    if role == "thriftbroker":
        parser.add_argument("--take-over", action="store_true", help="take the port from a broker that has it")
    if role == "master":
        meaning = "if the catalog is empty, rebuild it from the storage, and shut out whatever still uses that"
        parser.add_argument("--recover-catalog", action="store_true", help=meaning)
    if role in ("master", "rangeserver"):
        address("--dfs-broker", "dfsbroker", "the DFS broker")
        parser.add_argument(
            "--advertise", metavar="HOST[:PORT]", default="", help="where others reach it (default: as --listen)"
        )
        parser.add_argument("--origin", default="", help="a label by which a supervisor can evict it once it is dead")
    return parser


def _options(role: str) -> ServiceOptions:
    arguments = vars(_parser(role).parse_args())
    log, cert = arguments.pop("log"), arguments.pop("cert")
    start_logging(RotatingLog(log, takes_stderr=True) if log else logging.StreamHandler())
    settings = Settings.parse(split_assignments(arguments.pop("set")))
    credentials = _service_credentials(Path(cert)) if cert else None
    if not arguments.pop("insecure") and not credentials:
        _require_loopback(arguments["listen"])
    options = ServiceOptions(settings=settings, credentials=credentials, **arguments)
    if "advertise" in arguments:
        _require_reachable(options)
    if warning := ensemble_warning(options.hyperspace):
        logging.warning(warning)
    return options


def _service_credentials(path: Path) -> Credentials:
    credentials = Credentials(path)
    if not credentials.is_service:
        cause = f"{path} is the certificate of the user {credentials.user}; a service needs {SERVICE_NAME}.pem"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    return credentials


def _require_reachable(options: ServiceOptions) -> None:
    """A name is left for its callers to resolve, since it may mean nothing on this machine."""
    host, port = split_address(options.advertised(options.listen))
    if _is_wildcard(host):
        given = f"--advertise {options.advertise}" if options.advertise else f"--listen {options.listen}"
        raise HypercellError(
            Code.BAD_CONFIGURATION, f"{given} does not say where others reach this machine; give that in --advertise"
        )
    if port == 0 and options.advertise.endswith(":0"):
        raise HypercellError(Code.BAD_CONFIGURATION, "no one can reach port 0; leave the port out of --advertise")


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


async def _serve(service: Service, options: ServiceOptions) -> None:
    running = asyncio.create_task(_run(service, options))
    _on_signal(running.cancel)  # a service may wait for its peers for ever before it has started
    with contextlib.suppress(asyncio.CancelledError):
        await running


async def _run(service: Service, options: ServiceOptions) -> None:
    stop = asyncio.Event()
    async with service(options) as address:
        _on_signal(stop.set)
        POLLER.enable(options.settings.poll_time)
        gc.freeze()  # what start-up made lives for ever, so collections need not walk it
        logging.info("%s has started", options.name)
        print(f"{options.name} listens at {address}", flush=True)
        reasons = [asyncio.create_task(event.wait()) for event in (stop, options.dismissed)]
        await asyncio.wait(reasons, return_when=asyncio.FIRST_COMPLETED)
        logging.info("%s is stopping", options.name)


def _on_signal(action: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, action)
