"""The shell's command line."""

from __future__ import annotations

import argparse
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hypercell.cluster_dir.login import add_login_options
from hypercell.model.release import RELEASE
from hypercell.runtime.quantities import parse_time

_LOGGING_LEVELS = {
    **dict.fromkeys(["emerg", "alert", "crit", "fatal"], logging.CRITICAL),
    "error": logging.ERROR,
    "warn": logging.WARNING,
    "notice": logging.INFO,
    "info": logging.INFO,
    "debug": logging.DEBUG,
}


@dataclass(frozen=True)
class Options:
    dir: Path | None = None
    hyperspace: str | None = None
    cert: Path | None = None
    login: str | None = None
    password_file: Path | None = None
    ca: Path | None = None
    batch: bool = False
    test_mode: bool = False
    execute: str | None = None
    command_file: str | None = None
    namespace: str | None = None
    format: str | None = None  # None: a table on a terminal, and otherwise Hypertable's lines
    timestamp_format: str = "default"
    no_prompt: bool = False
    silent: bool = False
    verbose: bool = False
    profile: bool = False
    output_only: bool = False
    timeout: float | None = None  # seconds
    notification_address: tuple[str, int] | None = None
    logging_level: str = "error"

    @property
    def nanoseconds(self) -> bool:
        return self.timestamp_format != "default"

    @property
    def log_level(self) -> int:
        return _LOGGING_LEVELS[self.logging_level]


def parse_options(arguments: Sequence[str] | None) -> Options:
    given = vars(_parser().parse_args(arguments))
    return Options(**{name: value for name, value in given.items() if name != "ignored"})


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "hsh", description="Run CQL and HQL on a Hypercell cluster.", argument_default=argparse.SUPPRESS
    )
    cluster = parser.add_mutually_exclusive_group(required=True)
    cluster.add_argument("--dir", type=Path, help="the directory of a cluster that `hypercell up` started")
    cluster.add_argument("--hyperspace", metavar="HOST:PORT", help="the address of a cluster's hyperspace")
    parser.add_argument("--cert", type=Path, metavar="FILE", help="your certificate (default: $HYPERCELL_CERT)")
    add_login_options(parser)

    def flag(name: str, meaning: str) -> None:
        parser.add_argument(*name.split(), action="store_true", help=meaning)

    flag("--batch", "read standard input and stop at the first error; the default when it is not a terminal")
    flag("--test-mode", "like --batch, but echo each line, go on after errors and print no statistics")
    parser.add_argument("-e", "--execute", metavar="STATEMENTS", help="run this and leave")
    parser.add_argument("--command-file", metavar="FILE", help="run this file and leave")
    parser.add_argument("--namespace", metavar="NS", help="start in this namespace or keyspace")
    parser.add_argument("--format", choices=["table", "tsv", "csv", "json"],
                        help="of results (default: table on a terminal, and otherwise tsv)")  # fmt: skip
    parser.add_argument("--timestamp-format", choices=["default", "nanoseconds", "nanos", "usecs"], metavar="FORMAT",
                        help="default, or nanoseconds for integers")  # fmt: skip
    flag("--no-prompt", "read plain lines, with no prompt or line editing")
    flag("--silent", "print no banner, prompt, statistics or errors")
    flag("--profile", "print statistics after each SELECT")
    flag("--output-only", "exit with 0 even if the cluster cannot be reached")
    flag("-v --verbose", "print errors as traces, on standard error")
    parser.add_argument("-t", "--timeout", type=_timeout, metavar="TIME",
                        help="how long to retry a request, such as 30s; a bare number is milliseconds")  # fmt: skip
    parser.add_argument("--notification-address", type=_address, metavar="[HOST:]PORT",
                        help="send a UDP datagram there after each statement")  # fmt: skip
    parser.add_argument("-l", "--logging-level", choices=_LOGGING_LEVELS, metavar="LEVEL", help="debug, info, warn...")
    parser.add_argument("--debug", dest="logging_level", action="store_const", const="debug", help="same as -l debug")
    parser.add_argument("--quiet", dest="logging_level", action="store_const", const="crit", help="same as -l crit")
    parser.add_argument("--version", action="version", version=f"hsh {RELEASE}", help="show the version and exit")
    # Scripts written for Hypertable pass these. Connecting prints nothing, and a load decides its own syncs.
    parser.add_argument("--silent-startup", dest="ignored", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--no-log-sync", dest="ignored", nargs="?", help=argparse.SUPPRESS)
    return parser


def _timeout(text: str) -> float:
    try:
        seconds = parse_time(text, bare_unit="ms")
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, not '{text}'")
    return seconds


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive number, not '{text}'")
    return int(text)


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not 0 < _positive(port) < 2**16:
        raise argparse.ArgumentTypeError(f"there is no port {port}")
    return host or "127.0.0.1", int(port)
