"""hsh as scripts use it."""

import re
import socket
import subprocess
import sys

import pytest

from hypercell.supervisor.ports import reserve
from tests.support.cluster import HSH
from tests.support.waiting import PATIENCE

SETUP = "CREATE TABLE t (f); INSERT INTO t VALUES ('2020-01-01', 'r', 'f', 'v');"
NO_TABLE = b"Hypertable CRITICAL - HYPERTABLE table does not exist ("


@pytest.fixture
def hsh(cluster, namespace, tmp_path):
    return lambda text, *flags: cluster.hsh(text, "--namespace", namespace, *flags, cwd=tmp_path)


def test_results_go_to_standard_output_and_statistics_to_standard_error(hsh):
    done = hsh(f"{SETUP}\nSELECT *\nFROM t", "--profile")
    assert (done.returncode, done.stdout) == (0, b"r\tf\tv\n")
    assert re.match(rb"\n  Elapsed time:  \d+\.\d\d s\nAvg value size:  1\.00 bytes\n", done.stderr)
    assert b"\n   Total cells:  1\n" in done.stderr
    assert b"\nCells returned:  1\n" in done.stderr


def test_a_batch_stops_at_its_first_error(hsh):
    done = hsh("EXISTS TABLE t;\nSELECT *\n  FORM t; EXISTS TABLE t;\nEXISTS TABLE t;")
    assert done.returncode == 2
    assert done.stdout.decode().splitlines() == [
        "false",
        "Hypertable CRITICAL - HYPERTABLE HQL parse error "
        "(line 2, column 3: expected FROM, not 'FORM'; did you mean FROM?)",
        "    FORM t",
        "    ^",
    ]


def test_test_mode_echoes_and_goes_on_with_the_next_line(hsh):
    done = hsh(
        f"  {SETUP}\nDROP TABLE u; DROP TABLE t;\npause x;\npause 0;\nSHOW CREATE TABLE t;\nquit\nSTATUS;",
        "--test-mode",
    )
    lines = done.stdout.split(b"\n")
    assert (done.returncode, done.stderr) == (0, b"")
    assert lines[2].startswith(NO_TABLE)
    del lines[2:5]
    assert lines == [
        *(SETUP.encode(), b"DROP TABLE u; DROP TABLE t;", b"pause x;", b"error: invalid seconds specification"),
        *(
            b"pause 0;",
            b"SHOW CREATE TABLE t;",
            b"CREATE TABLE t (",
            b"  f,",
            b"  ACCESS GROUP default (f)",
            b");",
            b"",
            b"",
        ),
    ]


def test_a_command_file_may_have_comments_and_source_other_files(hsh, tmp_path):
    (tmp_path / "outer").write_text(
        "# first\nEXISTS TABLE t;\nsource inner\nsystem echo hello\nhelp use\nexit 7\nSTATUS;"
    )
    (tmp_path / "inner").write_text("# all of this; is a comment\nCREATE TABLE t (f);\nSHOW TABLES")
    done = hsh("", "--command-file", "outer")
    assert done.returncode == 7
    assert done.stdout.startswith(b"false\nt\nhello\n\nUSE name\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("source loop", b"more than 32 deep"), ("source absent", b"file not found"), ("system exit 3", b"status 3")],
)
def test_a_command_that_fails_stops_the_batch(text, cause, hsh, tmp_path):
    (tmp_path / "loop").write_text("source loop")
    done = hsh(f"{text}\nEXISTS TABLE t;")
    assert done.returncode == 2
    assert cause in done.stdout
    assert done.stdout.count(b"\n") == 1


def test_a_script_keeps_the_bytes_of_its_strings_and_may_start_with_a_byte_order_mark(hsh, tmp_path):
    value = "one  \n\n  # two; quit\nexit\n"
    script = f"# DROP TABLE u; DROP TABLE u;\nCREATE TABLE t (f);\nINSERT INTO t VALUES ('r', 'f', '{value}');\n"
    (tmp_path / "script").write_text(script, encoding="utf-8-sig")
    (tmp_path / "wide").write_text(script, encoding="utf-16")
    done = hsh("", "--exec", "source script\nSELECT * FROM t NO_ESCAPE;\nsource wide", "--batc")
    assert done.stdout.decode().startswith(f"r\tf\t{value}\nHypertable CRITICAL")
    assert b"'wide' is UTF-16; save it as UTF-8" in done.stdout


