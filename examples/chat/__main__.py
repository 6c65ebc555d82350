"""Chat on a Hypercell cluster that starts and stops with this program."""

from __future__ import annotations

import argparse
import getpass
import signal
import sys
from pathlib import Path

from cassandra import RequestExecutionException, RequestValidationException
from cassandra.cluster import Cluster

import hypercell
from examples.chat.conversation import Conversation, printable
from examples.chat.search import Search
from examples.chat.store import Store
from examples.own_cluster import own_cluster


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.chat", description=__doc__)
    parser.add_argument("--dir", type=Path, default="data/chat", help="for the cluster and the index (%(default)s)")
    folder = parser.parse_args().dir
    with own_cluster(folder / "cluster") as addresses, hypercell.connect(dir=folder / "cluster") as db:
        host, _, port = addresses["CQL"].rpartition(":")
        with Cluster([host], int(port), connect_timeout=60, control_connection_timeout=60) as driver:
            store = Store(driver.connect())
            search = Search(folder / "index", db.namespace("chat").typed_table("messages"), store)
            converse(Conversation(store, search, getpass.getuser()))


def converse(conversation: Conversation) -> None:
    if is_terminal := sys.stdin.isatty():
        conversation.take("/help")
    while True:
        try:
            line = input(printable(f"#{conversation.channel} <{conversation.name}> ") if is_terminal else "")
            conversation.take(line)
        except EOFError:
            return
        except (RequestValidationException, RequestExecutionException, hypercell.HypercellError, ValueError) as error:
            print(f"chat: {printable(str(error))}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
