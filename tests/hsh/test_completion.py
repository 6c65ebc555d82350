import pytest

from hypercell_hsh.completion import FileName, suggest


class Names:
    def __init__(self, keyspace=None):
        self.keyspace = keyspace

    def keyspaces(self):
        return ["ks", "Other"]

    def typed_tables(self, keyspace):
        return {"ks": ["loads", "Mixed"], "Other": ["far"]}.get(keyspace, [])

    def columns(self, keyspace, table):
        return {("ks", "loads"): ["host", "cpu", "order"], ("Other", "far"): ["away"]}.get((keyspace, table), [])

    def listing(self, namespace):
        here = [("items", False), ("inner", True), ("my-log", False), ("my_list", False)]
        return {"": here, "inner/": [("deep", False)], "/": [("sys", True)]}.get(namespace, [])

    def families(self, table):
        return {"items": ["price", "pay-day", "info"], "inner/deep": ["down"]}.get(table, [])

    def snapshots(self, namespace):
        return ["monday"]


def offered(text, keyspace=None):
    before, _, after = text.partition("|")
    found = suggest(before, after, Names(keyspace))
    return found if isinstance(found, FileName) else [before[: len(before) - n] + word for word, n in found]


@pytest.mark.parametrize(
    ("text", "endings"),
    [
        ("SEL", ["SELECT"]),
        ("sh", ["show", "shutdown"]),
        (
            "SHOW ",
            ["CHANGED", "CREATE", "DATABASES", "NAMESPACES", "SERVER", "SETTINGS", "SNAPSHOTS", "TABLE", "TABLES"],
        ),
        ("USE 'a;b'; SELECT * FR", ["* FROM"]),
        ("SELECT * FROM items\nCELL_L", ["CELL_LIMIT", "CELL_LIMIT_PER_FAMILY"]),
        ("create namespace n if n", ["n if not exists"]),
        ("HELP COMPACT R", ["HELP COMPACT RANGES"]),
        ("SELECT * FROM i", ["FROM items"]),
        ("SELECT * FROM m", ["FROM 'my-log'", "FROM my_list"]),
        ("SELECT * FROM 'i", ["'inner/", "'items"]),
        ("DROP TABLE IF EXISTS 'inner/", ["'inner/deep"]),
        ("RESTORE TABLE items FROM SNAPSHOT m", ["SNAPSHOT monday"]),
        ("DROP SNAPSHOT IF EXISTS m", ["EXISTS monday"]),
        ("CREATE SNAPSHOT s FROM TABLE it", ["TABLE items"]),
        ("USE i", ["USE inner"]),
        ("USE '/s", ["USE '/sys"]),
        ("CREATE TABLE i", ["TABLE if not exists"]),
        ("SELECT info, p| FROM items", ["info, price"]),
        ("SELECT * FROM 'inner/deep' WHERE d", ["WHERE down"]),
        ("SELECT info:p| FROM items", []),
        ("ALTER TABLE items DROP (p", ["('pay-day'", "(price"]),
        ("INSERT INTO items VALUES ('r', 'pr", ["'price"]),
        ("INSERT INTO items VALUES ('pr", []),
        ("SELECT * FROM items REVE", ["items REVERSE"]),
        ("INCREMENT pr| IN items", ["INCREMENT price"]),
        ("INCREMENT price BY 2 IN i", ["IN items"]),
        ("INSERT INTO items VALUES ('r', 'info', 'v') IF NOT EXISTS 'pa", ["EXISTS 'pay-day"]),
        ("SELECT * FORM i", []),
        ("DESCRIBE it", ["DESCRIBE items"]),
        ("# don't; stop\nSELECT * FROM it", ["FROM items"]),
    ],
)
def test_what_is_offered(text, endings):
    found = offered(text)
    assert len(found) == len(endings), found
    assert all(map(str.endswith, found, endings)), found


@pytest.mark.parametrize(
    ("keyspace", "text", "endings"),
    [
        (None, "CREATE K", ["KEYSPACE"]),
        (None, "USE k", ["USE ks"]),
        (None, "SELECT * FROM k", ["FROM ks."]),
        (None, "SELECT * FROM ks.l", ["ks.loads"]),
        (None, "SELECT * FROM ks.loads WHERE h", ["WHERE host"]),
        (None, "help begin", ["help begin batch"]),
        ("ks", "UP", ["UPDATE"]),
        ("ks", "st", ["status", "stop"]),
        ("ks", "EXP", ["EXPLAIN"]),
        ("ks", "CREATE SN", ["SNAPSHOT"]),
        ("ks", "USE o", ['USE "Other"']),
        ("ks", "SELECT * FROM m", ['FROM "Mixed"']),
        ("ks", 'SELECT aw| FROM "Other".far', ["SELECT away"]),
        ("ks", "EXPLAIN SELECT * FROM Loads WHERE o", ['WHERE "order"']),
        ("ks", "SELECT * FROM loads ", ["ALLOW", "GROUP", "INTO FILE", "LIMIT", "ORDER", "PER", "WHERE"]),
        ("ks", "SELECT * FROM loads WHERE host = 'a' allow f", ["allow filtering"]),
        ("ks", "SELECT * FROM loads WHERE host = 'h", []),
        ("ks", "SELECT * FROM loads REVE", []),
        ("ks", "CREATE TABLE t (a map<text, ti", ["time", "timestamp", "timeuuid", "tinyint"]),
        ("ks", "BEGIN BATCH\nDELETE FROM loads WHERE host = $$;$$;\nAP", ["APPLY"]),
        ("ks", "STATUS; INSERT INTO loads (host, cp", ["(host, cpu"]),
        ("ks", "CREATE ROLE ann WITH pa", ["WITH password"]),
        ("ks", "COMPACT TABLE it", ["TABLE items"]),
    ],
)
def test_what_is_offered_of_cql(keyspace, text, endings):
    found = offered(text, keyspace)
    assert len(found) == len(endings), found
    assert all(map(str.endswith, found, endings)), found


@pytest.mark.parametrize(
    "text",
    ["LOAD DATA INFILE NO_LOG 'a/b", "SELECT * FROM t INTO FILE 'a/b", 'CREATE TABLE t WITH "a/b', "source a/b"],
)
def test_a_file_name_is_left_to_the_file_system(text):
    assert offered(text) == FileName("a/b")
