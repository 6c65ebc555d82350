from tests.support.thrift import fails, idl


def test_metadata_is_read_like_any_table_and_takes_no_writes(client, namespace):
    ns, sys = client.namespace_open(namespace), client.namespace_open("sys")
    client.hql_query(ns, "CREATE TABLE t (f) SPLIT AT ('m')")
    id = client.table_get_id(ns, "t")
    assert (client.get_tables(sys), client.table_get_id(sys, "METADATA")) == ([b"METADATA"], b"0/0")
    assert client.get_cell(sys, "METADATA", id + b":m", "Path") == f"{namespace}/t".encode()
    assert len(client.get_row(sys, "METADATA", id + b":m")) == 4

    ranges = idl.RowInterval(start_row=id + b":", end_row=id + b";")
    scanner = client.scanner_open(sys, "METADATA", idl.ScanSpec(row_intervals=[ranges], columns=["Location"]))
    assert [cell.key.row for cell in client.scanner_get_cells(scanner)] == [id + b":m", id + b":\xff\xff"]
    client.scanner_close(scanner)

    query = f"SELECT Path FROM METADATA WHERE Path = '{namespace}/t' AND StartRow = 'm'"
    assert [cell.key.row for cell in client.hql_query(sys, query).cells] == [id + b":\xff\xff"]

    with fails(57):
        client.set_cell(sys, "METADATA", idl.Cell(idl.Key("r", "Location"), b"rs9"))
