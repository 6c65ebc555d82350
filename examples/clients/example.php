<?php

use Hypertable_ThriftGen\{Cell, ClientException, Key, ScanSpec};
use Hypertable_ThriftGen2\HqlServiceClient;
use Thrift\Protocol\TBinaryProtocol;
use Thrift\Transport\{TFramedTransport, TSocket};

// The stubs and Thrift's library are on the include path. Debian installs the latter without its Thrift folder.
spl_autoload_register(fn ($class) => require strtr(preg_replace('/^Thrift\\\\/', '', $class), '\\', '/') . '.php');

[, $host, $port, $namespace] = $argv;
$socket = new TSocket($host, (int) $port);
$socket->setRecvTimeout(300_000); // the default is under a second
$socket->setSendTimeout(300_000);
$transport = new TFramedTransport($socket);
$transport->open();
$client = new HqlServiceClient(new TBinaryProtocol($transport));

$ns = $client->namespace_open($namespace);
$client->hql_query($ns, 'DROP TABLE IF EXISTS from_php');
$client->hql_query($ns, 'CREATE TABLE from_php (data, hits COUNTER)');

// A value is any bytes. The write is durable when the call returns.
$key = new Key(['row' => 'logo', 'column_family' => 'data', 'column_qualifier' => 'png']);
$client->set_cell($ns, 'from_php', new Cell(['key' => $key, 'value' => "\x89PNG\x00\xff"]));

// A mutator buffers its cells until it is flushed or closed.
$mutator = $client->mutator_open($ns, 'from_php', 0, 0);
foreach (['home', 'about', 'home'] as $page) {
    $client->mutator_set_cell_as_array($mutator, [$page, 'hits', '', '+1']);
}
$client->mutator_close($mutator);

echo 'logo ', bin2hex($client->get_cell($ns, 'from_php', 'logo', 'data:png')), "\n";

$scanner = $client->scanner_open($ns, 'from_php', new ScanSpec(['columns' => ['hits']]));
while ($cells = $client->scanner_get_cells($scanner)) {
    foreach ($cells as $cell) {
        echo "{$cell->key->row} {$cell->value}\n";
    }
}
$client->scanner_close($scanner);

try {
    $client->get_row($ns, 'no_such_table', 'home');
} catch (ClientException $error) {
    echo "error {$error->code} {$client->error_get_text($error->code)}\n";
}

$transport->close();
