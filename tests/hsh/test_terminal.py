"""hsh as a person uses it, on a pseudo-terminal."""

import os
import re
import select
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager

import pytest

from tests.support.waiting import PATIENCE

ENTER, UP, CTRL_C, CTRL_D = "\r", "\x1b[A", "\x03", "\x04"
PROMPT = "hsh:/"
# Tab offers no names if the cluster takes two seconds to give them.
PATIENT_HSH = f"""import sys, hypercell_hsh.names
from hypercell_hsh.main import main
hypercell_hsh.names.LOOK_UP_SECONDS = {PATIENCE}
sys.exit(main())"""


class Screen:
    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._unread = b""

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def expect(self, text):
        """Read up to and including `text`, and return what came before it."""
        while text.encode() not in self._unread:
            assert select.select([self._descriptor], [], [], PATIENCE)[0], f"no {text!r} in {self._unread!r}"
            self._unread = re.sub(rb"\x1b\[[0-9;?]*[A-Za-z]", b"", self._unread + os.read(self._descriptor, 65536))
        before, _, self._unread = self._unread.partition(text.encode())
        return before

    def answer(self, keys, reply):
        self.expect(PROMPT)
        self.type(keys)
        return self.expect(reply)


@contextmanager
def shell_on_terminal(cluster, namespace, home, *flags, pager=""):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 200))
    environment = {**os.environ, "HOME": str(home), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "PAGER": pager}
    command = [sys.executable, "-c", PATIENT_HSH, "--dir", cluster.dir, "--namespace", namespace, *flags]
    shell = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment, cwd=home)
    try:
        yield shell, Screen(ours)
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


def test_a_conversation_in_cql(cluster, namespace, tmp_path):
    keyspace = namespace[1:]
    with shell_on_terminal(cluster, namespace, tmp_path, pager="head -n 3") as (shell, screen):
        replication = "replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"
        screen.answer(f"CREATE KEYSPACE {keyspace} WITH {replication};{ENTER}", "OK")
        screen.expect(f"{namespace} (CQL)>")
        screen.type(f"CREATE TABLE pages (p int, c int, body text, PRIMARY KEY (p, c));{ENTER}")
        screen.expect("OK")
        screen.answer(f"BEGIN BATCH UPDATE pag\t SET bo\t = $${ENTER}", "$$>")
        keys = ", ".join(map(str, range(50)))
        screen.type(f";$$ WHERE p = 1 AND c IN ({keys});{ENTER}APPLY BATCH;{ENTER}")
        screen.expect("OK")
        screen.answer(f"SELECT blob_as_text(0x1b5b324a) AS a, body FROM pages;{ENTER}", "\\x1b[2J │ \\n;")
        assert b"rows)" not in screen.expect(PROMPT)  # the pager has left after the first row
        screen.type(f"SELECT password 'secret';{ENTER}")
        screen.expect("Error")
        screen.answer(f"DROP KEYSPACE {keyspace};{ENTER}", "OK")
        screen.expect(f"{namespace}>")
        screen.type(CTRL_D)
        assert shell.wait(PATIENCE) == 0
    history = (tmp_path / ".hsh_history").read_text()
    assert ("APPLY BATCH" in history, "secret" in history) == (True, False)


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
        screen.answer(f"INSERT INTO t VALUES ('a', 'f', 'it's');{ENTER}", " '>")
        screen.type(CTRL_C)
        screen.expect("Cancelled.")
        screen.answer(f"SELECT *{ENTER}FROM t;{ENTER}", "loaded │ f      │ v")

        # Ctrl-C during a statement ends only that statement.
        screen.answer(f"LOAD DATA INFILE 'fifo' INTO TABLE t;{ENTER}", ";")
        with open(tmp_path / "fifo", "wb") as feed:
            # A load begins once it has read enough to tell the format.
            feed.write((b"more\tf\t" + b"v" * 1000 + b"\n") * 3000)
            feed.flush()
            screen.expect("bytes")
            shell.send_signal(signal.SIGINT)
        screen.expect("Cancelled.")
        screen.answer(f"SELECT * FROM t;{ENTER}", "loaded │ f      │ v")
        screen.expect(PROMPT)
        screen.type(CTRL_D)
        assert shell.wait(PATIENCE) == 0

    with shell_on_terminal(cluster, namespace, tmp_path) as (shell, screen):
        screen.answer(UP, "FROM t;")
        screen.type(ENTER)
        screen.expect("loaded │ f      │ v")


