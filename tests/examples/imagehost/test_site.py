"""What a browser does not show: what is stored, and what hostile requests meet."""

import io
import re
import signal
import struct
import zlib

import pytest

import hypercell
from examples.imagehost import database
from examples.imagehost.account import Settings
from examples.imagehost.site import Site
from hypercell.cluster_dir.pidfile import living
from hypercell.model.units import SECOND
from tests.support.imagehost import PASSWORD, Member, form_token, noise, running

HOUR, DAY = 3600, 86400


class Client:
    def __init__(self, host):
        self.http = host.app.test_client()

    def post(self, path, **fields):
        token = form_token(self.http.get("/", follow_redirects=True).text)
        return self.http.post(path, data={"token": token, **fields})

    def join(self, name):
        assert self.post("/", name=name, password=PASSWORD, new="").status_code == 303
        return self

    def upload(self, data, filename="a.png", **fields):
        return self.post("/upload", image=(io.BytesIO(data), filename, "image/png"), **fields)


@pytest.fixture(scope="module")
def ada(host):
    return Client(host).join("ada")


@pytest.fixture
def stored(host):
    with hypercell.connect(hyperspace=host.cluster.hyperspace, namespace="imagehost/users") as db:
        yield db


@pytest.fixture
def site(host):
    with database.connect(*host.broker) as connection:
        yield Site(connection, lambda: host.cluster.clock.now / SECOND)


def claiming(width, height):
    """Return a small PNG whose header gives this size."""
    png = noise(1, 1)
    header = png[12:16] + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def test_visits_seldom_write_the_bytes_again(host, ada, stored):
    path = ada.upload(noise(50, 50), temporary="").location
    images, written = stored.table("ada/images"), set()
    for _ in range(48):
        host.wait(HOUR)
        assert ada.http.get(f"{path}/file", headers={"If-None-Match": "*"}).status_code == 304
        written |= {(cell.column, cell.timestamp) for cell in images.cells(rows=[path[-31:]])}
    columns = [column for column, _ in written]
    assert (columns.count("temporary_info"), columns.count("temporary_original")) == (48, 3)
    host.wait(2 * DAY + 1)
    assert images.get(path[-31:]) == {}


def test_a_visit_does_not_bring_back_a_deleted_image(host, ada, site, stored):
    id = ada.upload(noise(5, 5), temporary="").location[-31:]
    images = site.account("ada").images
    seen_by_visitor = images.find(id)
    ada.post(f"/delete/{id}")
    for _ in range(2):
        images.renew(seen_by_visitor)
        assert stored.table("ada/images").get(id) == {}
        host.wait(20 * HOUR)


def test_each_period_of_counters_has_its_own_ttl(host, ada, stored):
    path = ada.upload(noise(5, 5)).location
    ada.http.get(path)
    for seconds, left in [(0, "minutes hours days"), (HOUR, "hours days"), (2 * DAY, "days"), (28 * DAY, "")]:
        host.wait(seconds)
        assert [column.partition(":")[0] for column in stored.table("ada/views").get(path[-31:])] == left.split()


def test_settings_keep_a_thousand_versions_and_events_all(host, site):
    client = Client(host).join("bob")
    bob = site.account("bob")
    for number in range(1001):
        bob.save(Settings(str(number)))
        host.wait(600)
        if number == 0:
            ((first, _),) = bob.settings_history()
    assert [settings.title for _, settings in bob.settings_history()] == [str(n) for n in range(1000, 0, -1)]
    assert "no longer kept" in client.post("/settings/roll-back", to=first).text
    events, path = [], "/events"
    while path:
        page = client.http.get(path).text
        events += re.findall(r'"time">(.*?)</td><td>(.*?)<', page)
        path = (older := re.search(r'href="(.*?)">Older', page)) and older[1]
    assert [text for _, text in events] == ["Changed the settings"] * 1001 + ["Signed up"]
    assert events == sorted(events, key=lambda event: event[0], reverse=True)


