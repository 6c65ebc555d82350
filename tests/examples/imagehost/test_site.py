"""What a browser does not show: what is stored, and what hostile requests meet."""

import copy
import http.client
import io
import json
import re
import signal
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.error import HTTPError

import pytest
from PIL import ExifTags, Image, ImageOps
from werkzeug.security import generate_password_hash

import hypercell
from examples.imagehost import database
from examples.imagehost.account import Settings
from examples.imagehost.app import create_app
from examples.imagehost.counters import PERIODS
from examples.imagehost.site import Site
from hypercell.cluster_dir.pidfile import living
from hypercell.model.units import SECOND
from tests.support.imagehost import PASSWORD, Member, form_token, noise, running
from tests.support.waiting import PATIENCE

HOUR, DAY = 3600, 86400


class Client:
    def __init__(self, host):
        self.http = host.app.test_client()

    def token(self):
        return form_token(self.http.get("/", follow_redirects=True).text)

    def post(self, path, **fields):
        return self.http.post(path, data={"token": self.token(), **fields})

    def copy(self):
        """Return a client with the cookie that this one has now."""
        other = copy.copy(self)
        other.http = self.http.application.test_client()
        other.http.set_cookie("session", self.http.get_cookie("session").value)
        return other

    def double_click(self, action):
        """Send one form twice at once, and once more with the cookie that came back. Return where each led."""
        token = self.token()
        with ThreadPoolExecutor(2) as pool:
            replies = [*pool.map(lambda client: action(client, token=token), [self, self.copy()])]
        replies.append(action(self, token=token))
        assert [reply.status_code for reply in replies] == [303] * 3
        return [reply.location for reply in replies]

    def events(self):
        return re.findall(r"</td><td>(.*?)<", self.http.get("/events").text)

    def links(self, path):
        return dict(re.findall(r"(/s/\w+)</a> works until (.*?) after", self.http.get(path).text))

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


def saved(picture, format="PNG", **options):
    picture.save(encoded := io.BytesIO(), format, **options)
    return encoded.getvalue()


def thumbnail(client, path):
    return Image.open(io.BytesIO(client.http.get(f"{path}/thumbnail").data)).convert("L")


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


def test_only_visits_count_and_renew(host, ada, site):
    path, stranger = ada.upload(noise(5, 5), temporary="").location, Client(host).http

    def views():
        return sum(count for _, count in site.account("ada").counters.series(path[-31:])[PERIODS[-1]])

    ada.http.get(path)  # the upload's redirect
    ada.http.get(ada.post(f"/shorten/{path[-31:]}").location)
    stranger.get(f"{path}/original", headers={"Referer": f"http://localhost{path}?from=mail"})
    stranger.get(f"{path}/thumbnail")
    assert [stranger.head(path + part).status_code for part in ("", "/file", "/original")] == [200] * 3
    assert views() == 0
    for count, headers in enumerate([{}, {"Referer": "http://localhost:81/blog"}, {"If-None-Match": "*"}], 1):
        host.wait(23 * HOUR)
        stranger.get(f"{path}/original", headers=headers)
        assert views() == count
    host.wait(23 * HOUR)
    assert stranger.head(path).status_code == 200
    host.wait(2 * HOUR)
    assert stranger.head(path).status_code == 404


def test_a_browser_that_sends_no_referer_is_counted_once(host, ada, site):
    path, stranger = ada.upload(noise(5, 5)).location, Client(host).http
    for browser, parts, views in [
        (ada.http, ["", "/original"], 0),  # the upload's redirect
        (stranger, ["", "/original"], 1),
        (stranger, ["/original"], 2),
    ]:
        assert {browser.get(path + part).status_code for part in parts} == {200}
        assert sum(count for _, count in site.account("ada").counters.series(path[-31:])[PERIODS[-1]]) == views


