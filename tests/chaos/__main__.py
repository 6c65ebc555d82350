"""Runs a cluster on test hosts under load and seeded faults, and checks what its clients saw. Needs root."""

import argparse
import logging
import math
import random
import re
import resource
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import uvloop

from hypercell.runtime.logs import start_logging
from tests.chaos import health
from tests.chaos.launcher import FLAWS
from tests.chaos.small_hosts import SmallHostsRig
from tests.chaos.three_machines import ThreeMachinesRig
from tests.chaos.trial import Trial
from tests.deploy import three_machines
from tests.support import netns

SHOWN_PER_KIND = 5


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="fixes the faults, not their timing")
    parser.add_argument("--seconds", type=float, default=300, help="of faults (default: %(default)s)")
    parser.add_argument("--depose", action="store_true", help="only depose the range servers, and then write to one")
    parser.add_argument("--only", metavar="REGEX", type=re.compile, default="", help="the kinds of fault to use")
    parser.add_argument("--flaw", choices=FLAWS, default="", help="break the services, to test the checks")
    parser.add_argument("--three-machines", action="store_true", help="use the cluster of docs/three-machines.md")
    options = parser.parse_args()
    if options.three_machines and (options.depose or options.flaw):
        parser.error("--three-machines goes with neither --depose nor --flaw")
    layout = ThreeMachinesRig if options.three_machines else SmallHostsRig
    if not (kinds := [kind for kind in layout.kinds if options.only.search(kind)]):
        parser.error(f"--only matches none of: {', '.join(layout.kinds)}")
    if not 0 < options.seconds < math.inf:
        parser.error("--seconds must be above 0")
    if why_not := three_machines.obstacle() if options.three_machines else netns.obstacle():
        sys.exit(f"chaos: {why_not}")
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # clean up for either
    directory, began = Path(tempfile.mkdtemp(prefix="hypercell-chaos-")), time.monotonic()
    print(f"seed {options.seed}; the logs are in {directory}, and stay there after a failure", flush=True)
    start_logging(logging.FileHandler(directory / "chaos.log"))
    try:
        with layout.running(directory) if options.three_machines else layout.running(directory, options.flaw) as rig:
            trial = Trial(rig, random.Random(options.seed), kinds)
            uvloop.run(_run(trial, rig, options))
    except KeyboardInterrupt:
        sys.exit("chaos: interrupted")
    _report(trial, rig.violations, time.monotonic() - began)
    if rig.violations:
        sys.exit(f"FAILED with seed {options.seed}; the logs are in {directory}")
    shutil.rmtree(directory)
    print(f"PASSED with seed {options.seed}")


async def _run(trial, rig, options):
    rounds = 1 if options.depose else math.ceil(options.seconds / rig.round_seconds)
    async with trial.running():
        for number in range(1, rounds + 1):
            await (trial.deposing_round() if options.depose else trial.seeded_round(options.seconds / rounds))
            rig.note("traceback", health.tracebacks(rig.logs()))
            faults, operations = trial.faults.total(), trial.operations.total()
            print(f"round {number} of {rounds}: {faults} faults and {operations} operations so far", flush=True)
            if rig.violations:
                return


def _report(trial, violations, seconds):
    kinds = Counter(violation.kind for violation in violations)
    for title, counts in [("faults", trial.faults), ("operations", trial.operations), ("violations", kinds)]:
        print(f"{counts.total()} {title}", *(f"{counts[kind]:9} {kind}" for kind in sorted(counts)), sep="\n")
    for kind in kinds:
        for violation in [violation for violation in violations if violation.kind == kind][:SHOWN_PER_KIND]:
            print(f"{kind}: {violation.detail}")
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    busy = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    print(f"{seconds:.0f} s, using {busy / seconds:.2f} cores", flush=True)


main()
