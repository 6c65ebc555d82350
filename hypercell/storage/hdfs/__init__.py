"""HDFS through Hadoop's own client, in a JVM inside this process. It needs the extra `hdfs`.

The DFS broker's backend and the `hdfs://` file system are both built on `client.py`. Calls block, release the GIL
while they wait, and fail only with OSError.
"""
