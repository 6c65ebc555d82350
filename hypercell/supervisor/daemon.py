"""`up --detach`: the supervisor becomes a daemon, and the command relays what it says until the cluster is ready."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TextIO

from hypercell.model.errors import Code, HypercellError
from hypercell.supervisor.supervisor import StartupReporter


class _Pipe:
    """Each line is JSON: [kind, text]. If the `up` command has exited, the write fails, and so does startup."""

    def __init__(self, descriptor: int) -> None:
        self._file = os.fdopen(descriptor, "w")

    def say(self, kind: str, text: str) -> None:
        print(json.dumps([kind, text]), file=self._file, flush=True)


def detach(supervise: Callable[[StartupReporter], None], log: Path) -> None:
    """Fork a daemon that runs `supervise`. Return when it is ready, or raise its error once it has ended."""
    reading, writing = os.pipe()
    daemon = os.fork()
    if daemon == 0:
        os.close(reading)
        _be_daemon(supervise, _Pipe(writing), log)
    os.close(writing)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os.kill(daemon, signal.SIGTERM))
    with os.fdopen(reading) as pipe:
        failure = _relay(pipe, log)
    if failure is not None:
        os.waitpid(daemon, 0)
        raise HypercellError(Code.EXTERNAL, failure)


def _relay(pipe: TextIO, log: Path) -> str | None:
    for kind, text in map(json.loads, pipe):
        if kind == "failed":
            return str(text)
        if kind == "ready":
            print(text)
            return None
        print(text, file=sys.stderr)
    return f"the supervisor died before the cluster was ready; see {log}"


def _be_daemon(supervise: Callable[[StartupReporter], None], pipe: _Pipe, log: Path) -> NoReturn:
    try:
        os.setsid()
        with open(os.devnull, "rb") as nothing, log.open("ab") as output:
            for source, standard in ((nothing, 0), (output, 1), (output, 2)):
                os.dup2(source.fileno(), standard)
        supervise(pipe.say)
        os._exit(0)
    except Exception as error:
        with contextlib.suppress(BrokenPipeError):
            pipe.say("failed", error.cause if isinstance(error, HypercellError) else f"{error!r}; see {log}")
        traceback.print_exc()
    finally:
        os._exit(1)
