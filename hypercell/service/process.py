"""The `main` of every service: its event loop, and its clean stop."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

import uvloop

from hypercell.model.errors import HypercellError
from hypercell.model.release import RELEASE
from hypercell.rpc.polling import POLLER
from hypercell.service.options import ServiceOptions
from hypercell.service.roles import DISMISSED_STATUS

Options = TypeVar("Options", bound=ServiceOptions)
# Entering starts the service, and gives the address at which it listens. Leaving stops it.
Service = Callable[[Options], AbstractAsyncContextManager[str]]


def run_service(role: str, kind: type[Options], service: Service[Options]) -> None:
    """Run a service until SIGTERM or SIGINT, or until it is dismissed.

    Its one line on stdout says that it has started, and where it listens.
    """
    try:
        options = kind.parse(role)
        uvloop.run(_serve(service, options))
    except (HypercellError, OSError) as error:
        sys.exit(f"{role}: {error}")
    if options.dismissed.is_set():
        sys.exit(DISMISSED_STATUS)


async def _serve(service: Service[Options], options: Options) -> None:
    running = asyncio.create_task(_run(service, options))
    _on_signal(running.cancel)  # startup may block forever, waiting for other services
    with contextlib.suppress(asyncio.CancelledError):
        await running


async def _run(service: Service[Options], options: Options) -> None:
    stop = asyncio.Event()
    async with service(options) as address:
        _on_signal(stop.set)
        POLLER.enable(options.settings.poll_time)
        gc.freeze()  # objects from startup live forever, so the GC need not scan them
        logging.info("%s has started, with release %s", options.name, RELEASE)
        print(f"{options.name} listens at {address}\nrelease {RELEASE}\n", end="", flush=True)  # in one write
        reasons = [asyncio.create_task(event.wait()) for event in (stop, options.dismissed)]
        await asyncio.wait(reasons, return_when=asyncio.FIRST_COMPLETED)
        logging.info("%s is stopping", options.name)


def _on_signal(action: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, action)