def test_signing_out_ends_that_session_and_no_other(host):
    laptop, phone = Client(host).join("dee"), Client(host)
    phone.post("/", name="dee", password=PASSWORD)
    path, token = laptop.upload(noise(5, 5)).location, laptop.token()
    before = laptop.copy()
    laptop.post("/leave")
    laptop.post("/", name="dee", password=PASSWORD)
    assert before.copy().http.post(f"/delete/{path[-31:]}", data={"token": token}).status_code == 403
    assert before.copy().http.get("/u/dee").status_code == 403
    assert before.http.post("/", data={"token": token, "name": "dee", "password": PASSWORD}).status_code == 303
    assert path in phone.http.get("/u/dee").text


def test_a_double_click_acts_once(host, site):
    client, data = Client(host), noise(5, 5)

    def submit(path, **fields):
        return client.double_click(lambda client, token: client.post(path, token=token, **fields))

    submit("/", name="fay", password=PASSWORD, new="")
    assert "is taken" in Client(host).post("/", name="fay", password=PASSWORD, new="").text
    (path,) = set(client.double_click(lambda client, token: client.upload(data, token=token)))
    submit(f"/shorten/{path[-31:]}")
    (link,) = client.links(path)
    submit("/settings", theme="plum")
    submit("/settings/roll-back", to=0)
    assert [settings for _, settings in site.account("fay").settings_history()] == [Settings(), Settings(theme="plum")]
    submit(f"/delete/{path[-31:]}")
    assert client.events()[::-1] == [
        "Signed up", "Uploaded “a.png”", f"Made the short link {link[3:]}", "Changed the settings",
        "Rolled the settings back", "Deleted “a.png”",
    ]  # fmt: skip
    submit("/leave")


def test_the_same_file_from_a_new_form_or_a_new_file_from_the_same_form_is_another_image(ada):
    token = ada.token()
    uploads = [(noise(5, 5), token), (noise(6, 6), token), (noise(5, 5), ada.token())]
    assert len({ada.upload(data, token=token).location for data, token in uploads}) == 3


def test_each_link_keeps_its_own_lifetime(host, ada):
    path = ada.upload(noise(5, 5)).location
    ada.post(f"/shorten/{path[-31:]}")
    hasty = ada.copy()
    hasty.http.application = create_app(*host.broker, link_lifetime=60)
    hasty.post(f"/shorten/{path[-31:]}")
    links = {lifetime: link for link, lifetime in hasty.links(path).items()}
    for seconds, statuses in [(50, [302, 302]), (50, [302, 302]), (70, [404, 302]), (6 * DAY, [404, 302])]:
        host.wait(seconds)
        assert [hasty.http.get(links[each]).status_code for each in ("1 minute", "7 days")] == statuses
    assert ada.links(path) == {links["7 days"]: "7 days"}


def test_a_link_promises_no_longer_than_its_image_lives(ada):
    path = ada.upload(noise(5, 5), temporary="").location
    ada.post(f"/shorten/{path[-31:]}")
    assert [*ada.links(path).values()] == ["1 day"]


def test_the_links_and_accounts_of_release_0_1_0_keep_working(host):
    with database.connect(*host.broker) as connection:
        root, record = (
            connection.namespace("imagehost"),
            {"password": generate_password_hash(PASSWORD), "lifetime": DAY},
        )
        root.put("accounts", "old", {"record": json.dumps(record).encode()})
        client = Client(host)
        client.post("/", name="old", password=PASSWORD)
        path = client.upload(noise(5, 5)).location
        root.execute("DROP TABLE links")
        root.execute(f"CREATE TABLE links (target MAX_VERSIONS 1 TTL {3 * DAY})")
        root.put("links", "22222223", {"target": path.removeprefix("/u/").encode()})
    for link_lifetime in (1, 7 * DAY):
        create_app(*host.broker, link_lifetime=link_lifetime)
        host.wait(2 * DAY)
        assert client.http.get("/s/22222223").location == path
    assert client.links(path) == {"/s/22222223": "3 days"}
    host.wait(4 * DAY)
    assert client.http.get("/s/22222223").status_code == 404
    with client.http.session_transaction() as cookie:
        del cookie["id"]  # such a cookie could never be revoked
    assert client.http.get("/settings").status_code == 403


