"""Tests as text. A case is a file of steps, with an empty line between them:

    # A comment.
    INSERT INTO t VALUES ('r', 'f', 'v');       statements, which must print nothing...

    SELECT * FROM t;
    ----
    r | f | v                                   ...or this. ` | ` stands for a tab, and empty lines are left out

    SELECT * FROM missing;
    ----
    error 22: line 1, column 15: ...            the code and the cause

    flush t                                     also `merge t`, `compact t`, and `restart` (kill -9, then up)

    file a.tsv                                  writes the lines below it; `cat a.tsv` prints a file
    r | f | v

Each case has a namespace and a directory of its own, and runs in UTC. EXPLAIN shows every server as rs1, since
ranges may be anywhere. With REWRITE_CASES=1 a case takes what happened as what is expected; read the difference before
committing it.
"""

import gzip
import re
import uuid
from contextlib import asynccontextmanager, chdir
from dataclasses import dataclass, field
from pathlib import Path

from hypercell.bulk.files import LocalFiles
from hypercell.bulk.kernels.tsv_write import LineWriter
from hypercell.client.client import Client
from hypercell.hql.results import Lines, Nothing, Scan, Written
from hypercell.hql.session import Session
from hypercell.model.errors import HypercellError
from hypercell_hsh.splitter import Splitter
from hypercell_idl.rangeserver import Compaction
from tests.support.zones import time_zone

DIVIDER = "----"
COMPACTIONS = {"flush": "MINOR", "merge": "MERGING", "compact": "MAJOR"}


@dataclass
class Step:
    lines: list[str]
    output: list[str] = field(default_factory=list)


def read_steps(text):
    blocks = (block.partition(f"\n{DIVIDER}\n") for block in re.split(r"\n\n+", text.strip("\n")))
    return [Step(given.split("\n"), output.split("\n") if output else []) for given, _, output in blocks]


def write_steps(steps):
    blocks = ([*step.lines, DIVIDER, *step.output] if step.output else step.lines for step in steps)
    return "\n".join("".join(f"{line}\n" for line in block) for block in blocks)


def shown(text):
    """Return output as a case writes it."""
    return [line.replace("\t", " | ").rstrip(" ") for line in text.split("\n") if line]


@asynccontextmanager
async def case_runner(cluster, directory, *, flush_each_write=False):
    runner = CaseRunner(cluster, flush_each_write)
    with chdir(directory), time_zone("UTC"):
        await runner.connect()
        try:
            await runner.client.create_namespace(runner.home)
            yield runner
        finally:
            await runner.client.close()


class CaseRunner:
    def __init__(self, cluster, flush_each_write):
        self.home = f"/case-{uuid.uuid4().hex}"
        self._cluster = cluster
        self._flush_each_write = flush_each_write

    async def connect(self, namespace=None):
        self.client = await Client.connect(self._cluster.hyperspace)
        self.session = Session(self.client, namespace or self.home, LocalFiles())

    async def run(self, step):
        """Return the step with the output that it gave."""
        lines = step.lines
        while lines and lines[0].startswith("#"):
            lines = lines[1:]
        text = await self._perform(lines) if lines else ""
        text = re.sub(r"(?m)^(range\t.*\t)rs\d+$", r"\1rs1", text)
        return Step(step.lines, shown(text.replace(self.home, "~")))

    async def _perform(self, lines):
        match lines[0].split():
            case ["file", name]:
                content = "".join(re.sub(r" ?\| ?", "\t", line) + "\n" for line in lines[1:]).encode()
                Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
            case ["cat", name]:
                content = Path(name).read_bytes()
                return (gzip.decompress(content) if name.endswith(".gz") else content).decode()
            case [verb, table] if verb in COMPACTIONS:
                await self.session.execute(f"COMPACT TYPE={COMPACTIONS[verb]} TABLE {table}".encode())
            case ["restart"]:
                await self.client.close()
                self._cluster.kill_all()
                self._cluster.up()
                await self.connect(self.session.namespace)
            case _:
                splitter = Splitter()
                statements = [statement for line in lines for statement in splitter.feed(line.encode())]
                assert not splitter.pending, f"a statement lacks its ';': {splitter.pending}"
                return "".join([await self.execute(statement) for statement in statements])
        return ""

    async def execute(self, statement):
        try:
            match await self.session.execute(statement):
                case Lines(lines):
                    return "".join(f"{line}\n" for line in lines)
                case Scan(scanner, display):
                    writer = LineWriter(display, nanoseconds=False)
                    return b"".join([writer.lines(*page) async for page in scanner]).decode(errors="backslashreplace")
                case Written(table, warning=warning):
                    if self._flush_each_write:
                        await table.compact(Compaction.MINOR)
                    return f"warning: {warning}\n" if warning else ""
                case Nothing(warning) if warning:
                    return f"warning: {warning}\n"
        except HypercellError as error:
            return f"error {int(error.code)}: {error.cause}\n"
        return ""
