"""The interactive shell: a statement is edited as a whole, however many lines it has."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.shortcuts import CompleteStyle

from hsh.splitter import Splitter

PROMPT = "hypertable> "
CONTINUATION = "         -> "
HISTORY_FILE = ".hsh_history"
MAX_HISTORY_ENTRIES = 1000  # that can be recalled


def line_editor(splitter: Splitter) -> Callable[[], list[bytes]]:
    """Return a function that prompts for lines. It raises EOFError at Ctrl-D, and KeyboardInterrupt at Ctrl-C."""
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def finish_or_continue(event: KeyPressEvent) -> None:
        if splitter.would_wait(_lines(event.current_buffer.text)):
            event.current_buffer.insert_text("\n")
        else:
            event.current_buffer.validate_and_handle()

    session = PromptSession[str](
        multiline=True,
        prompt_continuation=CONTINUATION,
        key_bindings=keys,
        history=_History(Path.home() / HISTORY_FILE),
        completer=_FileNames(),
        complete_while_typing=False,
        reserve_space_for_menu=0,
        complete_style=CompleteStyle.READLINE_LIKE,
    )
    return lambda: _lines(session.prompt(CONTINUATION if splitter.pending else PROMPT))


def _lines(text: str) -> list[bytes]:
    return os.fsencode(text).split(b"\n")


class _History(FileHistory):
    """Private to its user, as statements hold data. The shell works without it if the file cannot be used."""

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            return list(islice(super().load_history_strings(), MAX_HISTORY_ENTRIES))
        return []

    def store_string(self, string: str) -> None:
        with suppress(OSError):
            os.close(os.open(self.filename, os.O_CREAT | os.O_WRONLY, 0o600))
            super().store_string(string)


class _FileNames(Completer):
    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        start = max(map(document.text_before_cursor.rfind, "'\" \n")) + 1
        name = Document(document.text_before_cursor[start:])
        return PathCompleter(expanduser=True).get_completions(name, complete_event)
