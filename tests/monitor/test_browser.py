"""Each page in Chromium, on real processes under load, through a master failover."""

import os
import re
import signal
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import hypercell
from hypercell.cluster_dir.state import read_state
from tests.support.browser import PATIENCE_MILLISECONDS, chromium, visitor
from tests.support.cluster import RealCluster

LAPTOP = {"viewport": {"width": 1366, "height": 768}, "color_scheme": "light"}
PHONE = {"viewport": {"width": 375, "height": 740}, "color_scheme": "dark", "is_mobile": True, "has_touch": True}
CHARTS = {"/": 4, "/tables": 0, "/table?name=/t": 3, "/servers": 0, "/server?name=rs1": 8, "/heat?window=1h": 0}
CHARTS |= {"/queries": 0, "/events": 0}
ROWS = [b"user%04d" % number for number in range(2000)]
BINARY_ROW = b"\xfe<img src=x onerror=alert(1)>" + b"\x01" * 300
CLIPPED = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.innerText)"
# The height, as a share of the map's, of the darkest line in its right third, in the light theme.
DARKEST = """canvas => {
    const [height, width] = [canvas.height - 22, Math.round(canvas.width / 3)];
    const pixels = canvas.getContext("2d").getImageData(canvas.width - 15 - width, 2, width, height - 4).data;
    const greens = new Array(height - 4).fill(0);
    for (let at = 1; at < pixels.length; at += 4) greens[Math.floor(at / 4 / width)] += pixels[at];
    return greens.indexOf(Math.min(...greens)) / height;
}"""

pytestmark = pytest.mark.long


@contextmanager
def load_on(cluster):
    """Reads and writes all the while, mostly three quarters of the way down the table."""
    with hypercell.connect(dir=cluster.dir) as database:
        database.execute("CREATE TABLE t (f) SPLIT AT ('user0500')")
        table, done = database.table("t"), threading.Event()
        with table.batch() as batch:
            for row in [*ROWS, BINARY_ROW]:
                batch.put(row, {"f:q": b"v"})

        def work():
            while not done.wait(0.02):
                table.get_many([*ROWS[1490:1510], BINARY_ROW])
                table.put(ROWS[1500], {"f:q": b"w"})

        worker = threading.Thread(target=work)
        worker.start()
        try:
            yield
            assert worker.is_alive()
        finally:
            done.set()
            worker.join()


def watch(page, address, complaints):
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    page.on("request", lambda request: request.url.startswith(address) or complaints.append(request.url))


def tour(page):
    for route, charts in CHARTS.items():
        assert page.goto(route).ok
        assert page.locator(".uplot canvas").count() == charts
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], route
        assert page.locator("header nav, .scroll:has(table)").evaluate_all(CLIPPED) == [], route


def shows(locator, text):
    expect(locator).to_contain_text(text, timeout=PATIENCE_MILLISECONDS)


def test_every_page_through_a_failover(tmp_path):
    options = "--masters", "2", "--monitor-port", "0", "--no-restart"
    with RealCluster(tmp_path, *options) as cluster, load_on(cluster), chromium() as browser:
        address, complaints = f"http://{read_state(tmp_path).address_of('monitor')}", []
        standby, active = sorted((p for p in cluster.processes() if p["role"] == "master"), key=lambda p: p["active"])
        with visitor(browser, address, **LAPTOP) as laptop, visitor(browser, address, **PHONE) as phone:
            for page in (laptop, phone):
                watch(page, address, complaints)
            tour(laptop)
            laptop.goto("/")
            shows(laptop.locator("#health"), f"healthy: {active['name']} is the active master")
            shows(laptop.locator("#masters"), f"{standby['name']} standing by")

            os.kill(active["pid"], signal.SIGKILL)
            tour(phone)
            shows(laptop.locator("#masters dd").first, standby["name"])  # by its own refresh
            shows(laptop.locator(".events"), f"{standby['name']} took over from {active['name']}")
            assert laptop.locator(".uplot canvas").count() == CHARTS["/"]

            laptop.get_by_role("link", name="Heat map").click()
            laptop.get_by_role("link", name="reads").click()
            laptop.wait_for_url(re.compile("load=reads"))
            canvas = laptop.locator(".heat canvas")
            place, box = canvas.evaluate(DARKEST), canvas.bounding_box()
            assert 0.68 < place < 0.8
            canvas.hover(position={"x": box["width"] - 15, "y": place * (box["height"] - 22) + 5})
            shows(laptop.locator(".tip"), re.compile(r"cells/s at .*\nfrom user1[45]"))

            os.kill(standby["pid"], signal.SIGKILL)
            phone.goto("/")
            shows(phone.locator("#health"), "there is no active master")
        assert complaints == []
