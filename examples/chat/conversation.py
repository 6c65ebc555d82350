"""What each line that the user types does."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from examples.chat.search import Search
from examples.chat.store import Message, Store

SHOWN = 20
HELP = """\
TEXT           post it in the channel
/join CHANNEL  go to a channel, and show its latest messages
/channels      list the channels
/name NAME     post under this name
/by NAME       show someone's latest messages, in all channels
/search WORDS  find messages in all channels
/edit TEXT     replace your latest message
/delete        delete your latest message
/help          show this; Ctrl-D leaves"""


class Conversation:
    def __init__(self, store: Store, search: Search, name: str) -> None:
        self.channel, self.name = "general", name
        self._store = store
        self._with_text: dict[str, Callable[[str], None]] = {
            "/join": self._join,
            "/name": lambda name: setattr(self, "name", name),
            "/by": lambda author: show([*store.by_author(author, SHOWN)][::-1]),
            "/search": lambda words: show(search.find(words, SHOWN)),
            "/edit": lambda body: self._change_latest(lambda message: store.edit(message, body)),
        }
        self._alone: dict[str, Callable[[], None]] = {
            "/channels": lambda: print(*(f"#{printable(channel)}" for channel in store.channels())),
            "/delete": lambda: self._change_latest(store.delete),
            "/help": lambda: print(HELP),
        }

    def take(self, line: str) -> None:
        command, _, text = line.strip().partition(" ")
        if text and command in self._with_text:
            self._with_text[command](text.strip())
        elif not text and command in self._alone:
            self._alone[command]()
        elif command.startswith("/"):
            print(f"{printable(line.strip())} is not one of these:\n{HELP}")
        elif command:
            self._store.post(self.channel, self.name, line.strip())

    def _join(self, channel: str) -> None:
        latest = [*self._store.in_channel(name := channel.lstrip("#") or channel, SHOWN)]
        self.channel = name
        show(latest[::-1])

    def _change_latest(self, change: Callable[[Message], None]) -> None:
        if latest := next(iter(self._store.by_author(self.name, 1)), None):
            change(latest)
        else:
            print(f"{printable(self.name)} has posted nothing")


def show(messages: Iterable[Message]) -> None:
    for message in messages:
        print(printable(f"#{message.channel} <{message.author}> {message.body}"))


def printable(text: str) -> str:
    """Spell out control characters, so that no message can steer the terminal."""
    return text.translate(_ESCAPES)


_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}
