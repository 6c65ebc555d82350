import contextlib
import threading
from dataclasses import dataclass

import pytest
from flask import Flask
from werkzeug.serving import make_server

from examples.imagehost.app import create_app
from hypercell.api.loopthread import LoopThread
from hypercell.model.units import SECOND
from hypercell.rpc.address import split_address
from hypercell_thriftbroker.service import ThriftBrokerOptions, serve
from tests.support.local import LocalCluster


@dataclass
class Host:
    app: Flask
    url: str
    broker: tuple[str, int]
    cluster: LocalCluster
    thread: LoopThread

    def wait(self, seconds):
        """On the cluster's thread, so that time never jumps between a server's readings of its two clocks."""

        async def advance():
            self.cluster.clock.advance(seconds)

        self.thread.run(advance())


@pytest.fixture(scope="module")
def host():
    """The site, over a real Thrift port, on a cluster whose clock the test moves. Images live a day, links a week."""
    cluster, services, thread = LocalCluster(), contextlib.AsyncExitStack(), LoopThread()

    async def start():
        await services.enter_async_context(cluster)
        options = ThriftBrokerOptions("thriftbroker", "127.0.0.1:0", cluster.settings, hyperspace=cluster.hyperspace)
        return split_address(await services.enter_async_context(serve(options)))

    with contextlib.ExitStack() as held:
        held.callback(thread.stop)
        held.callback(lambda: thread.run(services.aclose()))
        broker = thread.run(start())
        app = create_app(*broker, clock=lambda: cluster.clock.now / SECOND)
        server = make_server("127.0.0.1", 0, app, threaded=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        held.callback(server.shutdown)
        yield Host(app, f"http://127.0.0.1:{server.port}", broker, cluster, thread)
