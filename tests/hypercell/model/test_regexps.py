import subprocess
import sys

from hypercell.model.regexps import compile_regex


def test_a_pattern_too_large_for_a_set_still_works():
    test = compile_regex(rb"^\pL{1,200}$")
    assert test("naïve".encode())
    assert not test(b"r2d2")


def test_patterns_that_fill_their_memory_stay_right_and_do_not_pile_up():
    program = """if True:
        import random, re
        from hypercell.model.regexps import compile_regex
        def resident():
            return int(re.search(r"VmRSS:\\s+(\\d+)", open("/proc/self/status").read())[1]) // 1024
        text, before = bytes(random.Random(1).choices(b"ab", k=20_000)), resident()
        for number in range(30):
            search = compile_regex(b"a[ab]{20}c%d" % number)
            assert search(text + b"a" * 21 + b"c%d" % number) and not search(text)
        print(resident() - before)
    """
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 30  # MiB
