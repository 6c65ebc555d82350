"""Storage in HDFS. It needs the extra `hdfs`."""
