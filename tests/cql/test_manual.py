"""The examples of docs/cql.md, in order. A `text` block is what the last statement before it gives."""

import re
from pathlib import Path

from hypercell.cql.values import to_literal
from tests.cql.client import Client

PAGE = Path(__file__).parents[2] / "docs" / "cql.md"


def shown(answer):
    rows = [[to_literal(c.type, value) for c, value in zip(answer.columns, row, strict=True)] for row in answer.rows]
    return [[column.name for column in answer.columns], *rows]


def test_the_examples_of_the_manual(cluster):
    compared = 0
    with Client(cluster.cql_address) as client:
        for kind, body in re.findall(r"^```(\w*)\n(.*?)\n```$", PAGE.read_text(), re.MULTILINE | re.DOTALL):
            if kind == "sql":
                answers = [client.run(statement) for statement in re.split(r";$", body, flags=re.MULTILINE)[:-1]]
            elif kind == "text":
                assert shown(answers[-1]) == [[cell.strip() for cell in line.split("|")] for line in body.splitlines()]
                compared += 1
        client.run("DROP KEYSPACE chat")
    assert compared >= 8
