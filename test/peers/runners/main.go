// The migrate command speaks only ClickHouse's native protocol, so this drives its library over HTTP.
//
//	migrate URL FOLDER up | down | force VERSION
package main

import (
	"database/sql"
	"log"
	"os"
	"strconv"

	_ "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database/clickhouse"
	_ "github.com/golang-migrate/migrate/v4/source/file"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	url, folder, command := os.Args[1], os.Args[2], os.Args[3]
	config := &clickhouse.Config{MultiStatementEnabled: true}
	driver := must(clickhouse.WithInstance(must(sql.Open("clickhouse", url)), config))
	runner := must(migrate.NewWithDatabaseInstance("file://"+folder, "clickhouse", driver))
	run := map[string]func() error{
		"up":    runner.Up,
		"down":  func() error { return runner.Steps(-1) },
		"force": func() error { return runner.Force(must(strconv.Atoi(os.Args[4]))) },
	}[command]
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
