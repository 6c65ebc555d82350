"""A Tantivy index of the messages, kept by a consumer of their change feed.

The feed's cursor is a document of the index, so one commit saves both, and a crash neither skips nor repeats a change.
"""

from __future__ import annotations

from pathlib import Path
from uuid import UUID

import tantivy

import hypercell
from examples.chat.store import Message, Store

CHANGES_PER_COMMIT = 10_000
CURSOR = "cursor"  # the `id` of the cursor's document


class Search:
    def __init__(self, folder: Path, messages: hypercell.TypedTable, store: Store) -> None:
        fields = tantivy.SchemaBuilder()
        for name in ("id", "channel", "author", "cursor"):
            fields.add_text_field(name, stored=True, tokenizer_name="raw")
        fields.add_text_field("body", stored=True, tokenizer_name="en_stem")
        folder.mkdir(parents=True, exist_ok=True)
        self._index = tantivy.Index(fields.build(), str(folder))
        self._writer = self._index.writer(num_threads=1)
        self._messages = messages
        self._store = store

    def find(self, words: str, limit: int) -> list[Message]:
        """Return the best matches among all that was posted before this call, by any program."""
        self.catch_up()
        query, _ = self._index.parse_query_lenient(words, ["body"])
        found = (hit for hit in self._search(query, limit) if hit["id"] != [CURSOR])
        return [Message(hit["channel"][0], UUID(hit["id"][0]), hit["author"][0], hit["body"][0]) for hit in found]

    def catch_up(self) -> None:
        saved = self._search(tantivy.Query.term_query(self._index.schema, "id", CURSOR), 1)
        try:
            self._consume(saved[0]["cursor"][0] if saved else None)
        except hypercell.HypercellError as error:
            if error.code is not hypercell.Code.CURSOR_EXPIRED:
                raise
            self._writer.rollback()
            self._writer.delete_all_documents()
            self._consume(None)

    def _consume(self, cursor: str | None) -> None:
        with self._messages.changes(after=cursor, start="rows") as changes:
            for count, change in enumerate(changes, 1):
                self._reindex(change.row.channel, change.row.id)
                if count % CHANGES_PER_COMMIT == 0:
                    self._commit(change.cursor)
            self._commit(changes.cursor)

    def _reindex(self, channel: str, id: UUID | None) -> None:
        """A change may have lost to an earlier write with a later timestamp, so read what the table now holds.

        One with no id has deleted several messages of the channel.
        """
        self._writer.delete_documents_by_term(*(("id", str(id)) if id else ("channel", channel)))
        for message in self._store.get(channel, id) if id else self._store.in_channel(channel):
            texts = {"author": message.author or "", "body": message.body or ""}
            self._writer.add_document(tantivy.Document(id=str(message.id), channel=channel, **texts))

    def _commit(self, cursor: str) -> None:
        self._writer.delete_documents_by_term("id", CURSOR)
        self._writer.add_document(tantivy.Document(id=CURSOR, cursor=cursor))
        self._writer.commit()
        self._index.reload()

    def _search(self, query: tantivy.Query, limit: int) -> list[tantivy.Document]:
        searcher = self._index.searcher()
        return [searcher.doc(address) for _, address in searcher.search(query, limit).hits]
