"""Each page in Chromium, on real processes under TLS and load. The steps share one cluster, to save time."""

import os
import re
import signal
import threading
import time
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

import hypercell
from hypercell.cluster_dir.state import read_state
from hypercell_idl.metrics import Counts, Latency, RowSample
from hypercell_monitor.history import CLUSTER, History
from hypercell_monitor.points import Point
from tests.cql.oracle import REPLICATION
from tests.support.browser import PATIENCE_MILLISECONDS, chromium, visitor
from tests.support.cluster import RealCluster
from tests.support.roles import cheap_hash, password_of
from tests.support.secure import Certs
from tests.support.waiting import eventually

LAPTOP = {"viewport": {"width": 1366, "height": 768}, "color_scheme": "light"}
PHONE = {"viewport": {"width": 375, "height": 740}, "color_scheme": "dark", "is_mobile": True, "has_touch": True}
CHARTS = {"/": 4, "/tables": 0, "/table?name=/t": 3, "/servers": 0, "/server?name=rs1": 8, "/heat?window=1h": 0}
CHARTS |= {"/queries": 0, "/events": 0}
ROWS = [b"user%04d" % number for number in range(2000)]
TABLES = 30  # enough to scroll
JOINED = "/می\u200cشود👩\u200d💻"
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


def fill(database):
    for number in range(TABLES - 3):
        database.execute(f"CREATE TABLE metrics_{number:03} (f)")
    for keyspace in ("sales", "wages"):
        database.cql(f"CREATE KEYSPACE {keyspace} WITH {REPLICATION}")
        database.cql(f"CREATE TABLE {keyspace}.t (p int PRIMARY KEY, of_{keyspace} text)")
    for name, kind in (("root", "SUPERUSER"), ("eva", "NOSUPERUSER")):
        database.cql(f"CREATE USER {name} WITH HASHED PASSWORD '{cheap_hash(password_of(name))}' {kind}")
    database.cql("GRANT SELECT ON KEYSPACE sales TO eva")


def add_a_week(directory):
    """Of a cluster that ran all but one day, and whose only load was on /t."""
    with closing(History(directory / "monitor")) as history, history.changing():
        (subject,) = history._database.execute("SELECT subject FROM points WHERE subject LIKE 'heat:%'").fetchone()
        for hour in (*range(2, 72), *range(96, 168)):
            when, cells = time.time() - 3600 * hour, 36_000 * (1 + hour % 24)
            point = Point(3600, Counts(cells, 0, cells // 10, cells, cells), [Latency([0] * 6 + [99, hour])] * 3)
            for each in (CLUSTER, "server:rs1", subject.replace("heat", "table")):
                history.add(each, when, point)
            history.add(subject, when, Point(3600, written=RowSample(ROWS[10 * hour :][:200:10], cells)))


@contextmanager
def load_on(cluster):
    """Reads and writes all the while, mostly three quarters of the way down the table."""
    with hypercell.connect(dir=cluster.dir) as database:
        fill(database)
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
            yield database
            assert worker.is_alive()
        finally:
            done.set()
            worker.join()


def watch(page, address, complaints):
    page.on("console", lambda message: "/table?" in message.location["url"] or complaints.append(message.text))  # 404s
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    page.on("request", lambda request: request.url.startswith(address) or complaints.append(request.url))


def tour(page, routes=CHARTS):
    for route, charts in routes.items():
        assert page.goto(route).ok
        assert page.locator(".uplot canvas").count() == charts
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], route
        assert page.locator("header nav, .scroll:has(table)").evaluate_all(CLIPPED) == [], route


def shows(locator, text):
    expect(locator).to_contain_text(text, timeout=PATIENCE_MILLISECONDS)


def refresh(page):
    """Have it refresh now, as it does when its tab comes back, and wait until it has."""
    page.locator("footer").evaluate("footer => footer.dataset.old = ''")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("footer[data-old]")).to_have_count(0, timeout=PATIENCE_MILLISECONDS)


def login(name):
    return {"http_credentials": {"username": name, "password": password_of(name)}, "ignore_https_errors": True}


def check_many_tables(laptop, phone):
    laptop.goto("/tables")
    assert laptop.locator("#tables tr").count() == 1 + TABLES
    laptop.locator("#tables tr").last.scroll_into_view_if_needed()
    for head in (laptop.locator("header nav"), laptop.locator("#tables th").first):
        expect(head).to_be_in_viewport(ratio=0.9)
    laptop.get_by_role("searchbox").fill("METRICS 02")
    shows(laptop.locator("h1"), f"8 of {TABLES}")
    refresh(laptop)
    expect(laptop.get_by_role("searchbox")).to_be_focused()
    assert laptop.locator("#tables tr").count() == 1 + 8

    phone.goto("/tables?q=/t")
    phone.get_by_label("Sort").select_option(label="By writes")
    phone.wait_for_url(re.compile("q=/t&sort=writes"))
    assert phone.locator("#tables .name").all_inner_texts() == ["/t", "/sales/t", "/wages/t"]


