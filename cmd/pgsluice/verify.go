package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"pgsluice/internal/verify"
)

const (
	verifyExitOrphans    = 1
	verifyExitNotRun     = 2
	verifyExitIncomplete = 3
)

type verifyCommand struct {
	databaseArgument
	reportFormat
}

func (verifyCommand) Help() string {
	return "Exits with 0 if there are no orphans, 1 if there are, 2 if the scan could not run, " +
		"and 3 if it found none but rights or row security hid some rows."
}

func (c verifyCommand) Run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	report, err := c.scanAndPrint(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		return exitError{code: verifyExitNotRun, err: errors.New("interrupted")}
	case err != nil:
		return exitError{code: verifyExitNotRun, err: err}
	case report.Orphans > 0:
		return exitError{code: verifyExitOrphans}
	case !report.Complete:
		return exitError{code: verifyExitIncomplete}
	}
	return nil
}

func (c verifyCommand) scanAndPrint(ctx context.Context) (verify.Report, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return verify.Report{}, err
	}
	defer func() { _ = conn.Close(ctx) }()
	report, err := verify.Scan(ctx, conn, os.Stderr)
	if err != nil {
		return report, printableError(err)
	}
	return report, c.print(report)
}
