"""An index changes only the speed of `where`."""

import random

from hypercell import Column, Where

ROWS = [f"{letter}{number}" for letter in "az" for number in range(12)]
COLUMNS = ["f", "f:a", "f:ab", "f:b", "g", "g:a"]
VALUES = ["", "free", "fresh", "pro", "prop"]
SCHEMAS = {
    "plain": "",
    "values": ", INDEX f, INDEX g",
    "qualifiers": ", QUALIFIER INDEX f, QUALIFIER INDEX g",
    "mixed": ", INDEX f, QUALIFIER INDEX f",
}


def random_where(rng):
    column = rng.choice([*COLUMNS, "f:", Column("f", prefix="a"), Column("g", regex="^a"), Column("f", regex="b$")])
    tests = [{}, {"equals": rng.choice(VALUES)}, {"prefix": "fre"}, {"regex": rng.choice(["^pro$", "e$", "^fr|op"])}]
    return Where(column, **rng.choice(tests))


def random_query(rng):
    choices = {
        "match_all": [True],
        "columns": ["g", ["f:a", "other"], Column("f", prefix="a")],
        "versions": [1, 2],
        "since": [2, 3],
        "until": [4, 5],
        "prefix": ["a", "z1"],
        "rows": [rng.sample(ROWS, 8)],
        "value_regex": ["r"],
        "limit": [1, 3],
        "offset": [2],
        "cell_limit": [5],
        "reverse": [True],
    }
    options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.3}
    return {"where": [random_where(rng) for _ in range(rng.randint(1, 3))], **options}


def test_any_query_gives_the_same_rows_with_and_without_an_index(db):
    for name, indexes in SCHEMAS.items():
        db.execute(f"CREATE TABLE {name} (f, g MAX_VERSIONS 2, other{indexes}) SPLIT AT ('m')")
        history = random.Random(1)
        for _ in range(2):  # the first writes end up in a cell store, and the others in a cell cache
            db.execute(f"COMPACT TYPE = MINOR TABLE {name}")
            with db.table(name).batch() as batch:
                for _ in range(150):
                    row, column = history.choice(ROWS), history.choice([*COLUMNS, "other"])
                    if history.random() < 0.1:
                        batch.delete(row, column)
                    else:
                        batch.put(row, {column: history.choice(VALUES)}, timestamp=history.randint(1, 5))
    rng, found = random.Random(2), 0
    for _ in range(150):
        query = random_query(rng)
        plain, *indexed = ([*db.table(name).cells(**query)] for name in SCHEMAS)
        assert indexed == [plain] * 3, query
        found += bool(plain)
    assert found > 75


def test_where_tests_the_versions_that_the_call_reads(db):
    db.execute("CREATE TABLE t (p, INDEX p)")
    table, pro = db.table("t"), Where("p:plan", equals="pro")
    table.put("r", {"p:plan": "pro"}, timestamp=1)
    table.put("r", {"p:plan": "free"}, timestamp=2)
    assert list(table.scan(where=pro)) == []
    assert list(table.scan(where=pro, until=2)) == [(b"r", {"p:plan": b"pro"})]
    assert [cell.value for cell in table.cells(where=pro)] == [b"free", b"pro"]
