"""What the monitor shows to each certificate."""

import contextlib
import http.client

import pytest

from hypercell_monitor.web import PAGES
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

ROUTES = [*(PAGES.keys() - {"/table", "/server"}), "/server?name=rs1", "/api/status", "/metrics", "/healthz"]


def get(secure, user, route):
    context = secure.certs.context(secure.certs[user])
    with contextlib.closing(http.client.HTTPSConnection(secure.address("monitor"), context=context)) as connection:
        connection.request("GET", route)
        response = connection.getresponse()
        return response.status, response.read().decode()


def seen_by(secure, user):
    def is_healthy():
        """It is not while the range server stalls."""
        status, text = get(secure, user, "/healthz")
        texts.append(text)
        return status == 200

    answers = [get(secure, user, route) for route in ROUTES if route != "/healthz"]
    assert {status for status, _ in answers} == {200}
    texts = [text for _, text in answers]
    eventually(is_healthy)
    return "".join(texts)


def test_a_viewer_sees_only_the_tables_that_it_may_read(secure):
    marks = ["/a/t", "/a/sub/t", "/ab/t"]
    shown = seen_by(secure, "root")
    assert [mark for mark in marks if mark in shown] == marks
    shown = seen_by(secure, "other")
    assert [mark for mark in [*marks, "cut0", "cut1"] if mark in shown] == ["/ab/t"]
    assert "cut2" in get(secure, "other", "/table?name=/ab/t")[1]
    for route in ("/table?name=/a/t", "/heat?table=/a/t"):
        assert (get(secure, "root", route)[0], get(secure, "other", route)[0]) == (200, 404)


def test_a_name_without_rights_sees_nothing(secure):
    for route in ROUTES:
        status, text = get(secure, "nobody", route)
        assert (status, "has no right on any namespace" in text) == (403, True)