def test_load_takes_any_bytes_from_standard_input(hsh):
    line = b"-5\tr\xfe\tf:q\t\\0\x80\r\n"
    script = "CREATE TABLE t (f); LOAD DATA INFILE '-' INTO TABLE t; SELECT * FROM t DISPLAY_TIMESTAMPS"
    done = hsh(line, "-e", script, "--timestamp-format", "nanoseconds")
    assert (done.returncode, done.stdout) == (0, line)
    warning, _, statistics = done.stderr.partition(b"\n")
    assert b"a CR before the newline was kept" in warning
    assert statistics.startswith(b"Load complete.\n\n  Elapsed time:")


def test_a_load_reports_its_size_and_its_key_beside_the_results(hsh, tmp_path):
    (tmp_path / "a.csv").write_bytes(b"id,First Name\n1,Ann\n")
    done = hsh(f"CREATE TABLE t (p); LOAD DATA INFILE '{tmp_path}/a.csv' INTO TABLE t; SELECT * FROM t;")
    assert (done.returncode, done.stdout) == (0, b"1\tp:First Name\tAnn\n")
    assert done.stderr.startswith(b"Loading 20 bytes of input data...\nLoad complete.\n\n       Row key:  id\n")


def test_silent_leaves_only_the_exit_status(hsh):
    done = hsh(f"{SETUP} SELECT * FROM u;", "--silent")
    assert (done.returncode, done.stdout, done.stderr) == (2, b"", b"")


def test_a_datagram_follows_each_statement(hsh):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(PATIENCE)
        hsh("SHOW TABLES; SHOW TABLES;", "--notification-address", str(listener.getsockname()[1]))
        assert [listener.recv(9), listener.recv(9)] == [b"\n", b"\n"]


def test_a_reader_that_leaves_ends_the_shell_quietly(hsh, cluster, namespace):
    lines = "".join(f"{number:06}\tf\t{'v' * 100}\n" for number in range(20_000))
    assert hsh(lines, "-e", "CREATE TABLE t (f); LOAD DATA INFILE '-' INTO TABLE t").returncode == 0
    command = [HSH, "--hyperspace", cluster.hyperspace, "--namespace", namespace, "-e", "SELECT * FROM t"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as shell:
        assert shell.stdout.readline().startswith(b"000000\tf\t")
        shell.stdout.close()
        assert (shell.stderr.read(), shell.wait(PATIENCE)) == (b"", 141)


def test_a_missing_namespace_runs_nothing(cluster):
    done = cluster.hsh("STATUS;", "--namespace", "absent")
    assert done.returncode == 2
    assert done.stdout == b"Hypertable CRITICAL - HYPERTABLE namespace does not exist (there is no namespace /absent)\n"


@pytest.mark.parametrize(("flags", "status"), [([], 2), (["--output-only"], 0)])
def test_without_a_cluster(flags, status, tmp_path):
    done = subprocess.run([HSH, "--dir", tmp_path, "-e", "STATUS", *flags], capture_output=True, timeout=PATIENCE)
    assert done.returncode == status
    assert b"no cluster is running" in done.stdout


def test_a_short_timeout_that_expires_names_its_unit():
    with reserve() as absent:
        command = [HSH, "--hyperspace", absent, "--timeout", "5", "-e", "STATUS"]
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE)
    assert done.returncode == 2
    assert done.stdout.endswith(b"a bare number is milliseconds; for seconds, write --timeout 5s.\n")


def test_a_batch_does_not_pay_for_slow_imports():
    check = (
        "import sys, hypercell_hsh.main; "
        "sys.exit(sorted({'rich', 'prompt_toolkit', 'pyarrow'} & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", check], check=True, timeout=PATIENCE)
