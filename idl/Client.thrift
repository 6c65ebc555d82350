/*
 * The client API: namespaces, tables, scans and writes. It is wire-compatible with Hypertable 0.9.8.
 *
 * Use the framed transport and the binary protocol. Row keys, qualifiers and the value in a
 * CellAsArray are declared as strings, but may hold bytes that are not UTF-8.
 * Times are nanoseconds since the epoch. docs/thrift.md is the manual.
 */

namespace cpp Hypertable.ThriftGen
namespace java org.hypertable.thriftgen
namespace perl Hypertable.ThriftGen
namespace php Hypertable_ThriftGen
namespace py hyperthrift.gen
namespace rb Hypertable.ThriftGen

// Handles. They belong to the client's address, and last until its last connection closes.
typedef i64 Future
typedef i64 Namespace
typedef i64 Scanner
typedef i64 ScannerAsync
typedef i64 Mutator
typedef i64 MutatorAsync

typedef binary Value

/** Row, family, qualifier, value, timestamp. A write may stop early, or add a revision and a flag. */
typedef list<string> CellAsArray

/** Many cells in one compact buffer. The manual gives its layout. */
typedef binary CellsSerialized

/** OR together at most one test of the value and one of the qualifier. */
enum ColumnPredicateOperation {
  EXACT_MATCH = 1,
  PREFIX_MATCH = 2,
  REGEX_MATCH = 4,
  VALUE_MATCH = 7, // the mask of the three above
  QUALIFIER_EXACT_MATCH = 256,
  QUALIFIER_PREFIX_MATCH = 512,
  QUALIFIER_REGEX_MATCH = 1024,
  QUALIFIER_MATCH = 1792 // the mask of the three above
}

/** What a cell does. A delete hides cells up to its timestamp; a version delete, only at it. */
enum KeyFlag {
  DELETE_ROW = 0,
  DELETE_CF = 1,
  DELETE_CELL = 2,
  DELETE_CELL_VERSION = 3,
  INSERT = 255
}

enum MutatorFlag {
  NO_LOG_SYNC = 1, // only an explicit flush or close syncs the commit log
  IGNORE_UNKNOWN_CFS = 2, // skip the cells of families that the table does not have; a shared mutator then raises
  NO_LOG = 4 // skip the commit log; a crash may lose the cells
}

enum StatusCode {
  OK = 0,
  WARNING = 1,
  CRITICAL = 2,
  UNKNOWN = 3
}

/** A missing bound is open. A binary bound counts only if its string twin is unset. */
struct RowInterval {
  1: optional string start_row
  2: optional bool start_inclusive = true
  3: optional string end_row
  4: optional bool end_inclusive = true
  5: optional binary start_row_binary
  6: optional binary end_row_binary
}

/** From one row and column to another. A column is "family" or "family:qualifier". */
struct CellInterval {
  1: optional string start_row
  2: optional string start_column
  3: optional bool start_inclusive = true
  4: optional string end_row
  5: optional string end_column
  6: optional bool end_inclusive = true
}

/** A test of the cells of one family. The operation is made of ColumnPredicateOperation bits. */
struct ColumnPredicate {
  1: optional string column_family
  2: optional string column_qualifier
  3: i32 operation
  4: optional string value
}

/**
 * What to read. A limit of 0 means none, and limits and offsets apply to each interval.
 * The order of the fields fixes that of positional arguments in generated code.
 */
struct ScanSpec {
  1: optional list<RowInterval> row_intervals
  2: optional list<CellInterval> cell_intervals
  3: optional bool return_deletes = false
  4: optional i32 versions = 0
  5: optional i32 row_limit = 0
  6: optional i64 start_time
  7: optional i64 end_time // exclusive
  8: optional list<string> columns
  9: optional bool keys_only = false
  14: optional i32 cell_limit = 0
  10: optional i32 cell_limit_per_family = 0
  11: optional string row_regexp
  12: optional string value_regexp
  13: optional bool scan_and_filter_rows = false
  15: optional i32 row_offset = 0
  16: optional i32 cell_offset = 0
  17: optional list<ColumnPredicate> column_predicates
  18: optional bool do_not_cache = false
  19: optional bool and_column_predicates = false
  100: optional bool reverse = false // only in Hypercell: rows descend, and the last interval comes first
}

