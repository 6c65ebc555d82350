"""Shows one result in a pager, if it does not fit on the screen."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress

PROMPT_LINES = 2  # that follow a result
LESS_OPTIONS = "FSX"  # leave if it fits after all, cut long lines, and keep the text on the screen


class PagerClosed(Exception):
    """The user has seen enough, so the rest of the result is not read."""


def pager_command() -> list[str]:
    """Return `$PAGER`, or else less or more. It is empty if there is no such program."""
    for text in [os.environ["PAGER"]] if "PAGER" in os.environ else ["less", "more"]:
        with suppress(ValueError):
            if (words := shlex.split(text)) and shutil.which(words[0]):
                return words
    return []


class Pager:
    """Holds text back until it fills the screen, and only then starts the program."""

    def __init__(self, command: list[str], write_directly: Callable[[bytes], None]) -> None:
        self._command = command
        self._write_directly = write_directly
        self._columns, self._lines_left = shutil.get_terminal_size()
        self._held = b""
        self._process: subprocess.Popen[bytes] | None = None

    def write(self, text: bytes) -> None:
        if self._process is None:
            self._held += text
            lines = text.decode(errors="replace").split("\n")[:-1]
            self._lines_left -= sum(1 + max(len(line) - 1, 0) // self._columns for line in lines)
            if self._lines_left >= PROMPT_LINES:
                return
            environment = {"LESS": LESS_OPTIONS, **os.environ}
            self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, env=environment)
            text, self._held = self._held, b""
        assert self._process.stdin
        try:
            self._process.stdin.write(text)
            self._process.stdin.flush()
        except BrokenPipeError:
            raise PagerClosed from None

    def close(self) -> None:
        """Wait for the pager to exit. Until then, Ctrl-C is meant for it, and is ignored here."""
        if self._process is None:
            self._write_directly(self._held)
            return
        assert self._process.stdin
        while self._process.returncode is None:
            with suppress(KeyboardInterrupt):
                with suppress(BrokenPipeError):
                    self._process.stdin.close()
                self._process.wait()
