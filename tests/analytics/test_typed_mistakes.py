"""What a user of pandas gets wrong with a typed table, and is told."""

import math

import pandas as pd
import pytest

import hypercell
from hypercell import HypercellError

ORDERS = pd.DataFrame(
    {
        "id": [1, 2],
        "Amount": [1.5, None],
        "buyer": ["kim", None],
        "items": pd.array([3, None], dtype="Int64"),
        "at": pd.to_datetime(["2024-01-31", None]),
    }
)


@pytest.fixture(scope="module")
def root(small_cluster):
    with hypercell.connect(dir=small_cluster.dir) as root:
        yield root


@pytest.fixture(scope="module")
def shop(root):
    root.cql("CREATE KEYSPACE mistakes WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
    shop = root.namespace("mistakes")
    shop.create_table("Orders", ORDERS, partition_key="id")
    shop.cql('CREATE INDEX ON "Orders" (items)')
    shop.cql('CREATE INDEX ON "Orders" (buyer)')
    shop.cql('CREATE MATERIALIZED VIEW copy AS SELECT * FROM "Orders" WHERE id IS NOT NULL PRIMARY KEY (id)')
    return shop


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda db: db.cql("SELECT * FROM Orders"), "did you mean 'Orders', which needs double quotes"),
        (lambda db: db.table("Orders").count(where="Amount > 1"), "did you mean 'Amount', which needs double quotes"),
        (lambda db: db.cql('SELECT byer FROM "Orders"'), r"did you mean 'buyer'\?"),
        (lambda db: db.table("Orders").to_arrow(columns="amount"), r"did you mean 'Amount'\?"),
        (lambda db: db.create_table("other", ORDERS, partition_key="ID"), r"did you mean 'id'\?"),
        (lambda db: db.cql('SELECT * FROM "Orders" WHERE items > 1'), "no ranges, as one made with USING 'sai' would"),
        (lambda db: db.cql("SELECT * FROM \"Orders\" WHERE buyer > 'a'"), "no index on 'buyer' serves this"),
        (lambda db: [*db.table("copy").changes()], "is a materialized view; follow the changes of its table"),
        (lambda db: db.table("Orders").load_arrow({"id": ["x"]}), "; nothing was loaded"),
    ],
)
def test_the_error_says_what_to_do(shop, call, cause):
    with pytest.raises(HypercellError, match=cause):
        call(shop)


def test_a_table_that_is_named_as_in_cql(root, shop):
    with pytest.raises(HypercellError, match="write keyspace/table"):
        root.table("mistakes.Orders")
    assert root.table("mistakes/Orders").path == "/mistakes/Orders"


def test_text_is_not_exported_under_a_workbooks_name(shop, tmp_path):
    with pytest.raises(HypercellError, match=r"cannot be a \.xlsx file"):
        shop.table("Orders").to_file(tmp_path / "orders.xlsx")
    assert not [*tmp_path.iterdir()]


def test_the_gaps_of_a_frame_are_null_as_parameters(shop):
    for row in ORDERS.itertuples(index=False):
        shop.cql('INSERT INTO "Orders" (id, "Amount", buyer, items, at) VALUES (?, ?, ?, ?, ?)', row)
    amount, *others = shop.cql('SELECT "Amount", buyer, items, at FROM "Orders" WHERE id = 2').one()
    assert math.isnan(amount)
    assert others == [None, None, None]


def test_durations_come_back_from_pandas(shop):
    frame = pd.DataFrame({"id": [1, 2, 3], "took": pd.to_timedelta(["90min", None, "-1ns"])})
    first, second = (shop.create_table(name, frame, partition_key="id") for name in ("took", "took_again"))
    first.load_arrow(frame)
    second.load_arrow(first.to_arrow().to_pandas())
    assert second.to_arrow() == first.to_arrow()
