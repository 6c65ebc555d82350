"""hsh as a person uses it, on a pseudo-terminal."""

import os
import re
import select
import signal
import subprocess
import termios
from contextlib import contextmanager

from tests.support.cluster import HSH, PATIENCE

ENTER, UP, CTRL_C, CTRL_D = "\r", "\x1b[A", "\x03", "\x04"


class Screen:
    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._unread = b""

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def expect(self, text):
        """Read up to and including `text`."""
        while text.encode() not in self._unread:
            assert select.select([self._descriptor], [], [], PATIENCE)[0], f"no {text!r} in {self._unread!r}"
            self._unread = re.sub(rb"\x1b\[[0-9;?]*[A-Za-z]", b"", self._unread + os.read(self._descriptor, 65536))
        self._unread = self._unread.partition(text.encode())[2]

    def answer(self, keys, reply):
        self.expect("hypertable>")
        self.type(keys)
        self.expect(reply)


@contextmanager
def shell_on_terminal(cluster, namespace, home):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 200))
    environment = {**os.environ, "HOME": str(home), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    command = [HSH, "--dir", cluster.dir, "--namespace", namespace]
    shell = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment, cwd=home)
    try:
        yield shell, Screen(ours)
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


def test_a_conversation(cluster, namespace, tmp_path):
    (tmp_path / "a.tsv").write_text("loaded\tf\tv\n")
    os.mkfifo(tmp_path / "fifo")
    with shell_on_terminal(cluster, namespace, tmp_path) as (shell, screen):
        screen.answer(f"CREATE TABLE t{ENTER}", "->")
        screen.type(f"(f); LOAD DATA INFILE 'a.tsv' INTO TABLE t;{ENTER}")
        screen.expect("100%")
        screen.expect("Total cells:  1")
        screen.answer(f"SELECT * FORM t;{ENTER}", "expected FROM")
        screen.answer(f"DROP TABLE t{CTRL_C}", "Cancelled.")
        screen.answer(f"SELECT *{ENTER}FROM t;{ENTER}", "loaded\tf\tv")

        # Ctrl-C during a statement ends only that statement.
        screen.answer(f"LOAD DATA INFILE 'fifo' INTO TABLE t;{ENTER}", ";")
        with open(tmp_path / "fifo", "wb") as feed:
            # A load begins once it has read enough to tell the format.
            feed.write((b"more\tf\t" + b"v" * 1000 + b"\n") * 3000)
            feed.flush()
            screen.expect("bytes")
            shell.send_signal(signal.SIGINT)
        screen.expect("Cancelled.")
        screen.answer(f"SELECT * FROM t;{ENTER}", "loaded\tf\tv")
        screen.expect("hypertable>")
        screen.type(CTRL_D)
        assert shell.wait(PATIENCE) == 0

    with shell_on_terminal(cluster, namespace, tmp_path) as (shell, screen):
        screen.answer(UP, "FROM t;")
        screen.type(ENTER)
        screen.expect("loaded\tf\tv")


def test_tab_completes_keywords_tables_families_and_files(cluster, namespace, tmp_path):
    (tmp_path / "harvest.tsv").write_text("row\tweight\tfound\n")
    assert cluster.hsh("CREATE TABLE orchard (weight, other);", "--namespace", namespace).returncode == 0
    with shell_on_terminal(cluster, namespace, tmp_path) as (_, screen):
        screen.expect("hypertable>")
        for keys, completed in [("LOAD DATA INF", "ILE"), (" 'har", "vest.tsv"), ("' INTO TABLE or", "chard")]:
            screen.type(f"{keys}\t")
            screen.expect(completed)
        screen.type("; SELECT * FROM orchard WHERE wei\t")
        screen.expect("ght")
        screen.type(f" = 'found';{ENTER}")
        screen.expect("row\tweight\tfound")
