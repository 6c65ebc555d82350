"""The edit log: the catalog's history, kept in storage.

It has two uses: to rebuild a lost catalog, and to detect a stale or copied catalog before it does harm.

    commit       A transaction also adds its changes, as one *edit*, to an outbox in the catalog.
    publish      Any member moves the edits in the outbox into storage, in order, as the log's next *version*.
    checkpoint   The master stores the whole catalog periodically, so that earlier versions can be deleted.
    recover      The last checkpoint and the versions after it are loaded into an empty catalog.

Three rules make that safe:

1. Storage always holds a prefix of the catalog's history. So a rebuilt catalog is one that really existed.
2. Nothing is acknowledged, trimmed or deleted because of a transaction until that transaction is published.
   So what a rebuilt catalog lacks was never relied on.
3. A version is created only if it is absent. Of two catalogs that share storage, the first to publish takes the next
   version, and the other can never publish again. A new master publishes before it acts, and a recovery takes the
   next version for itself, so each of them fences off any other catalog.
"""
