import static java.nio.charset.StandardCharsets.US_ASCII;

import java.util.HexFormat;
import java.util.List;
import org.apache.thrift.TException;
import org.apache.thrift.protocol.TBinaryProtocol;
import org.apache.thrift.transport.TSocket;
import org.apache.thrift.transport.layered.TFramedTransport;
import org.hypertable.thriftgen.*;

public class Example {
    public static void main(String[] args) throws TException {
        try (var transport = new TFramedTransport(new TSocket(args[0], Integer.parseInt(args[1])))) {
            transport.open();
            run(new HqlService.Client(new TBinaryProtocol(transport)), args[2]);
        }
    }

    static void run(HqlService.Client client, String namespace) throws TException {
        long ns = client.namespace_open(namespace);
        client.hql_query(ns, "DROP TABLE IF EXISTS from_java");
        client.hql_query(ns, "CREATE TABLE from_java (data, hits COUNTER)");

        // A value is any bytes. The write is durable when the call returns.
        byte[] logo = {(byte) 0x89, 'P', 'N', 'G', 0, (byte) 0xff};
        client.set_cell(ns, "from_java", new Cell(new Key("logo", "data", "png", KeyFlag.INSERT)).setValue(logo));

        // A mutator buffers its cells until it is flushed or closed.
        long mutator = client.mutator_open(ns, "from_java", 0, 0);
        for (String page : List.of("home", "about", "home")) {
            client.mutator_set_cell_as_array(mutator, List.of(page, "hits", "", "+1"));
        }
        client.mutator_close(mutator);

        byte[] value = client.get_row(ns, "from_java", "logo").get(0).getValue();
        System.out.println("logo " + HexFormat.of().formatHex(value));

        long scanner = client.scanner_open(ns, "from_java", new ScanSpec().setColumns(List.of("hits")));
        for (List<Cell> cells; !(cells = client.scanner_get_cells(scanner)).isEmpty(); ) {
            for (Cell cell : cells) {
                System.out.println(cell.key.row + " " + new String(cell.getValue(), US_ASCII));
            }
        }
        client.scanner_close(scanner);

        try {
            client.get_row(ns, "no_such_table", "home");
        } catch (ClientException error) {
            System.out.println("error " + error.code + " " + client.error_get_text(error.code));
        }
    }
}
