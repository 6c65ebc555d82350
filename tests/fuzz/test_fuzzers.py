"""Each fuzzer on a fixed number of inputs, with the ordinary kernels."""

from collections import Counter

import pytest

from tests.fuzz.all import FUZZERS

pytestmark = pytest.mark.long

SEED = 0


@pytest.mark.parametrize("name", FUZZERS)
async def test_mutated_inputs(name):
    fuzzer, outcomes = FUZZERS[name], Counter()
    async with fuzzer.running() as outcome:
        for number in range(fuzzer.quick):
            given = fuzzer.input(SEED, number)
            try:
                outcomes[await outcome(given)] += 1
            except Exception as error:
                error.add_note(f"input {number} of seed {SEED}: {given!r}")
                raise
    assert min(outcomes["accepted"], outcomes["refused"]) > fuzzer.quick // 20, "the inputs miss one side of the parser"