def check_a_week(laptop):
    laptop.goto("/table?name=/t&window=7d")
    chart = laptop.locator(".chart").first
    rates = chart.evaluate("chart => JSON.parse(chart.dataset.chart).lines[0][1]")
    assert (len(rates) >= 167, max(rates[:-2], key=lambda rate: rate or 0), rates.count(None) >= 24) == (
        True,
        240,
        True,
    )

    line = chart.locator(".u-series").nth(1)
    line.locator("th").click()
    chart.locator(".u-over").hover(position={"x": 30, "y": 30})
    shows(chart.locator(".u-series").first, re.compile(r"[A-Z][a-z]{2} \d+, \d\d:\d\d"))
    pointed = chart.locator(".u-legend").inner_text()
    refresh(laptop)
    assert ("u-off" in line.get_attribute("class"), chart.locator(".u-legend").inner_text()) == (True, pointed)


def check_the_heat_map(laptop):
    laptop.get_by_role("link", name="Heat map", exact=True).click()
    laptop.get_by_role("link", name="reads").click()
    laptop.wait_for_url(re.compile("load=reads"))
    canvas = laptop.locator(".heat canvas")
    place, box = canvas.evaluate(DARKEST), canvas.bounding_box()
    assert 0.68 < place < 0.8
    canvas.hover(position={"x": box["width"] - 15, "y": place * (box["height"] - 22) + 5})
    refresh(laptop)
    expect(laptop.locator(".tip")).to_be_visible()
    shows(laptop.locator(".tip"), re.compile(r"cells/s at .*\nfrom user1[45]"))


def check_a_table_that_comes_later(page, database):
    assert page.goto(f"/table?name={JOINED}").status == 404
    database.execute(f"CREATE TABLE '{JOINED}' (f)")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    shows(page.locator("h1"), re.compile(f"^{JOINED}$"))


def check_a_users_rights(eva, root, database):
    def both_are_slow():
        for keyspace in ("sales", "wages"):
            database.cql(f"SELECT * FROM {keyspace}.t WHERE of_{keyspace} = 'secret' ALLOW FILTERING")
        root.goto("/queries?q=FILTERING")
        return root.locator("#slowest code").count() == 2

    eventually(both_are_slow)
    seen = ""
    for route in ("/", "/tables", "/server?name=rs1", "/heat", "/events", "/queries"):
        assert eva.goto(route).ok
        seen += eva.content()
    assert re.findall(r"wages|metrics_|=/t\b|user1|secret", seen) == []
    assert eva.locator("#slowest code").all_inner_texts() == [
        "SELECT * FROM sales.t WHERE of_sales = ? ALLOW FILTERING"
    ]
    assert eva.goto("/table?name=/wages/t").status == 404


def check_failovers(laptop, phone, cluster):
    def masters():
        """`status` shows no standby if the catalog is slow to answer."""
        found = sorted((p for p in cluster.processes() if p["role"] == "master"), key=lambda p: p["active"])
        return not found[0]["active"] and found

    standby, active = eventually(masters)
    laptop.goto("/")
    shows(laptop.locator("#health"), f"healthy: {active['name']} is the active master")
    shows(laptop.locator("#masters"), f"{standby['name']} standing by")
    laptop.locator("h1").select_text()
    os.kill(active["pid"], signal.SIGKILL)
    tour(phone)
    shows(laptop.locator("#masters dd").first, standby["name"])  # by its own refresh
    shows(laptop.locator(".events"), f"{standby['name']} took over from {active['name']}")
    assert laptop.locator(".uplot canvas").count() == CHARTS["/"]
    check_the_heat_map(laptop)

    laptop.goto("/")
    laptop.locator("#processes").select_text()
    selected = laptop.evaluate("getSelection().toString()")
    phone.goto("/heat")
    phone.get_by_label("Table").focus()
    os.kill(standby["pid"], signal.SIGKILL)
    for page in (laptop, phone):
        eventually(
            lambda page=page: refresh(page) or "there is no active master" in page.locator("#alerts").inner_text()
        )
    assert laptop.evaluate("getSelection().toString()") == selected != ""
    expect(phone.get_by_label("Table")).to_be_focused()


def test_every_page(tmp_path, monkeypatch):
    monkeypatch.setattr("hypercell.cql.slow_statements.SLOW_READ_NANOSECONDS", 0)
    Certs(tmp_path / "certs")
    options = "--masters", "2", "--monitor-port", "0", "--no-restart"
    with RealCluster(tmp_path, *options) as cluster, load_on(cluster) as database, chromium() as browser:
        address, complaints = f"https://{read_state(tmp_path).address_of('monitor')}", []
        with (
            visitor(browser, address, **LAPTOP, **login("root")) as laptop,
            visitor(browser, address, **PHONE, **login("root")) as phone,
            visitor(browser, address, **LAPTOP, **login("eva")) as eva,
        ):
            for page in (laptop, phone, eva):
                watch(page, address, complaints)
            tour(laptop)
            add_a_week(tmp_path)
            tour(phone, {"/?window=7d": 4, "/heat?window=7d": 0})
            check_a_week(laptop)
            check_many_tables(laptop, phone)
            check_a_users_rights(eva, laptop, database)
            check_a_table_that_comes_later(laptop, database)
            eva.close()
            check_failovers(laptop, phone, cluster)
        assert complaints == []
