"""Load and scan a table ten times the memory budget, and report the range server's peak resident memory."""

import argparse
import random

import uvloop

from benchmarks.common import Times, check, client_of, peak_resident_bytes, scratch_cluster
from hypercell.model.cells import Cells
from hypercell.model.kernels.batch import rows_of
from hypercell.model.kernels.packing import Packer
from hypercell.model.limits import MIB
from hypercell.model.scanspec import ScanSpec
from tests.support.cluster import RealCluster

VALUE_BYTES = 1000
ROWS_PER_CALL = 1000


async def load_and_scan(cluster: RealCluster, rows: int) -> tuple[Times, Times]:
    rng, load, scan = random.Random(0), Times(), Times()
    async with client_of(cluster) as client:
        table = await client.table("/t")
        mutator, packer = table.mutator(), Packer(table.families)
        with load.measure():
            for _ in range(rows // ROWS_PER_CALL):
                values = rng.randbytes(VALUE_BYTES * ROWS_PER_CALL // 2).hex().encode()
                for at in range(0, len(values), VALUE_BYTES):
                    packer.add(values[at : at + 20], b"f", b"", values[at : at + VALUE_BYTES])
                await mutator.add(Cells(packer.take(), packer.families))
            await mutator.flush()
        with scan.measure():
            found = sum([len(rows_of(page.packed)) async for page in table.scan(ScanSpec())])
    check(found == rows, f"{found} rows of {rows}")
    return load, scan


def peak_memory(budget: int) -> int:
    with scratch_cluster("--set", f"memory.budget={budget}") as cluster:
        cluster.hsh("CREATE TABLE t (f);")
        rows = -(-10 * budget // (VALUE_BYTES * ROWS_PER_CALL)) * ROWS_PER_CALL
        load, scan = uvloop.run(load_and_scan(cluster, rows))
        peak = peak_resident_bytes(cluster.process("rs1")["pid"])
    print(f"{rows * VALUE_BYTES // MIB} MiB of values under a budget of {budget // MIB} MiB: load {load}, scan {scan}")
    print(f"peak resident memory: {peak // MIB} MiB, which is the budget {(peak - budget) // MIB:+} MiB")
    return peak


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget-mib", type=int, default=256)
    peak_memory(parser.parse_args().budget_mib * MIB)
