import pytest

from hypercell.model.limits import MAX_STATEMENT_BYTES

START, END = b"INSERT INTO t VALUES ('r', 'f', '", b"')"


@pytest.mark.parametrize("excess", [0, 1])
def test_a_statement_may_have_16_mib(excess, cluster, namespace):
    value = b"v" * (MAX_STATEMENT_BYTES + excess - len(START + END))
    script = b"CREATE TABLE t (f);\n" + START + value + END + b";\n"
    inserted = cluster.hsh(script, "--namespace", namespace)
    stored = cluster.hsh("SELECT * FROM t;", "--namespace", namespace)
    if excess:
        cause = b"HQL parse error (the statement has 16777217 bytes; the limit is 16 MiB)"
        assert (inserted.returncode, cause in inserted.stdout, stored.stdout) == (2, True, b"")
    else:
        assert (inserted.returncode, stored.stdout == b"r\tf\t" + value + b"\n") == (0, True)
