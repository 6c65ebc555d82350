"""Start a Hypercell cluster and the image host, and stop both on Ctrl-C."""

from __future__ import annotations

import argparse
import contextlib
import functools
import signal
import sys

from thriftpy2.transport import TTransportException

from examples.imagehost.app import DAY, create_app
from examples.imagehost.server import listen
from examples.own_cluster import own_cluster


def main() -> None:
    options = _parser().parse_args()
    with contextlib.ExitStack() as held:
        host, port = options.thrift or _address(held.enter_context(own_cluster(options.dir))["Thrift"])
        app = create_app(host, port, lifetime=options.lifetime, link_lifetime=options.link_lifetime)
        server = listen(app, options.port)
        print(f"The image host is at http://127.0.0.1:{server.effective_port}", flush=True)
        server.run()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m examples.imagehost", description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: %(default)s)")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--dir", default="data/imagehost", help="the cluster's directory (default: %(default)s)")
    where.add_argument("--thrift", metavar="HOST:PORT", type=_address, help="use this broker, and start no cluster")
    lifetime = functools.partial(parser.add_argument, metavar="SECONDS", type=_seconds)
    lifetime("--lifetime", default=DAY, help="of a new account's temporary images (default: a day)")
    lifetime("--link-lifetime", default=7 * DAY, help="of new short links (default: a week)")
    return parser


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal()):
        raise argparse.ArgumentTypeError(f"must be HOST:PORT, not '{text}'")
    return host, int(port)


def _seconds(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= 3650 * DAY):
        raise argparse.ArgumentTypeError(f"must be from 1 second to 10 years, not '{text}'")
    return int(text)


if __name__ == "__main__":
    try:
        main()
    except TTransportException as error:
        sys.exit(f"imagehost: the Thrift broker does not answer: {error.message}")
    except OSError as error:
        sys.exit(f"imagehost: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
