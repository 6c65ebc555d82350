"""The catalog: namespaces, schemas, ranges and live processes, kept in hyperspace or ZooKeeper."""