def test_a_gallery_comes_in_pages_and_is_private_until_it_is_shared(host):
    owner, stranger = Client(host).join("cy"), Client(host)
    for number in range(25):
        host.wait(1)
        owner.upload(noise(2, 2), title=number)
    assert stranger.http.get("/u/cy").status_code == 403
    owner.post("/settings", theme="teal", public="")
    first = stranger.http.get("/u/cy").text
    second = stranger.http.get(re.search(r'href="(.*?)">Older', first)[1]).text
    assert re.findall(r'"name">(\d+)<', first + second) == [str(number) for number in range(24, -1, -1)]


@pytest.mark.parametrize(
    ("data", "status", "words"),
    [
        (b"", 400, "not a JPEG"),
        (b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>", 400, "not a JPEG"),
        (noise(9, 9, format="TIFF"), 400, "not a JPEG"),
        (noise(90, 90)[:5000], 400, "damaged"),
        (claiming(6000, 6000), 400, "megapixels"),
        (claiming(2**30, 2**30), 400, "megapixels"),
        (bytes(2**24 + 1), 413, "at most 16 MiB"),
    ],
    ids=["empty", "svg", "tiff", "cut short", "large", "huge", "heavy"],
)
def test_what_is_not_an_image_is_refused(ada, stored, data, status, words):
    before = list(stored.table("ada/images").cells(keys_only=True))
    reply = ada.upload(data)
    assert (reply.status_code, words in reply.text) == (status, True)
    assert list(stored.table("ada/images").cells(keys_only=True)) == before


@pytest.mark.parametrize("format", ["GIF", "JPEG", "PNG", "WEBP"])
def test_an_image_is_served_as_what_it_is_whatever_it_was_called(ada, format):
    data = noise(4, 4, format=format) + b"<script>alert(1)</script>"
    path = ada.upload(data, "../../<b>\x7f\u202e.html" + "x" * 100).location
    reply = ada.http.get(f"{path}/file")
    assert (reply.data, reply.content_type) == (data, f"image/{format.lower()}")
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert f"<h1>../../&lt;b&gt;.html{'x' * 64}</h1>" in ada.http.get(path).text


def test_hostile_names_and_addresses(host, ada, stored):
    client, before = Client(host), stored.namespaces()
    for name in ["", "a", "Ada", "ada\n", "a/b", "..", "a'; DROP TABLE t", "a\0b", "é" * 3, "a" * 25]:
        assert "A name is" in client.post("/", name=name, password=PASSWORD, new="").text
        assert "is wrong" in client.post("/", name=name, password=PASSWORD).text
    assert "is taken" in client.post("/", name="ada", password="another one", new="").text
    assert "is wrong" in client.post("/", name="ada", password="another one").text
    assert stored.namespaces() == before
    for path in ["/u/nobody", "/u/..", "/u/ada%0a", "/u/ada/%00", "/u/ada/" + "0" * 31, "/s/%ff%ff", "/s/22222222"]:
        assert ada.http.get(path).status_code == 404, path
    for path in ["/u/ada?before=%00", "/events?before=" + "9" * 30]:
        assert ada.http.get(path).status_code == 400, path
    assert ada.post("/settings", theme='"><b>').status_code == 400


def test_only_the_owner_changes_anything_and_only_from_our_own_forms(host, ada):
    path = ada.upload(noise(5, 5)).location
    delete = f"/delete/{path[-31:]}"
    assert Client(host).post(delete).status_code == 403
    assert Client(host).join("eve").post(delete).status_code == 404
    assert [ada.http.post(delete, data=data).status_code for data in ({}, {"token": "é"})] == [403, 403]
    assert ada.http.get(path).status_code == 200


def test_a_database_that_refuses_writes_gets_an_apology(ada, stored):
    stored.execute("SET READONLY = true")
    try:
        reply = ada.upload(noise(5, 5))
    finally:
        stored.execute("SET READONLY = false")
    assert (reply.status_code, "Try again" in reply.text) == (503, True)
    assert ada.upload(noise(5, 5)).status_code == 303


def test_one_command_starts_and_stops_everything(tmp_path):
    data = noise(1850, 1850)
    with running("--dir", tmp_path) as (process, url):
        member = Member(url, "ada")
        assert member.get(member.upload(data) + "/file") == data
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
            process.send_signal(signal.SIGHUP)
            process.wait()
    assert not living(tmp_path)
