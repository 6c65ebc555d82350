import os
import random
import re
import shlex
import subprocess
from collections import Counter

import pytest

from hypercell.cli.streaming import parse_split, split_name
from hypercell.model.errors import HypercellError
from hypercell.model.ranges import END_ROW
from tests.support.analytics import QUICK_JVM
from tests.support.cluster import HYPERCELL
from tests.support.tools import TOOLS, find_program
from tests.support.waiting import PATIENCE

HARD_BYTES = b"aiq\\\t\n\rrnt :\xfe"


@pytest.fixture
def line(small_cluster, db):
    return lambda name, *rest: [HYPERCELL, name, "--dir", str(small_cluster.dir), "--namespace", db.path, *rest]


@pytest.fixture
def run(line):
    def run(*arguments, input=b"", status=0, **environment):
        options = {"capture_output": True, "timeout": PATIENCE, "env": os.environ | environment}
        result = subprocess.run(line(*arguments), input=input, **options)
        assert result.returncode == status, result.stderr
        return result.stderr.decode() if status else result.stdout

    return run


def fill(table):
    rng = random.Random(4)
    with table.batch() as batch:
        for _ in range(500):
            row, qualifier, value = (bytes(rng.choices(HARD_BYTES, k=rng.randint(least, 3))) for least in (1, 0, 0))
            batch.put(row, {b"f:" + qualifier: value + b"\0" * rng.randint(0, 1)}, timestamp=rng.randint(-5, 5))


def test_the_splits_of_a_table_copy_it(create, run):
    source, copy = create("source", splits=r"SPLIT AT ('a.', 'i t')"), create("copied")
    fill(source)
    splits = run("splits", "source")
    assert splits == b"..a%2E\na%2E..i%20t\ni%20t..\n"
    lines = run("export", "--timestamps", "--split", "-", "source", input=splits)
    assert lines == run("export", "select * from source DISPLAY_TIMESTAMPS;")
    run("import", "copied", input=lines)
    assert copy.to_arrow() == source.to_arrow()


def test_a_copy_without_timestamps_keeps_the_latest_value(create, run):
    source, copy = create("source"), create("copied")
    for value in ("active", "banned"):
        source.put("r", {"f": value})
    run("import", "copied", input=run("export", "source"))
    assert [cell.value for cell in copy.cells()] == [b"banned", b"active"]


def test_import_refuses_a_coarser_unit_and_deletes(table, run):
    message = run("import", "t", input=b"1700000000\tr\tf\tv\n5\tr\tf\t\tDELETE CELL\n", status=1)
    assert re.search(r"line 1: .* give --timestamp-unit\n  line 2: it is a delete", message)
    run("import", "--timestamp-unit=s", "t", input=b"1700000000\tr\tf\tv\n")
    assert [cell.timestamp for cell in table.cells()] == [17 * 10**17]


def test_a_select_filters_one_split(table, run):
    table.load_arrow({"row": [*"ahijz"], "f:x": [*"12345"], "g": [*"vwxyz"]})
    assert run("splits", "SELECT * FROM t WHERE ROW > 'h' LIMIT 1") == b"h..p\np..\n"
    assert run("export", "--split", "h..p", "SELECT f FROM t LIMIT 1") == b"i\tf:x\t3\n"
    query = "SELECT * FROM t WHERE 'h','g' <= CELL <= 'z','g' KEYS_ONLY"
    assert run("export", "--split", "..h", query) == b"h\tg\t\n"