/**
 * Only in Hypercell. Expects the latest value of a column, `family` or `family:qualifier`.
 * With no value it expects no cell: in that column or, for a bare `family`, in any of its columns.
 */
struct CellCheck {
  1: string row
  2: string column
  3: optional binary value
}

/** The server assigns the revision, and the timestamp too if it is unset. */
struct Key {
  1: string row
  2: string column_family
  3: string column_qualifier
  4: optional i64 timestamp
  5: optional i64 revision
  6: KeyFlag flag = KeyFlag.INSERT
}

/** Names a shared mutator. The interval is in milliseconds, and the flags are MutatorFlag bits. */
struct MutateSpec {
  1: required string appname = ""
  2: required i32 flush_interval = 1000
  3: required i32 flags = 2
}

/** A read leaves an empty value unset. */
struct Cell {
  1: Key key
  2: optional Value value
}

/** One entry of a future's queue. The id is its scanner or mutator. A failed batch comes back in cells. */
struct Result {
  1: required bool is_empty
  2: required i64 id
  3: required bool is_scan
  4: required bool is_error
  5: optional i32 error
  6: optional string error_msg
  7: optional list<Cell> cells
}

struct ResultAsArrays {
  1: required bool is_empty
  2: required i64 id
  3: required bool is_scan
  4: required bool is_error
  5: optional i32 error
  6: optional string error_msg
  7: optional list<CellAsArray> cells
}

struct ResultSerialized {
  1: required bool is_empty
  2: required i64 id
  3: required bool is_scan
  4: required bool is_error
  5: optional i32 error
  6: optional string error_msg
  7: optional CellsSerialized cells
}

struct NamespaceListing {
  1: required string name
  2: required bool is_namespace
}

/** The rows after start_row, through end_row, and their server. The last split has no end_row. */
struct TableSplit {
  1: optional binary start_row
  2: optional binary end_row
  3: optional string location
  4: optional string ip_address
  5: optional string hostname
}

struct ColumnFamilyOptions {
  1: optional i32 max_versions
  2: optional i32 ttl // seconds
  3: optional bool time_order_desc // oldest first
  4: optional bool counter
}

struct ColumnFamilySpec {
  1: string name
  2: string access_group
  3: bool deleted
  4: optional i64 generation
  5: optional i32 id
  6: bool value_index
  7: bool qualifier_index
  8: optional ColumnFamilyOptions options
}

struct AccessGroupOptions {
  1: optional i16 replication
  2: optional i32 blocksize
  3: optional string compressor
  4: optional string bloom_filter
  5: optional bool in_memory
}

/** Families that are stored together. */
struct AccessGroupSpec {
  1: string name
  2: optional i64 generation
  3: optional AccessGroupOptions options
  4: optional ColumnFamilyOptions defaults
}

/** An entry is known by its own name. Map keys only set the order of new families. */
struct Schema {
  1: optional map<string, AccessGroupSpec> access_groups
  2: optional map<string, ColumnFamilySpec> column_families
  3: optional i64 generation
  4: optional i32 version
  5: optional i32 group_commit_interval
  6: optional AccessGroupOptions access_group_defaults
  7: optional ColumnFamilyOptions column_family_defaults
}

/** The code is a StatusCode. */
struct Status {
  1: required i32 code = 0
  2: required string text
}

/** The message is the code's text, then the call's arguments, then the cause. */
exception ClientException {
  1: i32 code
  2: string message
}

