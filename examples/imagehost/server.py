"""Waitress, changed so that it is the application that refuses a large upload, with a page that says why."""

from __future__ import annotations

import copy
from typing import Any

from flask import Flask
from waitress import channel, create_server, parser  # type: ignore[import-untyped]

from examples.imagehost.app import MAX_REQUEST_BYTES

THREADS = 8
MAX_DISCARDED_BYTES = 2**30  # Waitress refuses a larger body unread


class _Parser(parser.HTTPRequestParser):  # type: ignore[misc]
    adj: Any  # the server's settings

    def parse_header(self, header: bytes) -> None:
        """Read a body that is too large, but keep none of it. Browsers may show no answer until all is sent."""
        super().parse_header(header)
        if self.content_length > MAX_REQUEST_BYTES:
            self.body_rcv.buf.append = lambda _: None
            self.adj = copy.copy(self.adj)
            self.adj.max_request_body_size = MAX_DISCARDED_BYTES


class _Channel(channel.HTTPChannel):  # type: ignore[misc]
    parser_class = _Parser


def listen(app: Flask, port: int) -> Any:
    server = create_server(
        app, host="127.0.0.1", port=port, threads=THREADS, max_request_body_size=MAX_REQUEST_BYTES + 1
    )
    server.channel_class = _Channel
    return server
