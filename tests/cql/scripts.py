"""Runs the scripts in `cases/queries/`: statements, each with what it gives indented below it.

    SELECT v FROM t WHERE k = ? <- 1 -- page_size=2 now=30
      ? k int; routed by 0
      v text
      'a'

After `<-` come the values of a prepared statement, between bars: literals, `unset`, or `raw 0x...` for any bytes.
After `--` come options; `now` counts seconds from the script's start. `LOGGED:`, `UNLOGGED:` or `COUNTER:`
makes the protocol's BATCH of statements with `;;` between them. `{70000*a}` stands for that many letters, and `$ks` for
the keyspace. Where we differ from Cassandra on purpose, its answer follows ours on lines that start with `!`.

    python -m tests.cql.scripts OURS CASSANDRA FILE...

asks two running servers (host:port), writes their answers into the files, and prints where they newly differ.
"""

import re
import secrets
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hypercell.cql.errors import CqlError
from hypercell.cql.options import Consistency
from hypercell.cql.syntax import parse
from hypercell.cql.terms import Markers, Receiver, Scope
from hypercell.cql.types import format_type
from hypercell.cql.values import UNSET, to_literal, validate
from tests.cql.client import Client
from tests.cql.oracle import REPLICATION
from tests.cql.samples import KEYSPACE, TABLE

SCRIPTS = sorted((Path(__file__).parent / "cases" / "queries").glob("*.txt"))
BATCH_KINDS = ("LOGGED", "UNLOGGED", "COUNTER")


class Step(NamedTuple):
    heading: str  # the comments and blank lines above it
    line: str
    ours: str
    cassandra: str


def read_script(path):
    steps = []
    for heading, line, result in re.findall(r"((?:#.*\n|\n)*)(\S.*)\n((?:  .*\n)*)", path.read_text()):
        lines = [one[2:] for one in result.splitlines()]
        ours = "\n".join(one for one in lines if not one.startswith("!"))
        theirs = "\n".join(one[2:] for one in lines if one.startswith("!"))
        steps.append(Step(heading, line, ours, "" if theirs == "ok" else theirs or ours))
    return steps


def write_script(path, steps):
    with path.open("w") as file:
        for step in steps:
            theirs = [] if step.cassandra == step.ours else (step.cassandra or "ok").splitlines()
            result = [*step.ours.splitlines(), *(f"! {line}" for line in theirs)]
            file.write(f"{step.heading}{step.line}\n" + "".join(f"  {line}\n" for line in result))


@contextmanager
def new_keyspace(address, version=5, name=None):
    """Give a client that uses it, and its name."""
    name = name or f"cql_{secrets.token_hex(6)}"
    with Client(address, version) as client:
        client.run(f"CREATE KEYSPACE {name} WITH {REPLICATION}")
        client.run(f"USE {name}")
        try:
            yield client, name
        finally:
            client.run(f"DROP KEYSPACE IF EXISTS {name}")


def run_script(address, steps):
    """Return what each step gives, with the causes of its errors."""
    with new_keyspace(address) as (client, keyspace):
        runner = _Runner(client, keyspace)
        return [runner.run(step.line) for step in steps]


class _Runner:
    def __init__(self, client, keyspace):
        self._client, self._keyspace, self._start = client, keyspace, int(time.time()) + 3600

    def run(self, line):
        line = re.sub(r"\{(\d+)\*(\w+)\}", lambda found: found[2] * int(found[1]), line.replace("$ks", self._keyspace))
        line, _, given = line.partition(" -- ")
        options = {name: self._option(name, value) for name, value in (item.split("=") for item in given.split())}
        kind, _, parts = line.partition(": ")
        shown, answers = self._batch(kind, parts, options) if kind in BATCH_KINDS else self._single(line, options)
        text = "\n".join(shown + _lines(answers)).replace(self._keyspace, "$ks")
        text = re.sub(
            r"system\.(to|from)json", r"system.\1_json", text
        )  # Cassandra keeps the spelling that it met first
        text = re.sub(r"(\w)\1{99,}", lambda found: f"{{{len(found[0])}*{found[1]}}}", text)
        return text, answers[-1].cause

    def _option(self, name, value):
        if name.endswith("consistency"):
            return Consistency[value]
        if name == "paging_state":
            return bytes.fromhex(value)
        return value if name == "keyspace" else int(value) + self._start * (name == "now")

    def _single(self, line, options):
        client, (text, is_prepared, given) = self._client, line.partition(" <-")
        if not is_prepared:
            return [], client.pages(partial(client.query, text), **options)
        prepared, pages = client.prepared_pages(text, partial(_values, given=given), **options)
        if prepared.error:
            return ["? refused"], pages
        route = f"; routed by {', '.join(map(str, prepared.key_indexes))}" * bool(prepared.key_indexes)
        return [f"? {_specs(prepared.markers)}{route}"] * bool(prepared.markers), pages

    def _batch(self, kind, parts, options):
        client, statements = self._client, []
        for text, is_prepared, given in (part.partition(" <-") for part in parts.split(" ;; ") if part != "nothing"):
            prepared = is_prepared and client.ask(client.prepare(text))
            statements.append((prepared.prepared, _values(prepared, given)) if prepared else (text, ()))
        return [], [client.ask(client.batch(statements, BATCH_KINDS.index(kind), **options))]


def _values(prepared, given):
    texts = given.strip().split(" | ") if given else []
    types = [marker.type for marker in prepared.markers]
    return [_value(types[min(at, len(types) - 1)] if types else None, text) for at, text in enumerate(texts)]


def _value(type, text):
    if text in ("null", "unset"):
        return None if text == "null" else UNSET
    if text.startswith("raw 0x"):
        return bytes.fromhex(text[6:])
    term = parse(f"INSERT INTO t (k) VALUES ({text})").statement.values[0]
    return Scope(Markers(()), KEYSPACE, TABLE).prepare(term, Receiver("value", type)).bind(())


def _shown(type, value):
    """A literal, if that stands for exactly these bytes."""
    with suppress(CqlError):
        literal = to_literal(type, value and validate(type, value))
        if _value(type, literal) == value:
            return literal.replace("\n", "\n\\ ")
    return f"raw 0x{value.hex()}"


def _specs(specs):
    return " | ".join(f"{name} {_type_text(type)}" for name, type in specs)


def _type_text(type):
    if type.name or not type.parts:
        return type.name or format_type(type)
    return f"{type.kind}({', '.join([*map(_type_text, type.parts), *[str(type.dimension)] * bool(type.dimension)])})"


def _lines(pages):
    lines = [_specs(pages[0].columns)] * bool(pages[0].columns)
    for at, page in enumerate(pages):
        lines += ["..."] * bool(at)
        lines += [
            " | ".join(_shown(spec.type, v) for spec, v in zip(page.columns, row, strict=True)) for row in page.rows
        ]
        lines += [page.error.__name__] if page.error else [page.event] * bool(page.event)
    return lines + ["warning"] * bool(pages[0].warnings)


def record(ours, cassandra, *paths):
    for path in map(Path, paths):
        steps, recorded = read_script(path), []
        for step, our, their in zip(steps, run_script(ours, steps), run_script(cassandra, steps), strict=True):
            recorded.append(step._replace(ours=our[0], cassandra=their[0]))
            if (
                our[0] != their[0]
                and recorded[-1] != step
                and (our[0].endswith("ServerError") or not their[0].endswith("ServerError"))
            ):
                print(f"{step.line:.300}\n  we give:   {our!s:.700}\n  Cassandra: {their!s:.700}")
        write_script(path, recorded)


if __name__ == "__main__":
    record(*sys.argv[1:])
