/* HQL over Thrift. The broker serves HqlService, which has every method of ClientService too. */

include "Client.thrift"

namespace cpp Hypertable.ThriftGen
namespace java org.hypertable.thriftgen
namespace perl Hypertable.ThriftGen2
namespace php Hypertable_ThriftGen2
namespace py hyperthrift.gen2
namespace rb Hypertable.ThriftGen

/** A statement sets at most one field: text, cells, or a handle that the client must close. */
struct HqlResult {
  1: optional list<string> results
  2: optional list<Client.Cell> cells
  3: optional i64 scanner
  4: optional i64 mutator
}

/** An older name for HqlResultAsArrays. */
struct HqlResult2 {
  1: optional list<string> results
  2: optional list<Client.CellAsArray> cells
  3: optional i64 scanner
  4: optional i64 mutator
}

/** HqlResult, with its cells as arrays. */
struct HqlResultAsArrays {
  1: optional list<string> results
  2: optional list<Client.CellAsArray> cells
  3: optional i64 scanner
  4: optional i64 mutator
}

/** A command is one statement, with no semicolon after it. */
service HqlService extends Client.ClientService {
  /** With noflush a write returns its mutator, and with unbuffered a SELECT returns a scanner. */
  HqlResult hql_exec(1: i64 ns, 2: string command, 3: bool noflush = false, 4: bool unbuffered = false)
    throws (1: Client.ClientException e)

  HqlResult2 hql_exec2(1: i64 ns, 2: string command, 3: bool noflush = false, 4: bool unbuffered = false)
    throws (1: Client.ClientException e)

  HqlResultAsArrays hql_exec_as_arrays(
    1: i64 ns, 2: string command, 3: bool noflush = false, 4: bool unbuffered = false
  ) throws (1: Client.ClientException e)

  /** hql_exec, with both flags false. */
  HqlResult hql_query(1: i64 ns, 2: string command) throws (1: Client.ClientException e)

  HqlResult2 hql_query2(1: i64 ns, 2: string command) throws (1: Client.ClientException e)

  HqlResultAsArrays hql_query_as_arrays(1: i64 ns, 2: string command) throws (1: Client.ClientException e)
}
