package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/apache/thrift/lib/go/thrift"

	types "client"
	"hql"
)

func main() {
	ctx, config := context.Background(), &thrift.TConfiguration{}
	socket := thrift.NewTSocketConf(net.JoinHostPort(os.Args[1], os.Args[2]), config)
	transport := thrift.NewTFramedTransportConf(socket, config)
	check(transport.Open())
	defer transport.Close()
	client := hql.NewHqlServiceClientFactory(transport, thrift.NewTBinaryProtocolFactoryConf(config))

	ns := must(client.NamespaceOpen(ctx, os.Args[3]))
	must(client.HqlQuery(ctx, int64(ns), "DROP TABLE IF EXISTS from_go"))
	must(client.HqlQuery(ctx, int64(ns), "CREATE TABLE from_go (data, hits COUNTER)"))

	// A value is any bytes. The write is durable when the call returns.
	// Always give the flag: Go's zero value for it is DELETE_ROW.
	key := &types.Key{Row: "logo", ColumnFamily: "data", ColumnQualifier: "png", Flag: types.KeyFlag_INSERT}
	check(client.SetCell(ctx, ns, "from_go", &types.Cell{Key: key, Value: []byte("\x89PNG\x00\xff")}))

	// A mutator buffers its cells until it is flushed or closed.
	mutator := must(client.MutatorOpen(ctx, ns, "from_go", 0, 0))
	for _, page := range []string{"home", "about", "home"} {
		check(client.MutatorSetCellAsArray(ctx, mutator, []string{page, "hits", "", "+1"}))
	}
	check(client.MutatorClose(ctx, mutator))

	fmt.Printf("logo %x\n", must(client.GetCell(ctx, ns, "from_go", "logo", "data:png")))

	scanner := must(client.ScannerOpen(ctx, ns, "from_go", &types.ScanSpec{Columns: []string{"hits"}}))
	for {
		cells := must(client.ScannerGetCells(ctx, scanner))
		if len(cells) == 0 {
			break
		}
		for _, cell := range cells {
			fmt.Printf("%s %s\n", cell.Key.Row, cell.Value)
		}
	}
	check(client.ScannerClose(ctx, scanner))

	var refusal *types.ClientException
	if _, err := client.GetRow(ctx, ns, "no_such_table", "home"); errors.As(err, &refusal) {
		fmt.Println("error", refusal.Code, must(client.ErrorGetText(ctx, refusal.Code)))
	} else {
		check(err)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
