"""The engine without the network, beside RocksDB's db_bench (Debian's rocksdb-tools).

Each writes 2,000,000 distinct 16-byte keys in random order from one thread, in batches of 1,000, with 100-byte values
that compress to half. Each has its log on, 64 MiB of memory table, LZ4, 64 KiB blocks, a Bloom filter of 10 bits a key
and 1 GiB of memory, and flushes and compacts in the background as it goes. After a major compaction each scans
everything three times. The first scan reads the files from the system's page cache, and the last finds all in its own
block cache. Hypercell's scan copies each cell into a page, while db_bench only steps over it.

Debian builds db_bench with assertions on, which slows it, so the ratios overstate Hypercell's lead.
"""

import argparse
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict

import uvloop

from benchmarks.common import check
from benchmarks.embedded import EmbeddedTable, batches_of, embedded
from hypercell.model.kernels.packing import Families, unpack
from hypercell.model.limits import KIB, MIB
from hypercell.model.scanspec import ScanSpec
from hypercell.model.schema_rules import new_schema
from hypercell_idl.rangeserver import Compaction, Durability
from tests.support.local import schema_of

KEYS = 2_000_000
BATCH = 1000
CELL_BYTES = 32 + 16 + 100  # packed
CHECKED_PAGES = 50  # one in this many is compared cell by cell, after the clock has stopped
SCHEMA = schema_of(f={"max_versions": 1})
WRITES = {False: "Random writes, cells a second", True: "Random writes with a sync for each batch, cells a second"}
SCANS = "Scan from files, cells a second", "Scan from the block cache, cells a second"

# As in db_bench, the values are taken in turn from a megabyte of them, and each is 50 random characters twice.
_rng = random.Random(1)
VALUES = [2 * bytes(_rng.choices(range(32, 127), k=50)) for _ in range(MIB // 100)]


def cell_of(key: int) -> tuple[bytes, bytes, bytes, bytes]:
    return b"%016d" % key, b"f", b"", VALUES[key % len(VALUES)]


async def run_hypercell(batches: list[bytes], keys: int, sync: bool) -> dict[str, float]:
    async with embedded() as engine:
        table = await engine.create(SCHEMA)
        started = time.perf_counter()
        for batch in batches:
            await table.write(batch, Durability.SYNC if sync else Durability.NO_SYNC)
        rates = {WRITES[sync]: keys / (time.perf_counter() - started)}
        await table.compact(Compaction.MAJOR)  # which also lets the background work end
        if not sync:
            rates |= zip(SCANS, [await scan_rate(table, keys) for _ in range(3)][::2], strict=True)
        return rates


async def scan_rate(table: EmbeddedTable, keys: int) -> float:
    started, kept, size, count = time.perf_counter(), {}, 0, 0
    async for page in table.pages(ScanSpec()):
        if count % CHECKED_PAGES == 0:
            kept[size // CELL_BYTES] = page
        size, count = size + len(page), count + 1
    seconds = time.perf_counter() - started
    check(size == keys * CELL_BYTES, "the size of a scan")
    for first, page in kept.items():
        cells = [cell[:4] for cell in unpack(page, table.families)]
        check(cells == [cell_of(key) for key in range(first, first + len(cells))], "the cells of a scan")
    return keys / seconds


def run_db_bench(keys: int, sync: bool) -> dict[str, float]:
    options = {
        "benchmarks": "filluniquerandom" if sync else "filluniquerandom,flush,compact,readseq,readseq,readseq",
        "num": keys,
        "batch_size": BATCH,
        "key_size": 16,
        "value_size": 100,
        "compression_ratio": 0.5,
        "compression_type": "lz4",
        "sync": int(sync),
        "write_buffer_size": 64 * MIB,
        "max_write_buffer_number": 12,  # Hypercell too may hold three quarters of its memory unflushed
        "block_size": 64 * KIB,
        "bloom_bits": 10,
        "cache_size": 1024 * MIB,
        "progress_reports": 0,
    }
    with tempfile.TemporaryDirectory() as directory:
        command = ["db_bench", f"--db={directory}", *(f"--{name}={value}" for name, value in options.items())]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^(?:filluniquerandom|readseq) +:.* (\d+) ops/sec .* (\d+) operations", output, re.MULTILINE)
    check(found and all(int(done) == keys for _, done in found), f"db_bench said {output}")
    return dict(zip([WRITES[sync], *SCANS], (float(rate) for rate, _ in found[:2] + found[3:]), strict=False))


def measure(runs: int, keys: int = KEYS) -> dict[str, dict[str, list[float]]]:
    if not shutil.which("db_bench"):
        raise SystemExit("db_bench was not found; Debian has it in rocksdb-tools")
    order = random.Random(2).sample(range(keys), keys)
    batches = list(batches_of(Families(new_schema(SCHEMA, 1)), map(cell_of, order), BATCH))
    results: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in (*WRITES.values(), *SCANS)}
    for sync in [False, True] * runs:
        rates = {"Hypercell": uvloop.run(run_hypercell(batches, keys, sync)), "db_bench": run_db_bench(keys, sync)}
        for system, of_system in rates.items():
            for name, rate in of_system.items():
                results[name][system].append(rate)
    return {name: dict(columns) for name, columns in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keys", type=int, default=KEYS)
    for name, columns in measure(**vars(parser.parse_args())).items():
        ours, theirs = map(statistics.median, columns.values())
        print(f"{name}: Hypercell {ours:,.0f}; db_bench {theirs:,.0f}; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
