"""Runs statements and the shell's own commands, and keeps the exit status."""

from __future__ import annotations

import asyncio
import codecs
import os
import re
import socket
import subprocess
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from hypercell.bulk.files import file_errors
from hypercell.hql.results import Lines
from hypercell.model.errors import Code, HypercellError, quote
from hypercell_hsh.help import help_text
from hypercell_hsh.interpreter import Interpreter
from hypercell_hsh.options import Options
from hypercell_hsh.output import Output
from hypercell_hsh.splitter import Command, Splitter

FAILED = 2  # the exit status after an error
MAX_SOURCE_DEPTH = 32
MAX_PAUSE_DIGITS = 9


class Leave(Exception):
    """The user asked to leave the shell."""


class Shell:
    """The event loop runs only during a statement, which Ctrl-C cancels."""

    def __init__(self, runner: asyncio.Runner, interpreter: Interpreter, options: Options, output: Output) -> None:
        self.status = 0  # of the last statement
        self._runner = runner
        self._interpreter = interpreter
        self._options = options
        self._output = output
        self._depth = 0

    @property
    def place(self) -> str:
        """The current namespace, and the language if that is CQL."""
        return self._interpreter.namespace + " (CQL)" * self.is_in_keyspace()

    def is_in_keyspace(self) -> bool:
        return self._interpreter.keyspace is not None

    def run_script(self, lines: Iterable[bytes], *, echo: bool = False, keep_going: bool = False) -> bool:
        """Run lines to their end, where a statement needs no `;`. Return False if an error stopped them."""
        splitter = Splitter(in_keyspace=self.is_in_keyspace)
        for line in lines:
            if echo and not line.lstrip().lower().startswith(b"quit"):
                self._output.write(line.strip() + b"\n")
            if not self.run_line(splitter, line) and not keep_going:
                return False
        last = splitter.take()
        return self._attempt(splitter, last) if last else True

    def run_line(self, splitter: Splitter, line: bytes) -> bool:
        """Run what a line completes, up to the first error. Return whether there was none."""
        items = splitter.items(line)
        succeeded = all(self._attempt(splitter, item) for item in items)
        deque(items, maxlen=0)  # the line may go on to begin a statement
        return succeeded

    def _attempt(self, splitter: Splitter, item: bytes | Command) -> bool:
        try:
            return self._command(splitter, item) if isinstance(item, Command) else self._statement(item)
        except HypercellError as error:
            self._output.error(error)
            self.status = FAILED
            return False

    def _statement(self, statement: bytes) -> bool:
        try:
            if found := re.match(rb"pause\b\s*", statement):
                return self._pause(statement[found.end() :])
            self.status = self._runner.run(self._execute(statement))
            return True
        finally:
            self._notify()

    async def _execute(self, statement: bytes) -> int:
        started = time.monotonic()
        with self._output.progress() as progress:
            result = await self._interpreter.execute(statement, progress)
        await self._output.result(result, started)
        return result.exit_status if isinstance(result, Lines) else 0

    def _pause(self, seconds: bytes) -> bool:
        if not seconds.isdigit() or len(seconds) > MAX_PAUSE_DIGITS:
            self._output.complain("error: invalid seconds specification")
            self.status = FAILED
            return False
        time.sleep(int(seconds))
        self.status = 0
        return True

    def _command(self, splitter: Splitter, command: Command) -> bool:
        match command.name:
            case "help":
                self._help(" ".join(command.argument.decode(errors="replace").lower().split()))
            case "quit" | "exit":
                self.status = _exit_status(command.argument) if command.argument else self.status
                raise Leave
            case "print":
                self._output.write(splitter.pending + b"\n")
            case "clear":
                splitter.take()
            case "source":
                return self._source(re.sub(rb"\A'(.*)'\Z", rb"\1", command.argument))  # cqlsh has it in quotes
            case "system":
                _run_program(command.argument)
        return True

    def _help(self, topic: str) -> None:
        self._output.write(help_text(topic, self.is_in_keyspace()).encode())

    def _source(self, name: bytes) -> bool:
        if self._depth == MAX_SOURCE_DEPTH:
            raise HypercellError(Code.LIMIT_EXCEEDED, f"files source each other more than {MAX_SOURCE_DEPTH} deep")
        self._depth += 1
        try:
            return self.run_script(read_lines(os.fsdecode(name)), keep_going=self._options.test_mode)
        finally:
            self._depth -= 1

    def _notify(self) -> None:
        if self._options.notification_address:
            # As with any datagram, one that cannot be sent is lost.
            with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as sender:
                sender.sendto(b"\n", self._options.notification_address)


def read_lines(name: str) -> Iterable[bytes]:
    if "\0" in name:
        raise HypercellError(Code.FILE_NOT_FOUND, "a file name may not contain a NUL")
    with file_errors(f"cannot read '{name}'"), open(os.path.expanduser(name), "rb") as file:
        if file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise HypercellError(Code.BAD_FORMAT, f"'{name}' is UTF-16; save it as UTF-8")
        yield from file


def _exit_status(text: bytes) -> int:
    if not re.fullmatch(rb"\d{1,3}", text) or int(text) > 255:
        raise HypercellError(Code.SYNTAX_ERROR, f"an exit status is a number from 0 to 255, not {quote(text)}")
    return int(text)


def _run_program(command: bytes) -> None:
    if b"\0" in command:
        raise HypercellError(Code.EXTERNAL, "a command may not contain a NUL")
    with file_errors(f"cannot run {quote(command)}"):
        status = subprocess.call(command, shell=True)
    if status:
        raise HypercellError(Code.EXTERNAL, f"{quote(command)} ended with status {status}")
