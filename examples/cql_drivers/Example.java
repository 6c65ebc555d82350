// A chat history through Apache Cassandra's Java driver: Example HOST PORT KEYSPACE

import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.cql.BatchStatement;
import com.datastax.oss.driver.api.core.cql.BatchType;
import com.datastax.oss.driver.api.core.cql.SimpleStatement;
import com.datastax.oss.driver.api.core.servererrors.InvalidQueryException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.Set;

public class Example {
    // After a change of the schema, the driver waits for one of its default two seconds before it reads the new one.
    static void define(CqlSession session, String statement) {
        session.execute(SimpleStatement.newInstance(statement).setTimeout(Duration.ofSeconds(30)));
    }

    public static void main(String[] arguments) {
        var address = new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1]));
        var keyspace = arguments[2];
        var messages = keyspace + ".messages";
        try (var session = CqlSession.builder().addContactPoint(address).withLocalDatacenter("datacenter1").build()) {
            define(session, "DROP KEYSPACE IF EXISTS " + keyspace);
            define(session, "CREATE KEYSPACE " + keyspace
                    + " WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}");
            define(session, "CREATE TABLE " + messages
                    + " (channel text, id int, content text, tags set<text>, PRIMARY KEY (channel, id))"
                    + " WITH CLUSTERING ORDER BY (id DESC)");
            var table = session.getMetadata().getKeyspace(keyspace).flatMap(found -> found.getTable("messages"));
            System.out.println("columns " + table.orElseThrow().getColumns().size());

            var insert = session.prepare("INSERT INTO " + messages + " (channel, id, content, tags) VALUES (?, ?, ?, ?)");
            var batch = BatchStatement.builder(BatchType.LOGGED);
            for (int id = 1; id <= 3; id++) {
                var content = "ab".repeat((int) Math.pow(10, 2 * id - 1));
                batch.addStatement(insert.bind("general", id, content, Set.of("x", "y")));
            }
            session.execute(batch.build());

            var select = session.prepare("SELECT id, content, tags FROM " + messages + " WHERE channel = ?");
            for (var row : session.execute(select.bind("general").setPageSize(2))) {
                var tags = String.join(",", row.getSet("tags", String.class));
                System.out.println(row.getInt("id") + " " + row.getString("content").length() + " " + tags);
            }

            var claim = "INSERT INTO " + messages + " (channel, id) VALUES ('general', 3) IF NOT EXISTS";
            System.out.println("applied " + session.execute(claim).wasApplied());
            try {
                session.execute("SELECT * FROM " + keyspace + ".missing");
            } catch (InvalidQueryException error) {
                System.out.println("invalid request");
            }
        }
    }
}
