"""cqlsh, and Cassandra's drivers for four languages, each with its default settings."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cql.oracle import REPLICATION
from tests.support.waiting import PATIENCE

EXAMPLES = Path(__file__).parents[2] / "examples" / "cql_drivers"
CQLSH = Path(sys.executable).with_name("cqlsh")
NOT_INSTALLED = 69
SCHEMA = f"""
    CREATE KEYSPACE shell WITH {REPLICATION};
    CREATE TYPE shell.place (city text, zip int);
    CREATE TABLE shell.people (
        team text, id int, name text, born timestamp, tags set<text>, home frozen<place>, motto text STATIC,
        PRIMARY KEY (team, id)
    ) WITH CLUSTERING ORDER BY (id DESC) AND comment = 'it''s a test';
"""

pytestmark = pytest.mark.long


@pytest.mark.parametrize("language", ["python", "java", "node", "go"])
def test_an_example_prints_what_its_readme_says(cluster, language):
    command = [EXAMPLES / "run", language, "127.0.0.1", str(cluster.cql_port)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=280, env=os.environ | {"PYTHON": sys.executable}
    )
    if done.returncode == NOT_INSTALLED:
        pytest.skip(done.stderr.strip())
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == re.search(r"```text\n(.*?)```", (EXAMPLES / "README.md").read_text(), re.DOTALL)[1]


def test_cqlsh_rebuilds_a_keyspace_from_describe_and_copy(cluster, tmp_path):
    def cqlsh(script):
        command, env = [CQLSH, "127.0.0.1", str(cluster.cql_port)], os.environ | {"HOME": str(tmp_path), "TZ": "UTC"}
        done = subprocess.run(
            command, input=script, capture_output=True, text=True, cwd=tmp_path, env=env, timeout=PATIENCE
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout

    rows = "".join(
        f"INSERT INTO shell.people (team, id, name, born, tags, home, motto) VALUES ('t{n % 40}', {n}, 'Zoë, \"{n}\"',"
        f" {n * 10**9}, {{'a', 'b{n}'}}, {{city: 'Bern', zip: {n}}}, 'go {n % 40}');\n"
        for n in range(120)
    )
    describe, show = "DESCRIBE KEYSPACE shell;\n", "SELECT * FROM shell.people;\n"
    assert "120 rows exported" in cqlsh(f"{SCHEMA}{rows}COPY shell.people TO 'people.csv';\n")
    before = cqlsh(describe + show)
    statements = before[before.index("CREATE") : before.rindex(";") + 1]
    assert "comment = 'it''s a test'" in statements
    assert re.search(r"t7 \| +47 \| +go 7 \| 1971-06-28 23:33:20.*\{city: 'Bern', zip: 47\} \| +Zoë, \"47\"", before)
    assert "120 rows imported" in cqlsh(f"DROP KEYSPACE shell;\n{statements}\nCOPY shell.people FROM 'people.csv';\n")
    assert cqlsh(describe + show + "DROP KEYSPACE shell;\n") == before
