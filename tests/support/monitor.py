"""A monitor on the test's own event loop, and what its pages say."""

import contextlib
import json
from html.parser import HTMLParser

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from hypercell.runtime.settings import Settings
from hypercell_monitor.observer import MonitorOptions
from hypercell_monitor.service import serve


class Page(HTMLParser):
    """`tables` has the rows of each table that has an id, `tiles` each labelled figure, and `data` what is drawn."""

    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.tables, self.tiles, self.data = "", set(), {}, {}, {"chart": [], "heat": []}
        self._start, self._rows, self._label = 0, None, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        for kind, found in self.data.items():
            found += [json.loads(attributes[f"data-{kind}"])] if f"data-{kind}" in attributes else []
        if tag == "table":
            self._rows = self.tables[attributes["id"]] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th", "dt", "dd"):
            self._start = len(self.text)

    def handle_endtag(self, tag):
        inside = self.text[self._start :].strip()
        if tag in ("td", "th"):
            self._rows[-1].append(inside)
        elif tag == "dt":
            self._label = inside
        elif tag == "dd":
            self.tiles.setdefault(self._label, inside)

    def handle_data(self, data):
        self.text += data

    def rows(self, table):
        heads, *rows = self.tables[table]
        return [dict(zip(heads, row, strict=False)) for row in rows]


class Monitor:
    def __init__(self, session):
        self._session = session

    async def get(self, path, expect=200, **query):
        async with self._session.get(path, params=query) as response:
            text = await response.text()
            assert response.status == expect, text
            return text

    async def page(self, path, expect=200, **query):
        return Page(await self.get(path, expect, **query))

    async def status(self):
        return json.loads(await self.get("/api/status"))

    async def samples(self):
        families = text_string_to_metric_families(await self.get("/metrics"))
        return [sample for family in families for sample in family.samples]

    async def metric(self, name, **labels):
        """Return the sum of the series that have these labels."""
        found = [
            each.value for each in await self.samples() if each.name == name and labels.items() <= each.labels.items()
        ]
        assert found, f"no series of {name} has {labels}"
        return sum(found)


@contextlib.asynccontextmanager
async def monitor_of(hyperspace, **options):
    options = MonitorOptions("monitor", "127.0.0.1:0", Settings(), hyperspace, **options)
    async with serve(options) as address, aiohttp.ClientSession(f"http://{address}") as session:
        monitor = Monitor(session)
        await monitor.status()  # its history begins with its first look
        yield monitor
