// A chat history through Apache Cassandra's Go driver: example HOST PORT KEYSPACE
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// The driver reads the schema anew about a second after the server has told it of a change.
func awaitTable(session *gocql.Session, keyspace, name string) *gocql.TableMetadata {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if metadata, err := session.KeyspaceMetadata(keyspace); err == nil && metadata.Tables[name] != nil {
			return metadata.Tables[name]
		}
	}
	log.Fatalf("the driver never learned of %s.%s", keyspace, name)
	return nil
}

func main() {
	keyspace := os.Args[3]
	messages := keyspace + ".messages"
	session, err := gocql.NewCluster(net.JoinHostPort(os.Args[1], os.Args[2])).CreateSession()
	check(err)
	defer session.Close()
	check(session.Query("DROP KEYSPACE IF EXISTS " + keyspace).Exec())
	check(session.Query("CREATE KEYSPACE " + keyspace +
		" WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}").Exec())
	check(session.Query("CREATE TABLE " + messages +
		" (channel text, id int, content text, tags set<text>, PRIMARY KEY (channel, id))" +
		" WITH CLUSTERING ORDER BY (id DESC)").Exec())
	fmt.Println("columns", len(awaitTable(session, keyspace, "messages").Columns))

	batch := session.Batch(gocql.LoggedBatch)
	for index, repeats := range []int{10, 1000, 100000} {
		batch.Query("INSERT INTO "+messages+" (channel, id, content, tags) VALUES (?, ?, ?, ?)",
			"general", index+1, strings.Repeat("ab", repeats), []string{"x", "y"})
	}
	check(batch.Exec())

	var id int
	var content string
	var tags []string
	rows := session.Query("SELECT id, content, tags FROM "+messages+" WHERE channel = ?", "general").PageSize(2).Iter()
	for rows.Scan(&id, &content, &tags) {
		fmt.Println(id, len(content), strings.Join(tags, ","))
	}
	check(rows.Close())

	claim := session.Query("INSERT INTO " + messages + " (channel, id) VALUES ('general', 3) IF NOT EXISTS")
	applied, err := claim.MapScanCAS(map[string]any{})
	check(err)
	fmt.Println("applied", applied)
	var refusal gocql.RequestError
	if errors.As(session.Query("SELECT * FROM "+keyspace+".missing").Exec(), &refusal) && refusal.Code() == gocql.ErrCodeInvalid {
		fmt.Println("invalid request")
	}
}