@pytest.mark.parametrize("title", ["\u3000東京\u3000タワー", "می\u200cروم", "👩\u200d🚀\U0001fae9", "10\xa0km\u200f"])
def test_titles_are_kept_as_typed(ada, title):
    assert f"<h1>{title}</h1>" in ada.http.get(ada.upload(noise(5, 5), title=title).location).text
    ada.post("/settings", title=title, theme="teal")
    assert f"<h1>{title}</h1>" in ada.http.get("/u/ada").text


@pytest.mark.parametrize(("options", "grey"), [({}, 64), ({"transparency": 0x4000}, 255), ({"transparency": 64}, 64)])
def test_sixteen_bit_grey_has_a_true_thumbnail(ada, options, grey):
    path = ada.upload(saved(Image.new("I;16", (2000, 8), 0x4000), **options)).location
    assert thumbnail(ada, path).getextrema() == (grey, grey)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_the_size_is_that_of_the_upright_picture(ada, format):
    picture, exif = Image.new("L", (32, 16)), Image.Exif()
    picture.paste(255, (0, 0, 8, 8))
    for orientation in range(1, 9):
        exif[ExifTags.Base.Orientation] = orientation
        data = saved(picture, format, exif=exif)
        path, upright = ada.upload(data).location, ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        assert f"{upright.width} \N{MULTIPLICATION SIGN} {upright.height}," in ada.http.get(path).text
        assert (thumbnail(ada, path).size, thumbnail(ada, path).getbbox()) == (upright.size, upright.getbbox())


def test_a_webp_is_not_turned_since_chromium_does_not_turn_it(ada):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    assert thumbnail(ada, ada.upload(saved(Image.new("L", (40, 20)), "WEBP", exif=exif)).location).size == (40, 20)


def test_malformed_exif_does_not_refuse_a_picture(ada):
    turned_and_resolution_as_text = struct.pack("<IHHHIIHHI4sI", 8, 2, 274, 3, 1, 6, 282, 2, 3, b"72", 0)
    for exif, size in [(b"not a TIFF header", (40, 20)), (b"II*\0" + turned_and_resolution_as_text, (20, 40))]:
        path = ada.upload(saved(Image.new("L", (40, 20)), exif=exif)).location
        assert thumbnail(ada, path).size == size


def test_each_period_of_counters_has_its_own_ttl(host, ada, stored):
    path = ada.upload(noise(5, 5)).location
    ada.http.get(f"{path}/file")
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
    oldest = [timestamp for timestamp, _ in bob.events(2000, None)][::-1]
    assert ["Older" in client.http.get(f"/events?before={oldest[count]}").text for count in (100, 101)] == [False, True]


def test_a_gallery_comes_in_pages_and_is_private_until_it_is_shared(host):
    owner, stranger = Client(host).join("cy"), Client(host)
    for number in range(25):
        if number == 24:
            assert "Older" not in owner.http.get("/u/cy").text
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


def test_a_file_may_have_all_of_16_mib(ada):
    assert ada.upload(noise(5, 5).ljust(2**24, b"\0")).status_code == 303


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
        with pytest.raises(HTTPError, match="413") as refused:
            member.upload(bytes(40 * 2**20))
        with refused.value as reply:
            assert b'<p role="alert">An upload may have at most 16 MiB.' in reply.read()
        with closing(http.client.HTTPConnection(url.removeprefix("http://").rstrip("/"), timeout=PATIENCE)) as endless:
            endless.request("POST", "/upload", headers={"Content-Length": str(2**40)})
            assert endless.getresponse().status == 413
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
            process.send_signal(signal.SIGHUP)
            process.wait()
    assert not living(tmp_path)
