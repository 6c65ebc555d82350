"""Waits for a system to reach its steady speed."""

import math
import time
from collections.abc import Callable

from benchmarks.suite.chat import Chat
from benchmarks.suite.meter import Usage, metered
from benchmarks.suite.session import Session

WARM_JIT_CORES = 0.04
IDLE_CORES = 0.1


def repeat_until_compiled(session: Session | Chat, work: Callable[[], object], seconds: float = math.inf) -> None:
    _repeat(session, work, seconds, lambda usage: usage.jit_cores < WARM_JIT_CORES)


def await_idle(session: Session | Chat, seconds: float = math.inf) -> None:
    """Let the flushes and compactions that a load has caused end."""
    pause = session.scale.warm_run_seconds / 2
    _repeat(session, lambda: time.sleep(pause), seconds, lambda usage: usage.cpu_seconds < IDLE_CORES * pause)


def _repeat(
    session: Session | Chat, work: Callable[[], object], seconds: float, is_enough: Callable[[Usage], bool]
) -> None:
    deadline = time.monotonic() + min(seconds, session.scale.warm_seconds)
    while True:
        with metered(session.system.pids) as usage:
            work()
        if is_enough(usage) or time.monotonic() > deadline:
            return
