import logging
import re
import subprocess
import sys

import pytest

from hypercell.runtime.logs import OLD_LOGS, _is_worth_logging

SCRIPT = """
import logging, os, pathlib, resource, signal, sys
from hypercell.runtime.logs import RotatingLog, start_logging

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
start_logging(RotatingLog(pathlib.Path(sys.argv[1]), takes_stderr=True, max_bytes=1000))
for number in range(500):
    logging.info("line %d", number)
{crash}
"""


@pytest.mark.parametrize(
    ("crash", "told"), [("1 / 0", "ZeroDivisionError"), ("signal.raise_signal(signal.SIGSEGV)", "Segmentation fault")]
)
def test_a_log_is_bounded_and_ends_with_the_crash(tmp_path, crash, told):
    done = subprocess.run([sys.executable, "-c", SCRIPT.format(crash=crash), tmp_path / "p.log"], capture_output=True)
    assert (done.returncode != 0, done.stderr) == (True, b"")
    *old, current = (path.read_text() for path in sorted(tmp_path.iterdir(), reverse=True))
    assert (len(old), max(map(len, old)) <= 1000) == (OLD_LOGS, True)
    numbers = [int(number) for number in re.findall(r"root: line (\d+)", "".join([*old, current]))]
    assert numbers == list(range(numbers[0], 500))
    assert told in current.partition("line 499")[2]


@pytest.mark.parametrize(("cause", "is_logged"), [("<TCPTransport>; the handler is closed", False), ("a bug", True)])
def test_a_tls_connection_that_was_reset_leaves_no_traceback(cause, is_logged):
    error = RuntimeError, RuntimeError(cause), None
    record = logging.makeLogRecord({"msg": "Fatal error on SSL protocol\nprotocol: <SSLProtocol>", "exc_info": error})
    assert _is_worth_logging(record) == is_logged
