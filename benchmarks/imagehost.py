"""Store and serve images of 10 KB to 10 MB through examples/imagehost, and report each process's peak memory."""

import argparse
import hashlib
import math
import random
from concurrent.futures import ThreadPoolExecutor

from benchmarks.common import Times, check, peak_resident_bytes, scratch_cluster
from hypercell.model.limits import MIB
from tests.support.imagehost import Member, noise, running

SMALLEST, LARGEST = 10**4, 10**7
ACCOUNTS = 4  # each has one client, and they all work at once
READS = 2  # of each image
INTERPRETER_BYTES = 200 * MIB  # what a range server may take beyond its budget: Python, pyarrow, and calls under way


def sizes_for(total: int) -> list[int]:
    """Return both extremes, and then sizes that are even on a logarithmic scale."""
    rng, sizes = random.Random(0), [SMALLEST, LARGEST]
    while sum(sizes) < total:
        sizes.append(int(SMALLEST * (LARGEST / SMALLEST) ** rng.random()))
    return sizes


def store(member: Member, images: list[tuple[int, int]]) -> list[tuple[str, bytes, int]]:
    """Upload (seed, size) images, every third as temporary. Return the path, digest and true size of each."""
    stored = []
    for seed, size in images:
        side = math.isqrt(size // 3) + 1
        data = noise(side, side, seed)
        path = member.upload(data, **({"temporary": ""} if seed % 3 == 0 else {}))
        stored.append((path, hashlib.sha256(data).digest(), len(data)))
    return stored


def serve(member: Member, stored: list[tuple[str, bytes, int]]) -> None:
    for path, digest, _ in random.Random(0).sample(stored * READS, READS * len(stored)):
        check(hashlib.sha256(member.get(f"{path}/file")).digest() == digest, f"the bytes of {path}")


def run(total: int, budget: int) -> None:
    images, storing, serving = [*enumerate(sizes_for(total))], Times(), Times()
    with (
        scratch_cluster("--monitor-port", "0", "--set", f"memory.budget={budget}") as cluster,
        running("--thrift", f"127.0.0.1:{cluster.thrift_port}") as (site, url),
        ThreadPoolExecutor(ACCOUNTS) as pool,
    ):
        pids = {process["name"]: process["pid"] for process in cluster.processes()} | {"web server": site.pid}
        members = [Member(url, f"user{number}") for number in range(ACCOUNTS)]
        with storing.measure():
            stored = [*pool.map(store, members, (images[number::ACCOUNTS] for number in range(ACCOUNTS)))]
        with serving.measure():
            [*pool.map(serve, members, stored)]
        peaks = {name: peak_resident_bytes(pid) for name, pid in pids.items()}  # fails if one has been restarted
    megabytes = sum(size for some in stored for _, _, size in some) / 1e6
    print(f"{len(images)} images, {megabytes:.0f} MB: made and stored in {storing}, served {READS} times in {serving}")
    print(f"peak resident memory, with a memory.budget of {budget // MIB} MiB:")
    for name, peak in peaks.items():
        against = f"  (the budget {(peak - budget) // MIB:+} MiB)" if name == "rs1" else ""
        print(f"  {name:<14}{peak // MIB:>5} MiB{against}")
    check(peaks["rs1"] <= budget + INTERPRETER_BYTES, "the range server took more than its budget allows")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--budget-mib", type=int, default=256)
    options = parser.parse_args()
    run(options.megabytes * 10**6, options.budget_mib * MIB)
