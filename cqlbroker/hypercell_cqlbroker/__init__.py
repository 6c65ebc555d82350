"""Cassandra's native protocol, as a thin layer over `hypercell.cql`.

A `connection` has the kernels decode its requests and encode its replies, and bounds what it holds meanwhile. Its
`conversation` says what each message does. The `gateway` has what connections share: the prepared `statements`, the
memory, who listens for events, and the `cluster_view`, which follows the catalog. A `backend` gives the library that
view and the native client, with one user's rights. `messages` and `metadata` encode the replies that are not rows.
"""
