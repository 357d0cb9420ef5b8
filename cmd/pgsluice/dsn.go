package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
)

const defaultConnectTimeout = 10 * time.Second

// databaseArgument is embedded by the commands that connect to a database themselves.
type databaseArgument struct {
	DSN string `arg:"" optional:"" name:"dsn" help:"A libpq URL, key=value string or database name. PG* variables supply the rest."`
}

// connect logs in as psql would. Ending a query's context cancels the query on the server.
func (d databaseArgument) connect(ctx context.Context) (*pgx.Conn, error) {
	dsn := d.DSN
	if dsn != "" && !strings.Contains(dsn, "=") && !strings.Contains(dsn, "://") {
		dsn = "dbname='" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(dsn) + "'"
	}
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		// pgx quotes the string before the cause, and cannot always find the password in a malformed one.
		_, cause, _ := strings.Cut(err.Error(), "`: ")
		cause, _, _ = strings.Cut(cause, " (")
		return nil, fmt.Errorf("cannot read the DSN or the PG* variables: %s; write it like postgres://USER@HOST:PORT/DATABASE", cause)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = defaultConnectTimeout
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "pgsluice"
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: 2 * time.Second}
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("%w\nCheck the DSN and the PG* variables", err)
	}
	return conn, nil
}