/** Where two methods stand together with one signature, the second is an older name for the first. */
service ClientService {
  // Namespaces. Their paths are always absolute.

  void namespace_create(1: string ns) throws (1: ClientException e)
  void create_namespace(1: string ns) throws (1: ClientException e)

  Namespace namespace_open(1: string ns) throws (1: ClientException e)
  Namespace open_namespace(1: string ns) throws (1: ClientException e)

  void namespace_close(1: Namespace ns) throws (1: ClientException e)
  void close_namespace(1: Namespace ns) throws (1: ClientException e)

  bool namespace_exists(1: string ns) throws (1: ClientException e)
  bool exists_namespace(1: string ns) throws (1: ClientException e)

  void namespace_drop(1: string ns, 2: bool if_exists = true) throws (1: ClientException e)
  void drop_namespace(1: string ns, 2: bool if_exists = true) throws (1: ClientException e)

  list<NamespaceListing> namespace_get_listing(1: Namespace ns) throws (1: ClientException e)
  list<NamespaceListing> get_listing(1: Namespace ns) throws (1: ClientException e)

  list<string> get_tables(1: Namespace ns) throws (1: ClientException e)

  // Tables. Their names are always taken below the namespace.

  void table_create(1: Namespace ns, 2: string table_name, 3: Schema schema) throws (1: ClientException e)

  /** Takes the whole schema, as table_get_schema gave it, with the changes made. */
  void table_alter(1: Namespace ns, 2: string table_name, 3: Schema schema) throws (1: ClientException e)

  /** Reloads the broker's copy of the schema. */
  void refresh_table(1: Namespace ns, 2: string table_name) throws (1: ClientException e)

  bool table_exists(1: Namespace ns, 2: string name) throws (1: ClientException e)
  bool exists_table(1: Namespace ns, 2: string name) throws (1: ClientException e)

  string table_get_id(1: Namespace ns, 2: string table_name) throws (1: ClientException e)
  string get_table_id(1: Namespace ns, 2: string table_name) throws (1: ClientException e)

  /** The schema as XML. */
  string table_get_schema_str(1: Namespace ns, 2: string table_name) throws (1: ClientException e)
  string get_schema_str(1: Namespace ns, 2: string table_name) throws (1: ClientException e)

  string table_get_schema_str_with_ids(1: Namespace ns, 2: string table_name) throws (1: ClientException e)
  string get_schema_str_with_ids(1: Namespace ns, 2: string table_name) throws (1: ClientException e)

  Schema table_get_schema(1: Namespace ns, 2: string table_name) throws (1: ClientException e)
  Schema get_schema(1: Namespace ns, 2: string table_name) throws (1: ClientException e)

  list<TableSplit> table_get_splits(1: Namespace ns, 2: string table_name) throws (1: ClientException e)
  list<TableSplit> get_table_splits(1: Namespace ns, 2: string table_name) throws (1: ClientException e)

  void table_rename(1: Namespace ns, 2: string name, 3: string new_name) throws (1: ClientException e)
  void rename_table(1: Namespace ns, 2: string name, 3: string new_name) throws (1: ClientException e)

  void table_drop(1: Namespace ns, 2: string name, 3: bool if_exists = true) throws (1: ClientException e)
  void drop_table(1: Namespace ns, 2: string name, 3: bool if_exists = true) throws (1: ClientException e)

  // Scanners.

  Scanner scanner_open(1: Namespace ns, 2: string table_name, 3: ScanSpec scan_spec) throws (1: ClientException e)
  Scanner open_scanner(1: Namespace ns, 2: string table_name, 3: ScanSpec scan_spec) throws (1: ClientException e)

  void scanner_close(1: Scanner scanner) throws (1: ClientException e)
  void close_scanner(1: Scanner scanner) throws (1: ClientException e)

  /** The next batch, of about 512,000 bytes. It is empty at the end. */
  list<Cell> scanner_get_cells(1: Scanner scanner) throws (1: ClientException e)
  list<Cell> next_cells(1: Scanner scanner) throws (1: ClientException e)

  list<CellAsArray> scanner_get_cells_as_arrays(1: Scanner scanner) throws (1: ClientException e)
  list<CellAsArray> next_cells_as_arrays(1: Scanner scanner) throws (1: ClientException e)

  CellsSerialized scanner_get_cells_serialized(1: Scanner scanner) throws (1: ClientException e)
  CellsSerialized next_cells_serialized(1: Scanner scanner) throws (1: ClientException e)

  /** The next row. It is empty at the end. */
  list<Cell> scanner_get_row(1: Scanner scanner) throws (1: ClientException e)
  list<Cell> next_row(1: Scanner scanner) throws (1: ClientException e)

  list<CellAsArray> scanner_get_row_as_arrays(1: Scanner scanner) throws (1: ClientException e)
  list<CellAsArray> next_row_as_arrays(1: Scanner scanner) throws (1: ClientException e)

  CellsSerialized scanner_get_row_serialized(1: Scanner scanner) throws (1: ClientException e)
  CellsSerialized next_row_serialized(1: Scanner scanner) throws (1: ClientException e)

  // Reads in one call.

  /** The latest version of each cell in a row. */
  list<Cell> get_row(1: Namespace ns, 2: string table_name, 3: string row) throws (1: ClientException e)

  list<CellAsArray> get_row_as_arrays(1: Namespace ns, 2: string name, 3: string row) throws (1: ClientException e)

  CellsSerialized get_row_serialized(1: Namespace ns, 2: string table_name, 3: string row) throws (1: ClientException e)

  /** The latest value, which is empty if there is no such cell. */
  Value get_cell(1: Namespace ns, 2: string table_name, 3: string row, 4: string column) throws (1: ClientException e)

  /** A whole scan, of up to 256 MiB. */
  list<Cell> get_cells(1: Namespace ns, 2: string table_name, 3: ScanSpec scan_spec) throws (1: ClientException e)

  list<CellAsArray> get_cells_as_arrays(1: Namespace ns, 2: string name, 3: ScanSpec scan_spec)
    throws (1: ClientException e)

  CellsSerialized get_cells_serialized(1: Namespace ns, 2: string name, 3: ScanSpec scan_spec)
    throws (1: ClientException e)

  // Writes in one call. They are durable on return, and one bad cell refuses them all.

  void set_cell(1: Namespace ns, 2: string table_name, 3: Cell cell) throws (1: ClientException e)

  void set_cell_as_array(1: Namespace ns, 2: string table_name, 3: CellAsArray cell) throws (1: ClientException e)

  void set_cells(1: Namespace ns, 2: string table_name, 3: list<Cell> cells) throws (1: ClientException e)

  void set_cells_as_arrays(1: Namespace ns, 2: string table_name, 3: list<CellAsArray> cells)
    throws (1: ClientException e)

  void set_cells_serialized(1: Namespace ns, 2: string table_name, 3: CellsSerialized cells)
    throws (1: ClientException e)

  // Only in Hypercell: writes that are atomic against all others to their row.

  /** Applies the cells, which must be in the checked row, if the check holds. Inserts take no timestamp. */
  bool check_and_put(1: Namespace ns, 2: string table_name, 3: CellCheck check, 4: list<Cell> cells)
    throws (1: ClientException e)

  /** Adds to a counter, and returns its new total. */
  i64 increment(1: Namespace ns, 2: string table_name, 3: string row, 4: string column, 5: i64 amount = 1)
    throws (1: ClientException e)

  // Mutators, which buffer writes in the broker.

  /** The flags are MutatorFlag bits. An interval above 0 also flushes every so many milliseconds. */
  Mutator mutator_open(1: Namespace ns, 2: string table_name, 3: i32 flags = 0, 4: i32 flush_interval = 0)
    throws (1: ClientException e)
  Mutator open_mutator(1: Namespace ns, 2: string table_name, 3: i32 flags = 0, 4: i32 flush_interval = 0)
    throws (1: ClientException e)

  void mutator_set_cell(1: Mutator mutator, 2: Cell cell) throws (1: ClientException e)

  void mutator_set_cell_as_array(1: Mutator mutator, 2: CellAsArray cell) throws (1: ClientException e)

  void mutator_set_cells(1: Mutator mutator, 2: list<Cell> cells) throws (1: ClientException e)

  void mutator_set_cells_as_arrays(1: Mutator mutator, 2: list<CellAsArray> cells) throws (1: ClientException e)

  void mutator_set_cells_serialized(1: Mutator mutator, 2: CellsSerialized cells, 3: bool flush = false)
    throws (1: ClientException e)

  void mutator_flush(1: Mutator mutator) throws (1: ClientException e)
  void flush_mutator(1: Mutator mutator) throws (1: ClientException e)

  /** Flushes first. If that fails, the handle stays open. */
  void mutator_close(1: Mutator mutator) throws (1: ClientException e)
  void close_mutator(1: Mutator mutator) throws (1: ClientException e)

  // Shared mutators: one for each table and MutateSpec, used by all clients and flushed by a timer.

  void shared_mutator_refresh(1: Namespace ns, 2: string table_name, 3: MutateSpec mutate_spec)
    throws (1: ClientException e)
  void refresh_shared_mutator(1: Namespace ns, 2: string table_name, 3: MutateSpec mutate_spec)
    throws (1: ClientException e)

  void shared_mutator_set_cell(1: Namespace ns, 2: string table_name, 3: MutateSpec mutate_spec, 4: Cell cell)
    throws (1: ClientException e)
  void offer_cell(1: Namespace ns, 2: string table_name, 3: MutateSpec mutate_spec, 4: Cell cell)
    throws (1: ClientException e)

  void shared_mutator_set_cell_as_array(
    1: Namespace ns, 2: string table_name, 3: MutateSpec mutate_spec, 4: CellAsArray cell
  ) throws (1: ClientException e)
  void offer_cell_as_array(
    1: Namespace ns, 2: string table_name, 3: MutateSpec mutate_spec, 4: CellAsArray cell
  ) throws (1: ClientException e)

  void shared_mutator_set_cells(1: Namespace ns, 2: string table_name, 3: MutateSpec mutate_spec, 4: list<Cell> cells)
    throws (1: ClientException e)
  void offer_cells(1: Namespace ns, 2: string table_name, 3: MutateSpec mutate_spec, 4: list<Cell> cells)
    throws (1: ClientException e)

  void shared_mutator_set_cells_as_arrays(
    1: Namespace ns, 2: string table_name, 3: MutateSpec mutate_spec, 4: list<CellAsArray> cells
  ) throws (1: ClientException e)
  void offer_cells_as_arrays(
    1: Namespace ns, 2: string table_name, 3: MutateSpec mutate_spec, 4: list<CellAsArray> cells
  ) throws (1: ClientException e)

  // Futures: queues of the results of asynchronous scanners and mutators.

  /** The capacity is in bytes; 0 takes the default. */
  Future future_open(1: i32 capacity = 0) throws (1: ClientException e)
  Future open_future(1: i32 capacity = 0) throws (1: ClientException e)

  void future_cancel(1: Future ff) throws (1: ClientException e)
  void cancel_future(1: Future ff) throws (1: ClientException e)

  void future_close(1: Future ff) throws (1: ClientException e)
  void close_future(1: Future ff) throws (1: ClientException e)

  /** Takes the next result. A timeout of 0 waits without limit. */
  Result future_get_result(1: Future ff, 2: i32 timeout_millis = 0) throws (1: ClientException e)
  Result get_future_result(1: Future ff, 2: i32 timeout_millis = 0) throws (1: ClientException e)

  ResultAsArrays future_get_result_as_arrays(1: Future ff, 2: i32 timeout_millis = 0) throws (1: ClientException e)
  ResultAsArrays get_future_result_as_arrays(1: Future ff, 2: i32 timeout_millis = 0) throws (1: ClientException e)

  ResultSerialized future_get_result_serialized(1: Future ff, 2: i32 timeout_millis = 0) throws (1: ClientException e)
  ResultSerialized get_future_result_serialized(1: Future ff, 2: i32 timeout_millis = 0) throws (1: ClientException e)

  bool future_is_empty(1: Future ff) throws (1: ClientException e)

  bool future_is_full(1: Future ff) throws (1: ClientException e)

  bool future_is_cancelled(1: Future ff) throws (1: ClientException e)

  bool future_has_outstanding(1: Future ff) throws (1: ClientException e)

  // Asynchronous scanners.

  ScannerAsync async_scanner_open(1: Namespace ns, 2: string table_name, 3: Future future, 4: ScanSpec scan_spec)
    throws (1: ClientException e)
  ScannerAsync open_scanner_async(1: Namespace ns, 2: string table_name, 3: Future future, 4: ScanSpec scan_spec)
    throws (1: ClientException e)

  void async_scanner_cancel(1: ScannerAsync scanner) throws (1: ClientException e)
  void cancel_scanner_async(1: ScannerAsync scanner) throws (1: ClientException e)

  void async_scanner_close(1: ScannerAsync scanner) throws (1: ClientException e)
  void close_scanner_async(1: ScannerAsync scanner) throws (1: ClientException e)

  // Asynchronous mutators.

  MutatorAsync async_mutator_open(1: Namespace ns, 2: string table_name, 3: Future future, 4: i32 flags = 0)
    throws (1: ClientException e)
  MutatorAsync open_mutator_async(1: Namespace ns, 2: string table_name, 3: Future future, 4: i32 flags = 0)
    throws (1: ClientException e)

  void async_mutator_set_cell(1: MutatorAsync mutator, 2: Cell cell) throws (1: ClientException e)
  void set_cell_async(1: MutatorAsync mutator, 2: Cell cell) throws (1: ClientException e)

  void async_mutator_set_cell_as_array(1: MutatorAsync mutator, 2: CellAsArray cell) throws (1: ClientException e)
  void set_cell_as_array_async(1: MutatorAsync mutator, 2: CellAsArray cell) throws (1: ClientException e)

  void async_mutator_set_cells(1: MutatorAsync mutator, 2: list<Cell> cells) throws (1: ClientException e)
  void set_cells_async(1: MutatorAsync mutator, 2: list<Cell> cells) throws (1: ClientException e)

  void async_mutator_set_cells_as_arrays(1: MutatorAsync mutator, 2: list<CellAsArray> cells)
    throws (1: ClientException e)
  void set_cells_as_arrays_async(1: MutatorAsync mutator, 2: list<CellAsArray> cells)
    throws (1: ClientException e)

  void async_mutator_set_cells_serialized(1: MutatorAsync mutator, 2: CellsSerialized cells, 3: bool flush = false)
    throws (1: ClientException e)
  void set_cells_serialized_async(1: MutatorAsync mutator, 2: CellsSerialized cells, 3: bool flush = false)
    throws (1: ClientException e)

  void async_mutator_flush(1: MutatorAsync mutator) throws (1: ClientException e)
  void flush_mutator_async(1: MutatorAsync mutator) throws (1: ClientException e)

  void async_mutator_cancel(1: MutatorAsync mutator) throws (1: ClientException e)
  void cancel_mutator_async(1: MutatorAsync mutator) throws (1: ClientException e)

  void async_mutator_close(1: MutatorAsync mutator) throws (1: ClientException e)
  void close_mutator_async(1: MutatorAsync mutator) throws (1: ClientException e)

  // Utilities.

  string generate_guid()

  /** Writes the value, or a new GUID if it is empty, and fails unless it was the first there. */
  string create_cell_unique(1: Namespace ns, 2: string table_name, 3: Key key, 4: string value)
    throws (1: ClientException e)

  string error_get_text(1: i32 error_code)

  /** The first call of a connection that showed no certificate, in a cluster with TLS. */
  void login(1: string user, 2: string password) throws (1: ClientException e)

  Status status() throws (1: ClientException e)

  /** Stops this broker. */
  void shutdown() throws (1: ClientException e)
}
