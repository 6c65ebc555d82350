"""The monitor's process."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web

from hypercell.rpc.address import join_address, split_address
from hypercell.runtime.budget import Budget
from hypercell_monitor.access import admit, authenticating
from hypercell_monitor.history import History
from hypercell_monitor.observer import MonitorOptions, Observer
from hypercell_monitor.replies import within
from hypercell_monitor.web import Site

SHUTDOWN_SECONDS = 0.1  # for the requests that are under way at a stop


@asynccontextmanager
async def serve(options: MonitorOptions) -> AsyncIterator[str]:
    host, port = split_address(options.listen)
    async with AsyncExitStack() as stack:
        history = History(Path(options.dir) if options.dir else None, options.settings.purge_delay)
        stack.callback(history.close)
        observer = Observer(options, history)
        await stack.enter_async_context(observer.running())
        application = Site(observer, history, partial(admit, observer)).application()
        application.middlewares.insert(0, within(Budget(options.settings.memory_in_flight)))
        application.middlewares.insert(0, authenticating(observer))
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        tls = options.credentials.login_server if options.credentials else None
        await web.TCPSite(runner, host, port, ssl_context=tls).start()
        observer.listens_at(join_address(host, runner.addresses[0][1]))
        yield observer.address
