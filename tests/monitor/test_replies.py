import contextlib

import aiohttp
from aiohttp import web

from hypercell.model.limits import MIB
from hypercell.runtime.budget import Budget
from hypercell_monitor.replies import within
from tests.support.budgets import be_patient, lose_patience, narrow_socket, peak_of
from tests.support.waiting import until

LARGE = 12 * MIB


async def test_responses_that_no_one_reads_are_bounded_and_hold_others_up_only_for_a_while(monkeypatch):
    async def page(request):
        return web.Response(body=b"x" * int(request.query["size"]), content_type="text/html", status=404)

    async def get(size):
        async with aiohttp.request("GET", f"http://{address}/?size={size}") as response:
            return response.status, response.content_type, len(await response.read())

    be_patient(monkeypatch)
    replies = Budget(MIB)
    peak, application = peak_of(monkeypatch, replies), web.Application(middlewares=[within(replies)])
    application.router.add_get("/", page)
    async with contextlib.AsyncExitStack() as stack:
        await (runner := web.AppRunner(application, shutdown_timeout=0.1)).setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        address = f"127.0.0.1:{runner.addresses[0][1]}"
        for _ in range(4):
            stack.enter_context(narrow_socket(address)).sendall(b"GET /?size=%d HTTP/1.1\r\nHost: h\r\n\r\n" % LARGE)
        await until(lambda: replies.waiting == 3)
        assert await get(MIB) == (404, "text/html", MIB)
        lose_patience(monkeypatch)
        assert await get(LARGE) == (404, "text/html", LARGE)
        assert peak() == LARGE + MIB
