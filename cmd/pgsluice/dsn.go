package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"pgsluice/internal/libpq"
)

const defaultConnectTimeout = 10 * time.Second

// databaseArgument is embedded by the commands that connect to a database themselves.
type databaseArgument struct {
	DSN string `arg:"" optional:"" name:"dsn" help:"A libpq URL, key=value string or database name. PG* variables supply the rest."`
}

// connect logs in as psql would. Ending a query's context cancels the query on the server.
func (d databaseArgument) connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := libpq.Config(d.DSN)
	if err != nil {
		return nil, fmt.Errorf("cannot read the DSN or the PG* variables: %w", err)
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
