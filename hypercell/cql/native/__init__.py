"""Runs CQL over the native client. The gateway, the shell, the Python API and the master share this.

runner = Runner(client)                                 # with the client's own rights, and no gateway
result = await runner.run(text, keyspace)               # all its rows at once
async for page in runner.pages(text, keyspace, bind):   # `bind` gives the values for the statement's markers

runner                          prepares, caches and pages
backend                         the library's `Backend`
cluster_view, cluster_clock     the schema, the batch log and the time, as one process knows them
system_rows, ring, extents      the tables of the keyspace `system`
"""
