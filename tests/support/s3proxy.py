"""A loopback proxy in front of MinIO, which records requests and misbehaves on demand."""

import http.client
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.minio import PASSWORD, USER

RESIGNED = {"authorization", "expect", "host", "x-amz-content-sha256", "x-amz-date"}


class S3Proxy:
    """A context manager. An *action* takes a `Request`, and returns the reply, or None to hang up."""

    def __init__(self, minio):
        self.minio = minio
        self.requests = []  # (method, path with its query)
        self.ignored_headers = set()
        self.usually = Request.forward  # the action for a request that meets no rule
        self._rules = []
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.proxy, self._server.request_queue_size = self, 128
        self._server.server_bind()
        self._server.server_activate()
        self.env = {**self.minio.env, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.server_port}"}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, *_):
        self._server.shutdown()
        self._server.server_close()
        assert kind or not self._rules, f"no request met {self._rules}"

    def on(self, method, part, *actions):
        """Give each action one of the next requests with this method and with `part` in its path."""
        self._rules += [(method, part, action) for action in actions]

    def answer(self, request):
        with self._lock:
            self.requests.append((request.method, request.path))
            rule = next((rule for rule in self._rules if rule[0] == request.method and rule[1] in request.path), None)
            if rule:
                self._rules.remove(rule)
        return rule[2](request) if rule else self.usually(request)


class Request:
    def __init__(self, proxy, method, path, headers, body):
        self.proxy, self.method, self.path, self.headers, self.body = proxy, method, path, headers, body

    def forward(self):
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        address, dropped = self.proxy.minio.address, RESIGNED | self.proxy.ignored_headers
        headers = {name: value for name, value in self.headers.items() if name.lower() not in dropped}
        signed = AWSRequest(self.method, f"http://{address}{self.path}", headers, self.body)
        S3SigV4Auth(Credentials(USER, PASSWORD), "s3", "us-east-1").add_auth(signed)
        with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            connection.request(self.method, self.path, self.body, dict(signed.headers))
            reply = connection.getresponse()
            return reply.status, dict(reply.getheaders()), reply.read()


def refuse(status, code):
    body = f"<Error><Code>{code}</Code><Message>said the proxy</Message></Error>".encode()
    return lambda request: (status, {"Content-Length": str(len(body))}, body)


def lose_reply(request):
    request.forward()


def cut_reply(request):
    status, headers, body = request.forward()
    return status, {**headers, "Connection": "close"}, body[: len(body) // 2]


def before(step, then=Request.forward):
    """Hold a request back while `step` runs."""

    def action(request):
        step()
        return then(request)

    return action


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.proxy.answer(Request(self.server.proxy, self.command, self.path, self.headers, body))
        if reply is None:
            self.close_connection = True
            return
        status, headers, body = reply
        self.send_response_only(status)
        headers.pop("Transfer-Encoding", None)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
