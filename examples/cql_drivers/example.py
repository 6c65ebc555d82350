"""A chat history through Apache Cassandra's Python driver: example.py HOST PORT KEYSPACE"""

import sys

from cassandra import InvalidRequest
from cassandra.cluster import Cluster
from cassandra.query import BatchStatement

host, port, keyspace = sys.argv[1:]
with Cluster([host], port=int(port)) as cluster:
    session = cluster.connect()
    session.execute(f"DROP KEYSPACE IF EXISTS {keyspace}")
    session.execute(
        f"CREATE KEYSPACE {keyspace} WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': 1}}"
    )
    session.execute(
        f"CREATE TABLE {keyspace}.messages (channel text, id int, content text, tags set<text>,"
        " PRIMARY KEY (channel, id)) WITH CLUSTERING ORDER BY (id DESC)"
    )
    print("columns", len(cluster.metadata.keyspaces[keyspace].tables["messages"].columns))

    insert = session.prepare(f"INSERT INTO {keyspace}.messages (channel, id, content, tags) VALUES (?, ?, ?, ?)")
    batch = BatchStatement()
    for id in (1, 2, 3):
        batch.add(insert, ("general", id, "ab" * 10 ** (2 * id - 1), {"x", "y"}))
    session.execute(batch)

    select = session.prepare(f"SELECT id, content, tags FROM {keyspace}.messages WHERE channel = ?")
    select.fetch_size = 2
    for row in session.execute(select, ["general"]):
        print(row.id, len(row.content), ",".join(row.tags))

    claim = f"INSERT INTO {keyspace}.messages (channel, id) VALUES ('general', 3) IF NOT EXISTS"
    print("applied", str(session.execute(claim).was_applied).lower())
    try:
        session.execute(f"SELECT * FROM {keyspace}.missing")
    except InvalidRequest:
        print("invalid request")
