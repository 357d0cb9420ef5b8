package main

import (
	"context"
	"os"

	"github.com/jackc/pgx/v5"

	"pgsluice/internal/verify"
)

const exitOrphans, exitIncomplete = 1, 3

type verifyCommand struct {
	databaseArgument
	reportFormat
}

func (verifyCommand) Help() string {
	return "Exits with 0 if there are no orphans, 1 if there are, 2 if the scan could not run, " +
		"and 3 if it found none but rights or row security hid some rows."
}

func (c verifyCommand) Run() error {
	return c.examine(func(ctx context.Context, conn *pgx.Conn) (status int, err error) {
		report, err := verify.Scan(ctx, conn, os.Stderr)
		switch {
		case err != nil:
			return 0, err
		case report.Orphans > 0:
			status = exitOrphans
		case !report.Complete:
			status = exitIncomplete
		}
		return status, c.print(report)
	})
}
