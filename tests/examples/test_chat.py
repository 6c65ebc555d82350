"""The chat example, as a process with its own cluster, and its search beside other writers."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from cassandra.cluster import Cluster

from examples.chat.conversation import Conversation
from examples.chat.search import Search
from examples.chat.store import Store
from hypercell.testing import TemporaryCluster
from tests.support.waiting import PATIENCE

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.long
def test_the_conversation_of_its_readme(tmp_path):
    typed, printed = re.findall(r"```text\n(.*?)```", (ROOT / "examples/chat/README.md").read_text(), re.DOTALL)
    command = [sys.executable, "-m", "examples.chat", "--dir", tmp_path]
    done = subprocess.run(command, input=typed, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.partition("\n")[2]) == (0, printed), done.stderr
    assert "chat:" not in done.stderr


@pytest.mark.long
def test_the_search_follows_other_writers_through_restarts_and_a_truncate(tmp_path, capsys):
    timeouts = {"connect_timeout": PATIENCE, "control_connection_timeout": PATIENCE}
    with TemporaryCluster() as cluster, Cluster(port=cluster.cql_port, **timeouts) as driver:
        store, db = Store(driver.connect()), cluster.connect()

        def found(words):
            search = Search(tmp_path, db.namespace("chat").typed_table("messages"), store)
            return sorted(message.body for message in search.find(words, 10))

        for channel, body in [("a", "one apple"), ("a", "two apples"), ("b", "an \x1b[2J apple")]:
            store.post(channel, "ada", body)
        assert len(found("apple")) == 3
        [first] = [message for message in store.in_channel("a") if message.body == "one apple"]
        db.cql("UPDATE chat.messages USING TIMESTAMP 1 SET body = 'late' WHERE channel = 'a' AND id = ?", [first.id])
        db.cql("DELETE FROM chat.messages WHERE channel = 'a' AND id > ?", [first.id])
        assert found("apple late (") == found("*") == ["an \x1b[2J apple", "one apple"]
        Conversation(store, None, "bob").take("/join #b")
        assert capsys.readouterr().out == "#b <ada> an \\x1b[2J apple\n"
        db.cql("TRUNCATE chat.messages")
        store.post("c", "bob", "a new apple")
        assert found("apple") == ["a new apple"]
