const thrift = require('thrift');
const HqlService = require('HqlService');
const { Cell, ClientException, Key, ScanSpec } = require('Client_types');

async function main(client, namespace) {
  const ns = await client.namespace_open(namespace);
  await client.hql_query(ns, 'DROP TABLE IF EXISTS from_node');
  await client.hql_query(ns, 'CREATE TABLE from_node (data, hits COUNTER)');

  // A value is any bytes. The write is durable when the call returns.
  const key = new Key({ row: 'logo', column_family: 'data', column_qualifier: 'png' });
  await client.set_cell(ns, 'from_node', new Cell({ key, value: Buffer.from('\x89PNG\x00\xff', 'latin1') }));

  // A mutator buffers its cells until it is flushed or closed.
  const mutator = await client.mutator_open(ns, 'from_node', 0, 0);
  for (const page of ['home', 'about', 'home']) {
    await client.mutator_set_cell_as_array(mutator, [page, 'hits', '', '+1']);
  }
  await client.mutator_close(mutator);

  console.log(`logo ${(await client.get_cell(ns, 'from_node', 'logo', 'data:png')).toString('hex')}`);

  const scanner = await client.scanner_open(ns, 'from_node', new ScanSpec({ columns: ['hits'] }));
  for (let cells; (cells = await client.scanner_get_cells(scanner)).length; ) {
    for (const cell of cells) console.log(`${cell.key.row} ${cell.value}`);
  }
  await client.scanner_close(scanner);

  try {
    await client.get_row(ns, 'no_such_table', 'home');
  } catch (error) {
    if (!(error instanceof ClientException)) throw error;
    console.log(`error ${error.code} ${await client.error_get_text(error.code)}`);
  }
}

const [host, port, namespace] = process.argv.slice(2);
const options = { transport: thrift.TFramedTransport, protocol: thrift.TBinaryProtocol };
const connection = thrift.createConnection(host, Number(port), options);
main(thrift.createClient(HqlService, connection), namespace).finally(() => connection.end());
