import itertools

import pytest

from tests.support.browser import chromium, visitor
from tests.support.imagehost import PASSWORD, noise

HOUR, DAY = 3600, 86400
_numbers = itertools.count()

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def browser(host):
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(host, browser):
    """In the gallery of a new account."""
    with visitor(browser, host.url) as page:
        complaints = []
        page.on("console", lambda message: "404" in message.text or complaints.append(message.text))
        page.on("dialog", lambda dialog: complaints.append("a script ran") or dialog.dismiss())
        page.goto("/")
        assert all(rule in page.inner_text("main") for rule in ("2 to 24 lower-case letters", "8 to 200 characters"))
        page.get_by_label("Name").fill(f"user{next(_numbers)}")
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Make an account")
        yield page
        assert complaints == []


def press(page, button, nth=0):
    with page.expect_navigation():
        page.get_by_role("button", name=button).nth(nth).click()


def upload(page, title, data, *, temporary=False):
    page.goto("/")
    page.get_by_label("Image").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": data})
    page.get_by_label("Title").fill(title)
    page.get_by_label("Temporary").set_checked(temporary)
    press(page, "Upload")
    return page.url


def widths(page):
    """Of the pictures, as the browser has decoded them."""
    return page.locator("main img").evaluate_all("pictures => pictures.map(each => each.naturalWidth)")


def gallery(page):
    page.goto("/")
    return page.locator(".tile .name").all_inner_texts()


def views(page):
    return [int(page.inner_text(f"#{period} b")) for period in ("minutes", "hours", "days")]


def test_upload_view_and_delete(host, page):
    title, data = '<script>alert(1)</script> "é"', noise(960, 300)
    first = upload(page, title, data)
    assert (page.inner_text("h1"), widths(page)) == (title, [960])
    assert page.request.get(page.get_by_text("Direct link").get_attribute("href")).body() == data
    host.wait(1)
    upload(page, "", noise(30, 20, format="GIF"))
    assert (gallery(page), widths(page)) == (["a.png", title], [30, 480])
    page.goto(first)
    question = page.get_by_role("alertdialog")
    page.get_by_role("button", name="Delete").dblclick()
    assert title in question.inner_text()
    page.get_by_role("button", name="Keep it").click()
    assert (question.count(), page.request.head(first).status) == (0, 200)
    page.get_by_role("button", name="Delete").click()
    press(page, "Delete for good")
    assert gallery(page) == ["a.png"]
    assert page.goto(first).status == 404
    page.goto("/events")
    events = [f"Deleted “{title}”", "Uploaded “a.png”", f"Uploaded “{title}”", "Signed up"]
    assert page.locator("td + td").all_inner_texts() == events


def test_a_temporary_image_lives_until_a_day_after_its_last_visit(host, page):
    data = noise(200, 100)
    upload(page, "kept", data)
    unvisited = upload(page, "unvisited", data, temporary=True)
    host.wait(1)
    visited = upload(page, "visited", data, temporary=True)
    for hours in (17, 23, 23, 17, 23):  # far past the TTL of the bytes that were first written
        host.wait(hours * HOUR)
        assert page.request.get(f"{visited}/file").body() == data
    assert page.goto(unvisited).status == 404
    host.wait(23 * HOUR)
    assert (gallery(page), widths(page)) == (["visited", "kept"], [200, 200])  # a listing is no visit
    host.wait(2 * HOUR)
    assert gallery(page) == ["kept"]
    assert [page.request.get(f"{visited}/{part}").status for part in ("file", "original", "thumbnail")] == [404] * 3
    page.goto(visited)
    assert "expired" in page.get_by_role("alert").inner_text()


def test_a_short_link_lives_until_a_week_after_its_last_use(host, browser, page):
    image = upload(page, "linked", noise(20, 20))
    press(page, "Make a short link")
    page.reload()
    link = page.get_by_role("status").get_by_role("link").inner_text()
    with visitor(browser, host.url) as stranger:
        for _ in range(2):
            host.wait(6 * DAY)
            stranger.goto(link)
            assert (stranger.url, widths(stranger)) == (image, [20])
        assert stranger.get_by_role("button").count() == stranger.get_by_role("status").count() == 0
        host.wait(8 * DAY)
        assert (stranger.goto(link).status, stranger.goto(image).status) == (404, 200)


def test_views_are_counted_by_minute_hour_and_day(host, page):
    image = upload(page, "counted", noise(20, 20))
    assert views(page) == [0, 0, 0]
    page.reload()
    assert views(page) == [1, 1, 1]
    page.request.get(f"{image}/file")
    host.wait(60)
    page.reload()
    assert views(page) == [3, 3, 3]
    assert [text.split()[0] for text in page.locator("#minutes rect").all_text_contents()] == ["2", "1"]
    for seconds, expected in [(2 * HOUR, [1, 4, 4]), (3 * DAY, [1, 1, 5]), (31 * DAY, [1, 1, 1])]:
        host.wait(seconds)
        page.reload()
        assert views(page) == expected


def test_settings_roll_back(host, page):
    def heading_and_colour():
        page.goto("/")
        return page.inner_text("h1"), page.locator("header").evaluate("bar => getComputedStyle(bar).backgroundColor")

    at_first, looks = heading_and_colour(), []
    for title, theme in [("Holidays", "plum"), ("A mistake", "amber")]:
        page.goto("/settings")
        page.get_by_label("Title").fill(title)
        page.get_by_label("Theme").select_option(theme)
        press(page, "Save")
        looks.append(heading_and_colour())
    assert [title for title, _ in looks] == ["Holidays", "A mistake"]
    assert looks[0][1] != looks[1][1]
    page.goto("/settings")
    press(page, "Roll back to this")
    assert page.locator("td:nth-child(2)").all_inner_texts() == ["Holidays", "A mistake", "Holidays", ""]
    assert heading_and_colour() == looks[0]
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/settings")
    cells = page.locator("td:not(:empty)").evaluate_all("cells => cells.map(each => each.getBoundingClientRect())")
    assert all(cell["right"] <= 360 and cell["height"] < 44 for cell in cells)  # none is cut off or takes two lines
    press(page, "Roll back to this", nth=-1)
    assert heading_and_colour() == at_first
