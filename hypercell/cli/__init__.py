"""The `hypercell` command. A subcommand names its handler as `module:function`, so only that module is imported."""

from __future__ import annotations

import argparse
import os
import pkgutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from hypercell.cli.backup_options import add_backup_commands
from hypercell.cli.streaming_options import add_streaming_commands
from hypercell.cluster_dir.login import add_login_options
from hypercell.model.errors import HypercellError
from hypercell.model.release import RELEASE
from hypercell.service.roles import DEFAULT_PORTS, LOOPBACK, PURPOSES, command_for

MAX_PROCESSES_PER_ROLE = 256


def main() -> None:
    arguments = _parser().parse_args()
    try:
        pkgutil.resolve_name(f"hypercell.{arguments.run}")(arguments)
    except HypercellError as error:
        sys.exit(f"hypercell: {error.cause}")
    except OSError as error:
        sys.exit(f"hypercell: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hypercell", description="Runs a Hypercell cluster.")
    parser.add_argument("--version", action="version", version=f"hypercell {RELEASE}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def on_directory(name: str, run: str, meaning: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=meaning, description=meaning)
        command.add_argument("--dir", type=_directory, required=True, help="the cluster's directory")
        command.set_defaults(run=run)
        return command

    _add_up_options(on_directory("up", "supervisor.up:up", "start a cluster on this machine"))
    on_directory("down", "supervisor.down:run_down", "stop a cluster")
    meaning = "restart a cluster's processes one at a time, while clients carry on"
    on_directory("restart", "supervisor.restart:restart", meaning)
    meaning = "make a CA and certificates in DIR/certs, which turns TLS on"
    _add_certs_options(on_directory("certs", "cli.certs:make_certs", meaning))

    def on_cluster(name: str, run: str, meaning: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=meaning, description=meaning)
        where = command.add_mutually_exclusive_group(required=True)
        where.add_argument("--dir", type=_directory, help="the directory of a cluster on this machine")
        where.add_argument("--hyperspace", metavar="HOSTS", help="hyperspace, or ZooKeeper's hosts and any /chroot")
        command.add_argument("--cert", metavar="FILE", help="your certificate (default: $HYPERCELL_CERT, or DIR's own)")
        add_login_options(command)
        command.set_defaults(run=run)
        return command

    status = on_cluster("status", "cli.status:print_status", "list a cluster's processes, with their versions")
    status.add_argument("--json", action="store_true", help="print JSON")
    meaning = "exit with 0 if the cluster is healthy, 1 for a warning, and 2 if critical; --hyperspace implies it"
    status.add_argument("--check", action="store_true", help=meaning)

    drain = on_cluster("drain", "cli.members:drain", "move every range off a range server, so that it can be stopped")
    drain.add_argument("name", metavar="NAME", help="the range server's name")
    meaning = "tell the cluster that a process is dead, without waiting for session.timeout"
    evict = on_cluster("evict", "cli.members:evict", meaning)
    evict.add_argument("origin", metavar="ORIGIN", help="its --origin, or the start of that; it must really be dead")

    clock = on_cluster("clock", "cli.clock:clock", "compare the machines' clocks with the cluster's time")
    meaning = "set the cluster's time to the active master's clock; cells that are then past their TTL are lost"
    clock.add_argument("--accept", action="store_true", help=meaning)

    add_backup_commands(on_cluster, commands.add_parser("backups", help="list, verify or prune the backups at a URL"))
    add_streaming_commands(on_cluster)

    grant = on_cluster("grant", "cli.rights:grant", "give a user a right on a namespace and all below it")
    grant.add_argument("user", metavar="USER", help="a role, or the name in a certificate")
    grant.add_argument("right", metavar="RIGHT", choices=("read", "write", "admin"), help="read, write or admin")
    grant.add_argument("namespace", metavar="NAMESPACE")
    revoke = on_cluster("revoke", "cli.rights:revoke", "take back what a user was granted on a namespace")
    revoke.add_argument("user", metavar="USER")
    where = revoke.add_mutually_exclusive_group()
    where.add_argument("namespace", metavar="NAMESPACE", nargs="?")
    where.add_argument("--all", action="store_true", help="every grant and role")
    on_cluster("rights", "cli.rights:list_rights", "list the grants")
    revoke_cert = on_cluster("revoke-cert", "cli.revocation:revoke_cert", "shut out a user's certificate for good")
    which = revoke_cert.add_mutually_exclusive_group(required=True)
    which.add_argument("file", metavar="FILE", nargs="?", type=Path, help="the certificate; its key is not needed")
    which.add_argument("--older-than", metavar="FILE", type=Path, help="all of that user's that came before this one")
    revoke_cert.add_argument("excess", nargs="*", default=[], help=argparse.SUPPRESS)  # refused, with advice
    on_cluster("revoked", "cli.revocation:list_revoked", "list the revoked certificates")
    meaning = "set a user's password, from a prompt or standard input; a new name becomes a role that may log in"
    password = on_cluster("password", "cli.roles:set_password", meaning)
    password.add_argument("user", metavar="USER")
    password.add_argument("--superuser", action="store_true", help="also give it the admin right on /")

    serve = commands.add_parser("serve", help="run one process in the foreground")
    serve.add_argument("role", choices=PURPOSES, metavar="ROLE", help=", ".join(PURPOSES))
    serve.add_argument("options", nargs=argparse.REMAINDER, help="see `hypercell serve ROLE --help`")
    serve.set_defaults(run="cli:_serve")
    return parser


def _add_up_options(up: argparse.ArgumentParser) -> None:
    count, port = _between(1, MAX_PROCESSES_PER_ROLE), _between(0, 65535)
    up.add_argument("--range-servers", metavar="N", type=count, default=1, help="how many (default: 1)")
    up.add_argument("--masters", metavar="N", type=count, default=1, help="how many; one is active (default: 1)")
    up.add_argument(
        "--thrift-port",
        metavar="P",
        type=port,
        default=DEFAULT_PORTS["thriftbroker"],
        help="0 picks a free one (default: %(default)s)",
    )
    for flag, role in (("--cql-port", "cqlbroker"), ("--monitor-port", "monitor")):
        meaning = f"0 picks a free one (default: {DEFAULT_PORTS[role]}, or a free one if that is taken)"
        up.add_argument(flag, metavar="P", type=port, help=meaning)
    meaning = "where Thrift, CQL and the dashboard listen; beyond loopback it takes TLS (default: %(default)s)"
    up.add_argument("--listen", metavar="HOST", default=LOOPBACK, help=meaning)
    up.add_argument("--insecure", action="store_true", help="allow --listen beyond loopback without TLS")
    meaning = "where CQL drivers reach the cluster (default: as --listen; for 0.0.0.0, the first interface's address)"
    up.add_argument("--advertise", metavar="HOST[:PORT]", default="", help=meaning)
    meaning = "run the Thrift broker and the CQL gateway inside the first range server: faster, but they end with it"
    up.add_argument("--embed-gateways", action="store_true", help=meaning)
    up.add_argument("--dfs", metavar="URL", help="the storage: a directory or a URL (default: DIR/storage)")
    up.add_argument("--zookeeper", metavar="HOSTS", help="use this ZooKeeper ensemble in place of hyperspace")
    meaning = "in a new --dir, rebuild a lost catalog from --dfs, and shut out whatever still uses that storage"
    up.add_argument("--recover-catalog", action="store_true", help=meaning)
    up.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="override DIR/hypercell.toml")
    up.add_argument("--detach", action="store_true", help="return once the cluster is ready, and leave it running")
    up.add_argument("--no-restart", action="store_true", help="leave a process that dies down")


def _add_certs_options(certs: argparse.ArgumentParser) -> None:
    certs.add_argument("users", metavar="USER", nargs="*", help="make a certificate for each of these too")
    certs.add_argument(
        "--host", action="append", default=[], help="a name by which browsers or drivers reach a service"
    )
    certs.add_argument(
        "--days", metavar="N", type=_between(1, 3650), default=825, help="how long they last (default: %(default)s)"
    )


def _directory(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("must not be empty")
    return Path(text).resolve()


def _between(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} to {most}, not '{text}'")
        return int(text)

    return number


def _serve(arguments: argparse.Namespace) -> None:
    os.execv(sys.executable, [*command_for(arguments.role), *arguments.options])
