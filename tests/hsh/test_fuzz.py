"""Whatever the input, the splitter and completion raise nothing, and the parsers nothing but HypercellError."""

import random
import re
from collections import Counter
from pathlib import Path

import pytest

from hypercell.hql.located_errors import StatementError
from hypercell.hql.schema_xml_reader import from_xml
from hypercell.hql.syntax.parser import parse
from hypercell.model.errors import HypercellError
from hypercell.model.schema_rules import new_schema
from hypercell_hsh.completion import suggest
from hypercell_hsh.language import is_cql
from hypercell_hsh.splitter import Command, Splitter
from tests.hsh.test_completion import Names

CASES = b"".join(case.read_bytes() for case in sorted((Path(__file__).parents[1] / "hql" / "cases").glob("*.txt")))
STATEMENTS = [
    *re.findall(rb"^[A-Z].*;$", CASES, re.MULTILINE),
    b"BALANCE ('2/1'[..a], 'rs1', 'rs2'), ('3'['a'..??], 'rs1', 'rs2') DURATION = 1;",
    b"BALANCE ALGORITHM = 'offload rs1,rs2'; STOP rs1; SET READONLY = true, READONLY = false;",
]
CQL = re.findall(rb"^[A-Z].*;$", (Path(__file__).parents[2] / "docs" / "cql.md").read_bytes(), re.MULTILINE)
SCHEMAS = re.findall(rb"^<Schema.*?</Schema>$", CASES, re.MULTILINE | re.DOTALL)
NASTY = [*(bytes([byte]) for byte in b"\0\xff\x85\n\r'\"\\/;#(),:?<&-"), b"9" * 5000, b"1e999", b".5", b"''", b"\\q"]


def mangled(seeded, samples):
    parts, others = (re.findall(rb"\w+|'[^']*'|.", seeded.choice(samples), re.DOTALL) for _ in range(2))
    for _ in range(seeded.choice([1, 1, 2, 4])):
        at = seeded.randrange(len(parts) + 1)
        insertions = [[], [seeded.choice(NASTY)], [seeded.randbytes(1)], [seeded.choice(others)], others[at:]]
        parts[at : at + seeded.randrange(3)] = seeded.choice(insertions)
    return b"".join(parts)


def outcome(read, text):
    try:
        read(text)
    except StatementError as error:
        if not 0 <= error.offset <= len(text):
            pytest.fail(f"{error.shown_in(text)} points outside {text!r}")
    except HypercellError:
        pass
    except Exception as error:
        pytest.fail(f"{error!r} for {text!r}")
    else:
        return "accepted"
    return "refused"


def test_the_splitter_and_the_parser():
    seeded, outcomes = random.Random(1), Counter()
    for _ in range(2000):
        splitter = Splitter(typed=seeded.random() < 0.5)
        items = [item for line in mangled(seeded, STATEMENTS).split(b"\n") for item in splitter.feed(line)]
        outcomes.update(
            outcome(parse, item) for item in [*items, splitter.take()] if item and type(item) is not Command
        )
    assert min(outcomes["accepted"], outcomes["refused"]) > 100


def test_no_valid_hql_is_taken_for_cql_outside_a_keyspace():
    seeded = random.Random(4)
    texts = [*STATEMENTS, *(mangled(seeded, [*STATEMENTS, b"SELECT a.b FROM k.t", b"'k'.t"]) for _ in range(5000))]
    taken = [text.removesuffix(b";") for text in texts if is_cql(text, in_keyspace=False)]
    assert taken
    assert [text for text in taken if outcome(parse, text) == "accepted"] == []


def test_schema_files():
    seeded = random.Random(2)
    outcomes = Counter(outcome(lambda xml: new_schema(from_xml(xml), 1), mangled(seeded, SCHEMAS)) for _ in range(3000))
    assert min(outcomes["accepted"], outcomes["refused"]) > 100


@pytest.mark.parametrize(("keyspace", "samples"), [(None, STATEMENTS), ("ks", CQL)], ids=["hql", "cql"])
def test_completion(keyspace, samples):
    seeded, offers = random.Random(3), 0
    for _ in range(200):
        text = mangled(seeded, samples).decode(errors="surrogateescape")
        cursor = seeded.randrange(len(text) + 1)
        offers += bool(suggest(text[:cursor], text[cursor:], Names(keyspace)))
    assert offers > 20