def test_tab_completes_keywords_tables_families_and_files(cluster, namespace, tmp_path):
    (tmp_path / "harvest.tsv").write_text("row\tweight\tfound\n")
    assert cluster.hsh("CREATE TABLE orchard (weight, other);", "--namespace", namespace).returncode == 0
    with shell_on_terminal(cluster, namespace, tmp_path) as (_, screen):
        screen.expect(PROMPT)
        for keys, completed in [("LOAD DATA INF", "ILE"), (" 'har", "vest.tsv"), ("' INTO TABLE or", "chard")]:
            screen.type(f"{keys}\t")
            screen.expect(completed)
        screen.type("; SELECT * FROM orchard WHERE wei\t")
        screen.expect("ght")
        screen.type(f" = 'found';{ENTER}")
        screen.expect("row │ weight │ found")


def test_the_prompt_follows_the_namespace_and_a_typo_gets_a_hint(cluster, namespace, tmp_path):
    with shell_on_terminal(cluster, namespace, tmp_path) as (_, screen):
        screen.answer(f"CREATE NAMESPACE shop; USE shop; CREATE TABLE items (price TTL 60);{ENTER}", "OK (")
        screen.expect(f"hsh:{namespace}/shop>")
        screen.type(f"DESCRIBE item;{ENTER}")
        assert b"CRITICAL" not in screen.expect("did you mean 'items'?")
        screen.answer(f"DESCRIBE items;{ENTER}", " price  │ default      │ false   │              │  60 │")


@pytest.mark.parametrize("flags", [[], ["--test-mode"], ["--format", "csv"]])
def test_a_stored_value_cannot_control_the_terminal(flags, cluster, namespace, tmp_path):
    value = b"<\x1b]0;x\x07\r\xc2\x9b\xff>"
    script = f"CREATE TABLE t (f); INSERT INTO t VALUES ('r', 'f', X'{value.hex()}'); SELECT * FROM t;"
    assert cluster.hsh(script, "--namespace", namespace).stdout == b"r\tf\t%b\n" % value
    with shell_on_terminal(cluster, namespace, tmp_path, "-e", "SELECT * FROM t", *flags) as (_, screen):
        screen.expect(r"<\x1b]0;x\x07\x0d\xc2\x9b\xff>")


def test_only_a_result_that_is_longer_than_the_screen_goes_to_the_pager(cluster, namespace, tmp_path):
    lines = "".join(f"{number:05}\tf\tv\n" for number in range(20_000))
    load = "CREATE TABLE t (f); LOAD DATA INFILE '-' INTO TABLE t"
    assert cluster.hsh(lines, "--namespace", namespace, "-e", load).returncode == 0
    with shell_on_terminal(cluster, namespace, tmp_path, pager="sed 's/^/paged:/; 30q'") as (shell, screen):
        assert b"paged:" not in screen.answer(f"SELECT * FROM t LIMIT 10;{ENTER}", "(10 cells)")
        screen.answer(f"SELECT * FROM t;{ENTER}", "paged: 00027 │")
        assert b"00028" not in screen.answer(f"quit{ENTER}", "quit")
        assert shell.wait(PATIENCE) == 0


def test_columns_that_do_not_fit_become_a_record(cluster, namespace, tmp_path):
    script = f"CREATE TABLE t (f); INSERT INTO t VALUES ('{'r' * 60}', 'f:{'q' * 60}', 'v');"
    query = "SELECT * FROM t DISPLAY_TIMESTAMPS DISPLAY_REVISIONS"
    with shell_on_terminal(cluster, namespace, tmp_path, "-e", script + query) as (_, screen):
        screen.expect("── 1 ──")
        screen.expect(" value     │ v\r\n(1 cell)")
