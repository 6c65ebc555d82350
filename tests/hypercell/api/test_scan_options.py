import itertools
import random

import pytest

import hypercell
from hypercell import Column, HypercellError, Where

KEYS = [b"a", b"a\x01", b"ab", b"a\xff", b"a\xff\xff", b"b", b"m", b"ma", b"z", b"\xff"]
COLUMNS = ["f", "f:a", "f:b", "g:a"]


@pytest.fixture(scope="module")
def tables(cluster):
    with hypercell.connect(dir=cluster.dir) as root:
        db = root.namespace("api_scans", create=True)
        db.execute("CREATE TABLE grid (f, g) SPLIT AT ('ab', 'm')")
        db.execute("CREATE TABLE fruit (info, tag, INDEX tag)")
        grid, fruit = db.table("grid"), db.table("fruit")
        for key in KEYS:
            grid.put(key, dict.fromkeys(COLUMNS, "x"))
        fruit.put("apple", {"info:colour": "red", "info:cost": "3", "tag:1": "sweet", "tag:2": "hard"})
        fruit.put("lime", {"info": "?", "info:colour": "green", "tag:1": "sour", "tag:2": "hard"})
        fruit.put("plum", {"info:colour": "reddish", "tag:1": "sweet"})
        yield grid, fruit


def test_any_mix_of_row_bounds_gives_the_rows_within_all(tables):
    rng, points = random.Random(1), [b"", b"a\0", b"aa", b"\xff\xff", b"\xff\xff\xff", *KEYS]
    holds = {
        "start": bytes.__ge__,
        "after": bytes.__gt__,
        "stop": bytes.__lt__,
        "through": bytes.__le__,
        "prefix": bytes.startswith,
        "rows": lambda key, rows: key in rows,
    }
    for _ in range(1000):
        names = [rng.choice(["start", "after"]), rng.choice(["stop", "through"]), "prefix", "rows"]
        options = {name: rng.choice(points) for name in names if rng.random() < 0.5}
        if "rows" in options:
            options["rows"] = rng.choices(KEYS, k=rng.randrange(8))
        expected = [key for key in KEYS if all(holds[name](key, bound) for name, bound in options.items())]
        options |= {"reverse": rng.random() < 0.5, "limit": rng.choice([None, None, 0, 2])}
        low, high = (options.get(name) for name in names[:2])
        options["reverse"] &= low is None or high is None or low <= high
        expected = expected[:: -1 if options["reverse"] else 1][: options["limit"]]
        assert [row for row, _ in tables[0].scan(**options)] == expected, options


def test_bounds_within_rows(tables):
    cells = [(key, column) for key in KEYS for column in COLUMNS]
    bounds = [b"b", b"m", *((key, column) for key in (b"b", b"m") for column in ["f", "f:", "f:a", "f:b", "g", "g:a"])]

    def covered(bound):
        row, column = bound if isinstance(bound, tuple) else (bound, "")
        named = [name for name in COLUMNS if (name == column.rstrip(":") if ":" in column else name.startswith(column))]
        return [cells.index((row, name)) for name in named]

    for low, high, first, last in itertools.product(bounds, bounds, ["start", "after"], ["stop", "through"]):
        begin = covered(low)[0] if first == "start" else covered(low)[-1] + 1
        end = covered(high)[0] if last == "stop" else covered(high)[-1] + 1
        options = {first: low, last: high}
        try:
            found = [(cell.row, cell.column) for cell in tables[0].cells(**options)]
        except HypercellError as error:  # families are in the schema's order, so here a swap is more likely a mistake
            found = [] if low[1][0] > high[1][0] and "after its end" in error.cause else error
        assert found == cells[begin:end], options
    assert len(list(tables[0].cells(after=(b"z", "f")))) == 5
    assert len(list(tables[0].cells(stop=(b"a", "g")))) == 3


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ({"columns": "info:colour"}, "red green reddish"),
        ({"columns": ["info:", "tag:2"]}, "hard ? hard"),
        ({"columns": ["info", "info:cost"], "limit": 1}, "red 3"),
        ({"columns": []}, ""),
        ({"columns": Column("info", prefix="cos")}, "3"),
        ({"columns": Column("tag", regex="[2-9]")}, "hard hard"),
        ({"row_regex": "m$"}, "reddish sweet"),
        ({"value_regex": b"^s.*t"}, "sweet sweet"),
        ({"where": Where("info:colour", equals="red")}, "red 3 sweet hard"),
        ({"where": Where("info", prefix="red"), "columns": "tag:1"}, "sweet sweet"),
        ({"where": [Where("info:colour"), Where("info:cost")], "match_all": True}, "red 3 sweet hard"),
        (
            {"where": [Where("info:cost"), Where(Column("info", prefix="col"), regex="n$")]},
            "red 3 sweet hard ? green sour hard",
        ),
        ({"where": Where("tag", equals="sweet"), "columns": "info:colour"}, "red reddish"),
        ({"where": [Where("tag", equals=v) for v in ("sweet", "hard")], "match_all": True}, "red 3 sweet hard"),
        ({"where": [], "prefix": "p"}, "reddish sweet"),
        ({"offset": 2}, "reddish sweet"),
        ({"cell_offset": 3, "cell_limit": 2}, "hard ?"),
        ({"cells_per_family": 1, "limit": 2}, "red sweet ? sour"),
        ({"cell_limit": 0}, ""),
        ({"columns": "tag:1", "reverse": True, "offset": 1, "prefix": None}, "sour sweet"),
    ],
)
def test_filters(tables, options, values):
    assert [value.decode() for _, cells in tables[1].scan(**options) for value in cells.values()] == values.split()


def test_keys_only(tables):
    assert list(tables[1].scan(prefix="p", keys_only=True)) == [(b"plum", {"info:colour": b"", "tag:1": b""})]


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"prefx": "a"}, TypeError, "unknown scan option 'prefx'; did you mean 'prefix'"),
        ({"prefx": None}, TypeError, "unknown scan option"),
        ({"end": "a"}, TypeError, "unknown scan option 'end'; the options are prefix, start, after, stop, "),
        ({"start": "z", "stop": "a", "reverse": True}, ValueError, "lower bound even in reverse"),
        ({"prefix": 1}, TypeError, "prefix must be str or bytes"),
        ({"limit": -1}, ValueError, "limit is negative"),
        ({"limit": "1"}, TypeError, "limit must be an int"),
        ({"start": "a", "after": "a"}, ValueError, "exclude each other"),
        ({"start": ("a", "info"), "prefix": "a"}, ValueError, "cannot be combined"),
        ({"start": ("a",)}, ValueError, "a row and a column"),
        ({"versions": 2}, ValueError, "use cells"),
        ({"where": "info = 'x'"}, TypeError, "takes hypercell.Where"),
        ({"where": Where("info", equals="a", prefix="a")}, ValueError, "exclude each other"),
        ({"columns": Column("info", regex="(")}, HypercellError, "missing \\)"),
    ],
)
def test_bad_options(tables, options, kind, words):
    with pytest.raises(kind, match=words):
        list(tables[1].scan(**options))
