"""The routes. Each answers from a poll of the cluster that began after the request came."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from aiohttp import web

from hypercell.model import key_text, units
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_PATH_BYTES
from hypercell.model.ranges import END_ROW
from hypercell_idl.metrics import Request
from hypercell_monitor import pages
from hypercell_monitor.cluster_state import CRITICAL
from hypercell_monitor.history import WINDOWS, History
from hypercell_monitor.observer import Observer
from hypercell_monitor.pages import Values, Visit
from hypercell_monitor.status import status_of

if TYPE_CHECKING:
    from jinja2 import Environment

# Takes a request, and returns a test of whether its sender may read the table at a path. Raises to refuse it.
Gate = Callable[[web.Request], Awaitable[Callable[[str], bool]]]

HERE = Path(__file__).parent
PAGES = {
    "/": pages.overview,
    "/tables": pages.tables,
    "/table": pages.table,
    "/servers": pages.servers,
    "/server": pages.server,
    "/heat": pages.heat,
    "/queries": pages.queries,
    "/events": pages.events,
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_STATUSES = {
    Code.INVALID_ARGUMENT: 400,
    Code.ACCESS_DENIED: 403,
    Code.TABLE_NOT_FOUND: 404,
    Code.RANGESERVER_NOT_FOUND: 404,
}


class Site:
    """Jinja and the Prometheus client are loaded when first needed, so that a cluster starts sooner."""

    def __init__(self, observer: Observer, history: History, gate: Gate) -> None:
        self._observer = observer
        self._history = history
        self._gate = gate

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._errors])
        routes = {path: partial(self._page, page) for path, page in PAGES.items()}
        for_machines = {"/api/status": self._status, "/metrics": self._metrics, "/healthz": self._health}
        application.add_routes(web.get(path, handler) for path, handler in (routes | for_machines).items())
        application.router.add_static("/static", HERE / "static")
        application.on_response_prepare.append(_add_headers)
        return application

    async def _visit(self, request: web.Request) -> Visit:
        may_read = await self._gate(request)
        return Visit(await self._observer.state(), self._history, self._observer.recorder.slow, request.query, may_read)

    async def _page(self, page: Callable[[Visit], Values], request: web.Request) -> web.Response:
        visit = await self._visit(request)
        common = {"cluster": visit.cluster, "tables": visit.tables, "timeline": visit.timeline, "words": visit.words}
        return self._render(request, page.__name__, common | {"history_failure": self._history.failure} | page(visit))

    async def _status(self, request: web.Request) -> web.Response:
        visit = await self._visit(request)
        return web.json_response(
            status_of(visit.cluster, visit.tables, visit.timeline), dumps=partial(json.dumps, indent=1)
        )

    async def _metrics(self, request: web.Request) -> web.Response:
        from hypercell_monitor.prometheus import CONTENT_TYPE, metrics_of

        visit = await self._visit(request)
        return web.Response(body=metrics_of(visit.cluster, visit.tables), headers={"Content-Type": CONTENT_TYPE})

    async def _health(self, request: web.Request) -> web.Response:
        health = (await self._visit(request)).cluster.health
        return web.Response(
            text=f"{health.level}: {health.sentence}\n", status=503 if health.level == CRITICAL else 200
        )

    @web.middleware
    async def _errors(self, request: web.Request, handler: Any) -> web.StreamResponse:
        try:
            response: web.StreamResponse = await handler(request)
        except web.HTTPNotFound:
            response = self._render(request, "error", {"cause": f"there is no page {request.path}"}, 404)
        except HypercellError as error:
            response = self._render(request, "error", {"cause": error.cause}, _STATUSES.get(error.code, 503))
        return response

    def _render(self, request: web.Request, name: str, values: Values, status: int = 200) -> web.Response:
        def link(path: str = "", **changes: str) -> str:
            """To another page, with the same window; or to this one, with some of its choices changed."""
            kept = {key: value for key, value in request.query.items() if key == "window" or not path}
            query = urlencode(changes if status != 200 else kept | changes, safe="/", errors="replace")
            return (path or request.path) + "?" * bool(query) + query

        text = self._templates.get_template(f"{name}.html").render(
            values, link=link, page_name=name, query=request.query
        )
        return web.Response(
            body=text.encode(errors="replace"), content_type="text/html", charset="utf-8", status=status
        )

    @cached_property
    def _templates(self) -> Environment:
        from jinja2 import Environment, FileSystemLoader, StrictUndefined

        loader = FileSystemLoader(HERE / "templates")
        templates = Environment(
            loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        for unit in ("size", "amount", "duration", "exact", "percent", "factor", "age", "counted"):
            templates.filters[unit] = getattr(units, unit)
        templates.filters |= {
            "name": partial(key_text.printable, limit=MAX_PATH_BYTES),
            "utc": lambda time: datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds"),
        }
        templates.globals |= {"windows": WINDOWS, "END_ROW": END_ROW, "Request": Request}
        return templates


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
