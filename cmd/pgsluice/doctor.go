package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"pgsluice/internal/catalog"
	"pgsluice/internal/doctor"
)

const (
	doctorExitObstacles = 1
	doctorExitNotRun    = 2
)

type doctorCommand struct {
	databaseArgument
	reportFormat
	SQL     bool     `name:"sql" help:"Print the fixes as a script for psql."`
	Indexes bool     `help:"With --sql, also create the indexes that foreign keys lack."`
	Vouch   []string `env:"PGSLUICE_VOUCH" placeholder:"NAME" help:"Judge as a proxy with this --vouch would."`
}

func (c doctorCommand) Validate() error {
	if c.SQL && c.JSON {
		return errors.New("--sql and --json are two forms of the report; choose one")
	}
	if c.Indexes && !c.SQL {
		return errors.New("--indexes needs --sql; the report lists them anyway")
	}
	return catalog.Vouched(c.Vouch).Check()
}

func (doctorCommand) Help() string {
	return "Connect as the role that loads. Judges the tables that it can write. Exits with 0 if all that could gain do, " +
		"1 if some do not, and 2 if the check could not run. It changes nothing."
}

func (c doctorCommand) Run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	conn, err := c.connect(ctx)
	if err != nil {
		return exitError{code: doctorExitNotRun, err: err}
	}
	defer func() { _ = conn.Close(ctx) }()
	report, err := doctor.Examine(ctx, conn.PgConn(), c.Vouch)
	if err == nil && c.SQL {
		_, err = os.Stdout.WriteString(report.Script(c.Indexes))
	} else if err == nil {
		err = c.print(report)
	}
	switch {
	case err != nil:
		return exitError{code: doctorExitNotRun, err: printableError(err)}
	case !report.Healthy:
		return exitError{code: doctorExitObstacles}
	}
	return nil
}
