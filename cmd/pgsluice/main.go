// Command pgsluice is a PostgreSQL proxy that speeds up bulk loads and traces latency.
//
// Each subcommand lives in a file of its own, as a struct of flags with a Run method.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

type commandLine struct {
	Run     runCommand     `cmd:"" help:"Run a command through a private proxy, and report on its loads."`
	Serve   serveCommand   `cmd:"" help:"Run the proxy."`
	Demo    demoCommand    `cmd:"" help:"Time a load directly and through the proxy, on a throw-away server."`
	Doctor  doctorCommand  `cmd:"" help:"Say which tables a role's loads are accelerated on, and how to fix the rest."`
	Verify  verifyCommand  `cmd:"" help:"Scan a database for rows that break a foreign key."`
	Version versionCommand `cmd:"" help:"Print the version."`

	ShowVersion kong.VersionFlag `name:"version" help:"Print the version."`
}

// exitError is an error that chooses the exit status. With a nil err nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

func main() {
	os.Exit(execute(os.Args[1:]))
}

func newParser(cli *commandLine) *kong.Kong {
	return kong.Must(cli,
		kong.Name("pgsluice"),
		kong.Description("A PostgreSQL proxy that speeds up bulk loads and traces latency."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Vars{"version": "pgsluice " + buildVersion()},
		serveDefaults,
	)
}

func execute(args []string) int {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := newParser(&commandLine{}).Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "pgsluice: %v\nRun with --help for usage.\n", err)
		return exitUsage
	}
	if err = command.Run(); err == nil {
		return 0
	}
	exit := exitError{code: exitFailure, err: err}
	if !errors.As(err, &exit) || exit.err != nil {
		fmt.Fprintf(os.Stderr, "pgsluice: %v\n", err)
	}
	return exit.code
}
