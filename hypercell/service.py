"""What every service process shares: its command line, logging, event loop and clean stop."""

from __future__ import annotations

import argparse
import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

import uvloop

from hypercell.errors import Code, HypercellError
from hypercell.settings import Settings

DEFAULT_PORTS = {"hyperspace": 15861, "dfsbroker": 15863, "master": 15864, "rangeserver": 15865, "thriftbroker": 15867}


@dataclass(frozen=True)
class ServiceOptions:
    name: str
    listen: str  # HOST:PORT; port 0 picks a free one
    settings: Settings
    hyperspace: str = ""  # ZooKeeper's form: HOST:PORT[,HOST:PORT...][/chroot]
    dfs_broker: str = ""
    dfs: str = ""  # the DFS broker's storage: a folder or a URL
    dir: str = ""  # where hyperspace keeps its state
    origin: str = ""  # the supervisor's label for this process, by which it evicts a dead one from the catalog


# Entering starts the service, and gives the address at which it listens. Leaving stops it.
Service = Callable[[ServiceOptions], AbstractAsyncContextManager[str]]


def run_service(role: str, service: Service) -> None:
    """Be the `main` of a service: run it until SIGTERM or SIGINT."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    try:
        uvloop.run(_serve(service, _parse(role)))
    except (HypercellError, OSError) as error:
        sys.exit(f"{role}: {error}")


def _parse(role: str) -> ServiceOptions:
    parser = argparse.ArgumentParser(prog=f"hypercell serve {role}")
    parser.add_argument("--name", default=f"{role}-{os.getpid()}")
    parser.add_argument("--listen", default=f"127.0.0.1:{DEFAULT_PORTS[role]}")
    parser.add_argument("--hyperspace", default=f"127.0.0.1:{DEFAULT_PORTS['hyperspace']}")
    parser.add_argument("--dfs-broker", default=f"127.0.0.1:{DEFAULT_PORTS['dfsbroker']}")
    parser.add_argument("--dfs", default="")
    parser.add_argument("--dir", default="")
    parser.add_argument("--origin", default="")
    parser.add_argument("--set", action="append", default=[])
    arguments = vars(parser.parse_args())
    pairs = [text.partition("=") for text in arguments.pop("set")]
    if not all(sign for _, sign, _ in pairs):
        raise HypercellError(Code.BAD_CONFIGURATION, "--set takes KEY=VALUE")
    return ServiceOptions(settings=Settings.parse({key: value for key, _, value in pairs}), **arguments)


async def _serve(service: Service, options: ServiceOptions) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with service(options) as address:
        gc.freeze()  # what start-up made lives for ever, so collections need not walk it
        logging.info("%s listens at %s", options.name, address)
        await stop.wait()
