require 'hql_service'

include Hypertable::ThriftGen

host, port, namespace = ARGV
transport = Thrift::FramedTransport.new(Thrift::Socket.new(host, Integer(port)))
transport.open
client = HqlService::Client.new(Thrift::BinaryProtocol.new(transport))

ns = client.namespace_open(namespace)
client.hql_query(ns, 'DROP TABLE IF EXISTS from_ruby')
client.hql_query(ns, 'CREATE TABLE from_ruby (data, hits COUNTER)')

# A value is any bytes. The write is durable when the call returns.
key = Key.new(row: 'logo', column_family: 'data', column_qualifier: 'png')
client.set_cell(ns, 'from_ruby', Cell.new(key: key, value: "\x89PNG\x00\xff".b))

# A mutator buffers its cells until it is flushed or closed.
mutator = client.mutator_open(ns, 'from_ruby', 0, 0)
%w[home about home].each { |page| client.mutator_set_cell_as_array(mutator, [page, 'hits', '', '+1']) }
client.mutator_close(mutator)

puts "logo #{client.get_cell(ns, 'from_ruby', 'logo', 'data:png').unpack1('H*')}"

scanner = client.scanner_open(ns, 'from_ruby', ScanSpec.new(columns: ['hits']))
until (cells = client.scanner_get_cells(scanner)).empty?
  cells.each { |cell| puts "#{cell.key.row} #{cell.value}" }
end
client.scanner_close(scanner)

begin
  client.get_row(ns, 'no_such_table', 'home')
rescue ClientException => e
  puts "error #{e.code} #{client.error_get_text(e.code)}"
end

transport.close
