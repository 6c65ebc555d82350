"""The image host as a process, a client for its forms, and pictures to upload."""

import http.cookiejar
import io
import random
import re
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from tests.support.waiting import PATIENCE

ROOT = Path(__file__).parents[2]
PASSWORD = "correct horse"


def noise(width, height, seed=0, format="PNG"):
    """Return a picture that does not compress. As a PNG, it has about three bytes a pixel."""
    picture = Image.frombytes("RGB", (width, height), random.Random(seed).randbytes(3 * width * height))
    picture.save(encoded := io.BytesIO(), format, compress_level=0)
    return encoded.getvalue()


def form_token(html):
    return re.search(r'name="token" value="(\w+)"', html)[1]


@contextmanager
def running(*options):
    """Give the process of `python -m examples.imagehost`, and its URL."""
    command = [sys.executable, "-m", "examples.imagehost", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            announced = next(line for line in process.stdout if line.startswith("The image host is at"))
            yield process, announced.split()[-1]
        finally:
            process.terminate()
            process.wait(PATIENCE)


class Member:
    """Someone who has signed in over HTTP, or with `new` signed up."""

    def __init__(self, url, name, *, new=True):
        self._url = url
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        self._opener = urllib.request.build_opener(cookies, urllib.request.ProxyHandler({}))
        self._token = form_token(self.get("/").decode())
        self._post("/", name=name, password=PASSWORD, **({"new": ""} if new else {}))
        self._token = form_token(self.get("/settings").decode())

    def get(self, path):
        with self._opener.open(self._url + path, timeout=PATIENCE) as reply:
            return reply.read()

    def upload(self, data, **fields):
        """Return the path of the image's page."""
        return self._post("/upload", image=FileStorage(io.BytesIO(data), "picture"), **fields)

    def _post(self, path, **fields):
        boundary, body = encode_multipart({"token": self._token, **fields})
        headers = {"Content-Type": f'multipart/form-data; boundary="{boundary}"'}
        with self._opener.open(urllib.request.Request(self._url + path, body, headers), timeout=PATIENCE) as reply:
            return reply.url.removeprefix(self._url)
