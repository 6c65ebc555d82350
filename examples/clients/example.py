import sys

from hyperthrift.gen.ttypes import Cell, ClientException, Key, ScanSpec
from hyperthrift.gen2 import HqlService
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TFramedTransport

host, port, namespace = sys.argv[1:]
transport = TFramedTransport(TSocket(host, int(port)))
transport.open()
client = HqlService.Client(TBinaryProtocol(transport))

ns = client.namespace_open(namespace)
client.hql_query(ns, "DROP TABLE IF EXISTS from_python")
client.hql_query(ns, "CREATE TABLE from_python (data, hits COUNTER)")

# A value is any bytes. The write is durable when the call returns.
client.set_cell(ns, "from_python", Cell(Key("logo", "data", "png"), b"\x89PNG\x00\xff"))

# A mutator buffers its cells until it is flushed or closed.
mutator = client.mutator_open(ns, "from_python", 0, 0)
for page in ["home", "about", "home"]:
    client.mutator_set_cell_as_array(mutator, [page, "hits", "", "+1"])
client.mutator_close(mutator)

print("logo", client.get_cell(ns, "from_python", "logo", "data:png").hex())

scanner = client.scanner_open(ns, "from_python", ScanSpec(columns=["hits"]))
while cells := client.scanner_get_cells(scanner):
    for cell in cells:
        print(cell.key.row, int(cell.value))
client.scanner_close(scanner)

try:
    client.get_row(ns, "no_such_table", "home")
except ClientException as error:
    print("error", error.code, client.error_get_text(error.code))

transport.close()
