"""The `hsh` command: connects, chooses where statements come from, and turns the outcome into an exit status."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

import uvloop

from hypercell.client.client import Client
from hypercell.cluster_dir.login import Login, login_from
from hypercell.cluster_dir.state import hosts_finder, locate
from hypercell.model.errors import HypercellError
from hypercell.model.release import RELEASE
from hypercell.runtime.settings import Settings
from hypercell_hsh.interpreter import Interpreter
from hypercell_hsh.names import ClusterNames
from hypercell_hsh.options import Options, parse_options
from hypercell_hsh.output import Output, OutputFailed
from hypercell_hsh.pager import pager_command
from hypercell_hsh.shell import FAILED, Leave, Shell, read_lines
from hypercell_hsh.splitter import Splitter

KILLED_BY = 128  # plus a signal's number: the usual exit status of a process killed by it
CONNECT_SECONDS = 10


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    logging.basicConfig(level=options.log_level, format="%(levelname)s %(name)s: %(message)s")
    output = Output(options)
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            return _connect_and_run(runner, options, output)
    except KeyboardInterrupt:
        return KILLED_BY + signal.SIGINT
    except OutputFailed as failure:
        if isinstance(failure.__cause__, BrokenPipeError):
            return KILLED_BY + signal.SIGPIPE
        output.note(f"hsh: cannot write to standard output: {failure.__cause__}")
        return FAILED


def _connect_and_run(runner: asyncio.Runner, options: Options, output: Output) -> int:
    try:
        client = runner.run(_connect(options, login_from(options)))
    except HypercellError as error:
        output.error(error)
        return 0 if options.output_only else FAILED
    interpreter = Interpreter(client, options.nanoseconds)
    shell = Shell(runner, interpreter, options, output)
    try:
        if options.namespace:
            runner.run(interpreter.enter(options.namespace))
        with suppress(Leave):
            _run(shell, options, output, ClusterNames(runner, interpreter))
        return shell.status
    except HypercellError as error:
        output.error(error)
        return FAILED
    finally:
        runner.run(client.close())


async def _connect(options: Options, login: Login) -> Client:
    address, credentials = locate(options.dir, options.hyperspace, options.cert, login)
    settings = Settings(request_timeout=options.timeout) if options.timeout else Settings()
    wait = min(CONNECT_SECONDS, settings.request_timeout)
    client = await Client.connect(address, settings, wait=wait, credentials=credentials)
    if options.dir is not None:
        client.cluster.follow(hosts_finder(options.dir, address))
    return client


def _run(shell: Shell, options: Options, output: Output, names: ClusterNames) -> None:
    if options.execute is not None:
        shell.run_script(os.fsencode(options.execute).split(b"\n"), keep_going=options.test_mode)
    elif options.command_file is not None:
        shell.run_script(read_lines(options.command_file), keep_going=options.test_mode)
    elif options.batch or options.test_mode or not sys.stdin.isatty():
        shell.run_script(sys.stdin.buffer, echo=options.test_mode, keep_going=options.test_mode)
    else:
        _converse(shell, options, output, names)


def _converse(shell: Shell, options: Options, output: Output, names: ClusterNames) -> None:
    splitter = Splitter(typed=True, in_keyspace=shell.is_in_keyspace)
    read = _reader(shell, splitter, options, names)
    output.pager_command = pager_command() if _edits_lines(options) else []
    if not options.silent:
        output.line(f"Hypercell {RELEASE}. End a statement with ';'. Type 'help' for help, and 'quit' to leave.")
    while True:
        try:
            if not all(shell.run_line(splitter, line) for line in read()) and _edits_lines(options):
                splitter.take()  # the rest of what was entered is dropped, so no part of it may stay
        except KeyboardInterrupt:
            splitter.take()
            output.note("Cancelled.")
        except EOFError:
            return


def _edits_lines(options: Options) -> bool:
    return sys.stdout.isatty() and not (options.no_prompt or options.silent)


def _reader(shell: Shell, splitter: Splitter, options: Options, names: ClusterNames) -> Callable[[], list[bytes]]:
    if not _edits_lines(options):
        return lambda: [os.fsencode(input())]
    from hypercell_hsh.terminal import line_editor  # prompt_toolkit is slow to import

    read = line_editor(splitter, names)
    return lambda: read(shell.place)
