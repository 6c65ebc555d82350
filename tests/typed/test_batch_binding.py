"""A batch is bound with one set of buffers, so no row may leave anything behind for the next."""

import random
from decimal import Decimal

import pytest

from hypercell.cql.values import from_python
from hypercell.model.errors import Code
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell.typed.kernels.write_template import WriteTemplate, combine
from hypercell.typed.requests import Action, Assignment, Change, Marker, Write
from tests.support.storage import fails_with
from tests.typed.histories import DEFINITIONS, table_of

CHOICES = {
    "k": [1, 2, 3],
    "c": [Decimal("1"), Decimal("1.50")],  # the second needs a spelling
    "s": [None, "static"],
    "a": [None, 7],
    "m": [None, {Decimal("2.0"): 1, Decimal("1"): 2}],
}


def on_the_wire(values):
    parts = (b"\xff" * 4 if value is None else len(value).to_bytes(4) + value for value in values)
    return len(values).to_bytes(2) + b"".join(parts)


@pytest.mark.parametrize("timestamp", [None, 5])
def test_it_gives_what_binding_each_row_gives(timestamp):
    rng, table = random.Random(0), table_of(DEFINITIONS["spelt"])
    columns = {column.name: column for column in table.columns}
    assignments = tuple(Assignment(columns[name].id, Action.SET, Marker(at)) for at, name in enumerate("sam", 2))
    insert = Write(Change.INSERT, (Marker(0),), (Marker(1),), assignments, ttl=Marker(5))
    template = WriteTemplate(RowLayout(table), insert, markers=6)

    def row():
        chosen = ((columns[name].type, rng.choice(choices)) for name, choices in CHOICES.items())
        values = [None if value is None else from_python(type, value) for type, value in chosen]
        return on_the_wire([*values, rng.choice([0, 60]).to_bytes(4)])

    batch = [row() for _ in range(100)]
    mutations = template.bind_batch(batch, timestamp)
    assert len(mutations) == 3
    assert mutations == combine(template.bind(values, timestamp) for values in batch)
    assert template.bind_batch([], timestamp) == []
    with fails_with(Code.BAD_VALUE, "1 values are bound to 6 markers"):
        template.bind_batch([batch[0], on_the_wire([b"1234"])], timestamp)