def test_each_line_says_whether_it_has_a_timestamp(table, run):
    lines = b"a\tf:x\t1\n7\tb\tf\tone\ttwo" + b"\t" * 300 + b"\nbad\n\nc\tx\tv\nd\tf\tv\tw\na\tn\t2\na\tn\t3"
    message = run("import", "t", input=lines, status=1)
    assert message.splitlines() == [
        "hypercell: bad lines skipped: 3; cells loaded: 4",
        "  line 3: it has 1 of 3 fields",
        "  line 5: unknown column family 'x'",
        "  line 6: bad timestamp 'd': write 'YYYY-MM-DD [HH:MM[:SS[.fraction]]]', and then any zone as 'Z' or as its "
        "offset, '+HH:MM'",
    ]
    assert dict(table.scan()) == {b"a": {"f:x": b"1", "n": b"5"}, b"b": {"f": b"one\ttwo" + b"\t" * 300}}
    assert next(table.cells(prefix="b")).timestamp == 7


def test_a_repeated_hadoop_task_may_set_a_counter_but_not_add(table, run):
    again = {"mapreduce_task_attempt_id": "attempt_1_0001_r_000000_1"}
    run("import", "t", input=b"a\tn\t=5\n", **again)
    assert "could count twice" in run("import", "t", input=b"a\tn\t5\n", status=1, **again)
    assert table.get("a") == {"n": b"5"}


def test_export_ends_quietly_when_its_reader_goes(table, line):
    table.load_arrow({"row": range(1000), "f": [b"x" * 1000] * 1000})
    with subprocess.Popen(line("export", "t"), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        assert export.stdout.readline().startswith(b"0\tf\tx")
        export.stdout.close()
        assert (export.stderr.read(), export.wait(PATIENCE)) == (b"", 141)


@pytest.mark.parametrize(
    ("query", "message"),
    [("absent", "there is no table"), ("SELECT x FROM t", "family 'x'"), ("SELECT * FROM t FS = ','", "no meaning")],
)
def test_a_bad_query(table, run, query, message):
    assert message in run("export", query, status=1)


def test_split_names():
    for bounds in [(b"", END_ROW), (b"-a..b", b"\xfe %"), (b"a_1", END_ROW)]:
        assert parse_split(split_name(*bounds)) == bounds
    for name in (b"", b"a", b"b..a", b"a..b..c", b"%4..", b"a b.."):
        with pytest.raises(HypercellError, match="is not a line of `hypercell splits`"):
            parse_split(name)


@pytest.mark.long
def test_a_hadoop_streaming_job_reads_one_table_and_writes_another(create, line, run, tmp_path):
    """The mappers read a split each. The reducer copies the cells, and counts each row's."""
    if not (TOOLS / "hadoop-streaming" / "pom.xml").exists():
        pytest.skip("hadoop-streaming is not installed; run .ci/install-analytics")
    source, target = create("source"), create("target")
    fill(source)
    (tmp_path / "splits").write_bytes(run("splits", "source"))
    count = r"""LC_ALL=C awk -F'\t' '{ print; print $2 "\tn:cells\t1" }'"""
    (tmp_path / "reduce.sh").write_text(f"set -o pipefail; {count} | {shlex.join(line('import', 'target'))}")
    settings = {"hadoop.tmp.dir": tmp_path / "tmp", "mapreduce.jobtracker.staging.root.dir": tmp_path / "staging"}
    job = [
        *(find_program("java"), *QUICK_JVM.split(), "-cp", TOOLS / "hadoop-streaming" / "*"),
        "org.apache.hadoop.streaming.HadoopStreaming",
        *(f"-D{name}={value}" for name, value in {**settings, "mapreduce.framework.name": "local"}.items()),
        *("-input", "splits", "-inputformat", "org.apache.hadoop.mapred.lib.NLineInputFormat", "-output", "out"),
        *("-mapper", " ".join(line("export", "--timestamps", "--split", "-", "source"))),
        *("-reducer", f"bash {tmp_path / 'reduce.sh'}"),
    ]
    result = subprocess.run(job, cwd=tmp_path, capture_output=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr.decode()[-3000:]
    assert target.to_arrow(columns="f") == source.to_arrow()
    counted = {row: int(cells["n:cells"]) for row, cells in target.scan(columns="n")}
    assert counted == Counter(cell.row for cell in source.cells())
