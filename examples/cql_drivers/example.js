// A chat history through Apache Cassandra's Node.js driver: example.js HOST PORT KEYSPACE
const cassandra = require("cassandra-driver");

async function main(client, keyspace) {
  const messages = `${keyspace}.messages`;
  await client.execute(`DROP KEYSPACE IF EXISTS ${keyspace}`);
  await client.execute(
    `CREATE KEYSPACE ${keyspace} WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}`,
  );
  await client.execute(
    `CREATE TABLE ${messages} (channel text, id int, content text, tags set<text>, PRIMARY KEY (channel, id))
     WITH CLUSTERING ORDER BY (id DESC)`,
  );
  console.log(`columns ${(await client.metadata.getTable(keyspace, "messages")).columns.length}`);

  const query = `INSERT INTO ${messages} (channel, id, content, tags) VALUES (?, ?, ?, ?)`;
  const batch = [1, 2, 3].map((id) => ({ query, params: ["general", id, "ab".repeat(10 ** (2 * id - 1)), ["x", "y"]] }));
  await client.batch(batch, { prepare: true });

  const select = `SELECT id, content, tags FROM ${messages} WHERE channel = ?`;
  for await (const row of await client.execute(select, ["general"], { prepare: true, fetchSize: 2 })) {
    console.log(`${row.id} ${row.content.length} ${row.tags.join(",")}`);
  }

  const claim = await client.execute(`INSERT INTO ${messages} (channel, id) VALUES ('general', 3) IF NOT EXISTS`);
  console.log(`applied ${claim.wasApplied()}`);
  await client.execute(`SELECT * FROM ${keyspace}.missing`).catch((error) => {
    if (error.code !== cassandra.types.responseErrorCodes.invalid) throw error;
    console.log("invalid request");
  });
}

const [host, port, keyspace] = process.argv.slice(2);
const client = new cassandra.Client({
  contactPoints: [host],
  protocolOptions: { port: Number(port) },
  localDataCenter: "datacenter1",
});
main(client, keyspace).finally(() => client.shutdown());
