package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"pgsluice/internal/run"
	"pgsluice/proxy"
)

type runCommand struct {
	Upstream string `placeholder:"HOST:PORT|SOCKET_DIR" help:"The PostgreSQL server, in place of the one in the environment."`
	Socket   bool   `help:"Give the command a Unix socket, and open no TCP port. The TLS settings of the environment then hold for any program."`
	Quiet    bool   `short:"q" help:"Show no progress and no report."`
	JSON     string `name:"json" placeholder:"FILE" help:"Also write the report to this file, as JSON."`

	loadFlags

	Command []string `arg:"" optional:"" passthrough:"partial" help:"The command and its arguments."`
}

func (runCommand) Help() string {
	return "Takes the server and its TLS settings from the PG* variables and DATABASE_URL, and points those at the proxy. " +
		"Waits for the connections that the command leaves open, and exits with its status. " +
		"For daemons that it leaves, the proxy stays in the background.\n\n    pgsluice run -- psql -f load.sql"
}

func (c *runCommand) command() []string {
	if len(c.Command) > 0 && c.Command[0] == "--" {
		return c.Command[1:]
	}
	return c.Command
}

func (c *runCommand) Validate() error {
	if len(c.command()) == 0 {
		return errors.New("name a command, as in: pgsluice run -- psql -f load.sql")
	}
	return c.check(c.config())
}

func (c *runCommand) config() proxy.Config {
	return c.addTo(proxy.Config{SlowStatement: time.Second, Version: buildVersion()})
}

func (c *runCommand) Run() error {
	exit, err := c.runAndReport()
	// A shell leaves its loop or script on Ctrl-C only if the program died of it.
	// Go would answer the other signals with a stack trace, or not at all.
	if slices.Contains([]syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM}, exit.Signal) {
		_ = syscall.Kill(os.Getpid(), exit.Signal)
		time.Sleep(time.Second) // It arrives on another thread.
	}
	return exitError{code: exit.Status, err: err}
}

func (c *runCommand) runAndReport() (run.Exit, error) {
	if run.InFront() {
		return run.Front()
	}
	go governMemory(int64(c.MemoryBudget))
	options := run.Options{Command: c.command(), Upstream: c.Upstream, Socket: c.Socket, Quiet: c.Quiet, Proxy: c.config()}
	if c.JSON != "" {
		file, err := os.Create(c.JSON) // now, so that a bad path does not cost the job's report
		if err != nil {
			return run.Exit{Status: run.StatusOwnFailure}, fmt.Errorf("--json: %w", err)
		}
		options.OnAccount = func(account proxy.Account) error { return errors.Join(writeJSON(file, account), file.Close()) }
	}
	return run.Run(options)
}
