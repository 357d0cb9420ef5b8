package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"pgsluice/internal/libpq"
	"pgsluice/internal/printable"
)

const (
	defaultConnectTimeout = 10 * time.Second
	exitNotRun            = 2
)

// databaseArgument is embedded by the commands that connect to a database themselves.
type databaseArgument struct {
	DSN string `arg:"" optional:"" name:"dsn" help:"A libpq URL, key=value string or database name. PG* variables supply the rest."`
}

// examine runs a check on a connection of its own, and exits with the check's status.
func (d databaseArgument) examine(check func(context.Context, *pgx.Conn) (status int, err error)) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	conn, err := d.connect(ctx)
	if err == nil {
		defer func() { _ = conn.Close(ctx) }()
		status, failure := check(ctx, conn)
		if failure == nil {
			return exitError{code: status}
		}
		err = errors.New(printable.Text(failure.Error())) // It may quote a name from the database.
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return exitError{code: exitNotRun, err: err}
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
