"""The statements in `cases/`, and changed copies of them."""

import re
from pathlib import Path

from hypercell.cql.syntax.lexer import tokenize

CASES = Path(__file__).parent / "cases"
LINES = (CASES / "statements.txt").read_text().splitlines()[1:]
VALID = [line for line in LINES if line and not line.startswith("! ")]
INVALID = [line[2:] for line in LINES if line.startswith("! ")]
# Without strings, of which Cassandra takes some for a type although they name none.
WORDS = sorted({word for text in VALID for word in tokenize(text)[0][:-1] if word[0] not in "'$"})


def script(keyspace="k", id="000000000001"):
    """Return each statement of the script, with what it should give."""
    text = (CASES / "schema.txt").read_text().replace("$ks", keyspace).replace("$id", id)
    steps = re.findall(r"^([A-Z].*)\n((?:  .*\n)+)", text, re.MULTILINE)
    return [(statement, re.sub(r"(?m)^  ", "", result).strip()) for statement, result in steps]


def mutated(rng, text, words):
    tokens = tokenize(text)[0][:-1]
    at = rng.randrange(len(tokens))
    tokens[at : at + rng.choice([0, 1, 1, 2])] = rng.choices(words, k=rng.choice([0, 1, 1]))
    return " ".join(tokens)
