// The few calls of HBase's Thrift 2 service that manage tables, with only the fields that the suite sets.

struct TableName {
  2: binary qualifier
}

struct Family {
  1: binary name
  5: i32 bloom_filter
  6: i32 compression
  8: i32 block_encoding
  10: i32 max_versions
}

struct Table {
  1: TableName name
  2: list<Family> families
}

exception Failure {
  1: string message
}

service Admin {
  void createTable(1: Table table, 2: list<binary> split_keys) throws (1: Failure failure)
  void deleteTable(1: TableName name) throws (1: Failure failure)
  void disableTable(1: TableName name) throws (1: Failure failure)
  void enableTable(1: TableName name) throws (1: Failure failure)
}
