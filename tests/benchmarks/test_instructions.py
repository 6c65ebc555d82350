"""The verdict and the reading of callgrind's files. CI runs the count itself as a step of its own."""

import json

from benchmarks import kernel_work
from benchmarks.instructions import BASELINE, complaints, counted

PROFILE = """\
events: Ir
summary: 9999
ob=/usr/lib/libpython3.11.so.1.0
fn=call
0 1000
cob=/src/hypercell/kernels/scan.cpython-311-x86_64-linux-gnu.so
cfn=run
calls=1 0
0 127
ob=/src/hypercell/kernels/scan.cpython-311-x86_64-linux-gnu.so
fn=run
12 100
cob=/usr/lib/x86_64-linux-gnu/libc.so.6
cfn=memcpy
calls=2 30
* 7
+3 20
ob=/usr/lib/x86_64-linux-gnu/libc.so.6
fn=memcpy
30 7
"""


def test_the_kernels_and_the_c_library_count_once_each_and_the_interpreter_not_at_all():
    assert counted(PROFILE) == 127


def test_a_rise_of_over_a_tenth_fails_and_so_does_work_that_goes_uncounted():
    baseline = {"scan": 1000, "flush": 1000}
    assert not complaints({"scan": 1100, "flush": 600}, baseline)
    assert complaints({"scan": 1101, "flush": 1000}, baseline) == ["scan takes 1,101 instructions, against 1,000"]
    assert complaints({"scan": 0, "flush": 1000}, baseline)
    assert complaints({"scan": 1000}, baseline)


def test_the_baseline_covers_all_the_work():
    assert list(json.loads(BASELINE.read_text())) == [prepare.__name__ for prepare in kernel_work.PREPARERS]
