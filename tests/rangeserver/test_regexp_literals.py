import random

import pytest

from hypercell.model.errors import HypercellError
from hypercell.model.regexps import compile_regex
from hypercell_rangeserver.engine.regexp_literals import Literal, required_literal

SYNTAX = r"^ $ . * + ? | ( ) (?: (?i) [ ] [^ [ab] [[:alpha:]] {0} {1,2} { } \ \. \b \d \Q \E \x61 \pL é - ,"
CLASS_SYNTAX = r"[ ] [] [^ [^] \] \[ ^ - [:alpha:]"


@pytest.mark.parametrize(
    ("pattern", "literal"),
    [
        (rb"^00", Literal(b"00", at_start=True, is_enough=True)),
        (rb"a\.b", Literal(b"a.b", is_enough=True)),
        (rb"^user[0-9]+$", Literal(b"user", at_start=True)),
        (rb".*(a|b)errors?\d", Literal(b"error")),
        (rb"[] []", Literal()),
        (rb"ab|cd", Literal()),
        (rb"(?i)abc", Literal()),
        (rb"\x41bc", Literal()),
    ],
)
def test_what_is_found(pattern, literal):
    assert required_literal(pattern) == literal


@pytest.mark.parametrize(
    ("pieces", "letters"),
    [
        ([*SYNTAX.split(), *"aaaaabbbbbA1"], [*"aaabbbA1.]{\né", "ab"]),
        ([*CLASS_SYNTAX.split(), *"aabb"], "ab[]^-"),
    ],
    ids=["all syntax", "classes"],
)
def test_it_never_contradicts_re2(pieces, letters):
    rng, decided = random.Random(1), 0
    for _ in range(6000):
        pattern = "".join(rng.choices(pieces, k=rng.randint(1, 6))).encode()
        try:
            search = compile_regex(pattern)
        except HypercellError:
            continue
        wanted, at_start, is_enough = required_literal(pattern)
        for _ in range(20 if wanted or is_enough else 0):
            text = "".join(rng.choices(letters, k=rng.randint(0, 5))).encode() + rng.choice([b"", b"\xffab"])
            holds = text.startswith(wanted) if at_start else wanted in text
            if is_enough or not holds:
                assert bool(search(text)) == holds, (pattern, text)
                decided += 1
    assert decided > 10_000
