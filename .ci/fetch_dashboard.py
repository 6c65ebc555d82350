"""Fetch the dashboard's first page and each file that it names, given the output of `hypercell status --json`."""

import json
import re
import sys
import time
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

(address,) = (process["address"] for process in json.loads(sys.argv[1])["processes"] if process["role"] == "monitor")
deadline = time.monotonic() + 30


def fetch(path: str) -> bytes:
    while True:
        try:
            with build_opener(ProxyHandler({})).open(f"http://{address}{path}", timeout=30) as reply:
                return bytes(reply.read())
        except URLError as error:
            if not isinstance(error.reason, ConnectionRefusedError) or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


files = re.findall(r'"(/static/[^"]+)"', fetch("/").decode())
if not files or not all(map(fetch, files)):
    sys.exit(f"the dashboard lacks some of its files: {files}")
