"""The interactive shell: a statement is edited as a whole, however many lines it has."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.shortcuts import CompleteStyle

from hypercell.model.redaction import may_hold_password
from hypercell_hsh.completion import FileName, suggest
from hypercell_hsh.escaping import safe_field, safe_lines
from hypercell_hsh.names import ClusterNames
from hypercell_hsh.splitter import Splitter

HISTORY_FILE = ".hsh_history"
MAX_HISTORY_ENTRIES = 1000  # that can be recalled


def line_editor(splitter: Splitter, names: ClusterNames) -> Callable[[str], list[bytes]]:
    """Return a function that prompts at a `Shell.place`. Ctrl-D raises EOFError, and Ctrl-C KeyboardInterrupt."""
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def finish_or_continue(event: KeyPressEvent) -> None:
        if splitter.would_wait(_lines(event.current_buffer.text)):
            event.current_buffer.insert_text("\n")
        else:
            event.current_buffer.validate_and_handle()

    @lru_cache(maxsize=1)
    def continuations(pending: bytes, text: str) -> list[str]:
        """Return the prompt of each line. `pending` is there so that the cache follows it."""
        trial, prompts = splitter.copy(), []
        for line in _lines(text):
            prompts.append(_continuation(trial))
            trial.feed(line)
        return prompts

    def continuation(width: int, line: int, _: int) -> str:
        return continuations(splitter.pending, session.default_buffer.text)[line].rjust(width)

    session: PromptSession[str] = PromptSession(
        multiline=True,
        prompt_continuation=continuation,
        key_bindings=keys,
        history=_History(Path.home() / HISTORY_FILE),
        completer=_Completions(splitter, names),
        complete_while_typing=False,
        reserve_space_for_menu=0,
        complete_style=CompleteStyle.READLINE_LIKE,
    )

    def read(place: str) -> list[bytes]:
        prompt = f"hsh:{safe_field(place)}> "
        return _lines(session.prompt(_continuation(splitter).rjust(len(prompt)) if splitter.pending else prompt))

    return read


def _continuation(splitter: Splitter) -> str:
    """As in psql, it shows an open quote, which is why a `;` did not end the statement."""
    return f"{splitter.open_token or '-'}> "


def _lines(text: str) -> list[bytes]:
    return os.fsencode(text).split(b"\n")


class _History(FileHistory):
    """Private to its user, as statements hold data. The shell works without it if the file cannot be used."""

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            return list(islice(super().load_history_strings(), MAX_HISTORY_ENTRIES))
        return []

    def store_string(self, string: str) -> None:
        if may_hold_password(string):
            return
        with suppress(OSError):
            os.close(os.open(self.filename, os.O_CREAT | os.O_WRONLY, 0o600))
            super().store_string(string)


class _Completions(Completer):
    def __init__(self, splitter: Splitter, names: ClusterNames) -> None:
        self._splitter = splitter
        self._names = names

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        before = f"{os.fsdecode(self._splitter.pending)}\n{document.text_before_cursor}".lstrip()
        found = suggest(before, document.text_after_cursor, self._names)
        if isinstance(found, FileName):
            return PathCompleter(expanduser=True).get_completions(Document(found.start), complete_event)
        return [Completion(text, -replaces, display=safe_lines(text)) for text, replaces in found]
