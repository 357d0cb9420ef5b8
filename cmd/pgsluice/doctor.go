package main

import (
	"context"
	"errors"
	"os"

	"github.com/jackc/pgx/v5"

	"pgsluice/internal/catalog"
	"pgsluice/internal/doctor"
)

const exitObstacles = 1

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
	return c.examine(func(ctx context.Context, conn *pgx.Conn) (status int, err error) {
		report, err := doctor.Examine(ctx, conn.PgConn(), c.Vouch)
		if err != nil {
			return 0, err
		}
		if !report.Healthy {
			status = exitObstacles
		}
		if c.SQL {
			_, err = os.Stdout.WriteString(report.Script(c.Indexes))
			return status, err
		}
		return status, c.print(report)
	})
}
