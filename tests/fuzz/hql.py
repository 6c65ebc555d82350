"""HQL, through the splitter and the parser. Nothing is run, since a statement could name any file or URL."""

import re
from pathlib import Path

from hypercell.hql.syntax.parser import parse
from hypercell_hsh.splitter import Command, Splitter
from tests.fuzz.fuzzer import Fuzzer
from tests.fuzz.mutation import mutated_text

_CASES = b"".join(case.read_bytes() for case in sorted((Path(__file__).parents[1] / "hql" / "cases").glob("*.txt")))
STATEMENTS = re.findall(rb"^[A-Z].*;$", _CASES, re.MULTILINE)


def mutated_statement(rng):
    return mutated_text(rng, rng.choice(STATEMENTS), STATEMENTS)


def check_statement(text):
    splitter = Splitter(typed=False)
    items = [item for line in text.split(b"\n") for item in splitter.feed(line)]
    for item in [*items, splitter.take()]:
        if item and type(item) is not Command:
            parse(item)


FUZZERS = {"hql": Fuzzer(mutated_statement, check_statement, 600)}
