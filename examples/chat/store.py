"""The messages, through Cassandra's Python driver. Nothing here is particular to Hypercell."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple
from uuid import UUID

from cassandra.cluster import Session

SCHEMA = (
    "CREATE KEYSPACE IF NOT EXISTS chat WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
    """CREATE TABLE IF NOT EXISTS chat.messages (
        channel text, id timeuuid, author text, body text, PRIMARY KEY (channel, id)
    ) WITH CLUSTERING ORDER BY (id DESC) AND cdc = true""",
    """CREATE MATERIALIZED VIEW IF NOT EXISTS chat.by_author AS SELECT * FROM chat.messages
    WHERE author IS NOT NULL AND channel IS NOT NULL AND id IS NOT NULL
    PRIMARY KEY (author, id, channel) WITH CLUSTERING ORDER BY (id DESC, channel ASC)""",
)
SELECT = "SELECT channel, id, author, body FROM"


class Message(NamedTuple):
    channel: str
    id: UUID
    author: str
    body: str


class Store:
    def __init__(self, session: Session) -> None:
        for statement in SCHEMA:
            session.execute(statement)
        self._session = session
        self._post = session.prepare("INSERT INTO chat.messages (channel, id, author, body) VALUES (?, now(), ?, ?)")
        self._edit = session.prepare("UPDATE chat.messages SET body = ? WHERE channel = ? AND id = ? IF EXISTS")
        self._delete = session.prepare("DELETE FROM chat.messages WHERE channel = ? AND id = ?")
        self._one = session.prepare(f"{SELECT} chat.messages WHERE channel = ? AND id = ?")
        self._channel = session.prepare(f"{SELECT} chat.messages WHERE channel = ? LIMIT ?")
        self._by_author = session.prepare(f"{SELECT} chat.by_author WHERE author = ? LIMIT ?")

    def post(self, channel: str, author: str, body: str) -> None:
        self._session.execute(self._post, (channel, author, body))

    def edit(self, message: Message, body: str) -> None:
        self._session.execute(self._edit, (body, message.channel, message.id))

    def delete(self, message: Message) -> None:
        self._session.execute(self._delete, (message.channel, message.id))

    def channels(self) -> list[str]:
        return sorted(channel for (channel,) in self._session.execute("SELECT DISTINCT channel FROM chat.messages"))

    def get(self, channel: str, id: UUID) -> Iterable[Message]:
        """Return the message, or none if it was deleted."""
        return map(Message._make, self._session.execute(self._one, (channel, id)))

    def in_channel(self, channel: str, limit: int = 2**31 - 1) -> Iterable[Message]:
        """The newest come first. The driver fetches further pages as they are reached."""
        return map(Message._make, self._session.execute(self._channel, (channel, limit)))

    def by_author(self, author: str, limit: int) -> Iterable[Message]:
        return map(Message._make, self._session.execute(self._by_author, (author, limit)))
