// Package run runs a command with its connections led through private proxies.
package run

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"pgsluice/internal/owner"
	"pgsluice/proxy"
)

// drainTimeout is for the connections of a command that has just ended.
const drainTimeout = 2 * time.Second

// Options says what to run.
type Options struct {
	Command  []string
	Upstream string // in place of the environment's server
	Socket   bool   // use no TCP port
	Quiet    bool
	Proxy    proxy.Config // all but the addresses, TLS and the log
}

type runner struct {
	Options
	report  *report
	proxies []*proxy.Proxy
}

// Run returns when the command has ended. An error means that it never ran.
func Run(o Options) (Exit, error) {
	signals := catchSignals()
	defer signal.Stop(signals)
	line := &statusLine{terminal: os.Stderr}
	r := &runner{Options: o, report: &report{totals: map[outcome]*total{}, afterLongLoad: line.erase}}
	to := redirection{env: currentEnvironment(), command: o.Command, tcp: !o.Socket && owner.KnownOverTCP(), start: r.startProxy}
	defer to.removeFiles()

	var err error
	if to.upstream, err = upstreamSettings(o.Upstream); err == nil {
		err = to.apply()
	}
	if err != nil {
		r.stopProxies()
		return Exit{Status: statusNotStarted}, err
	}
	stopProgress := func() {}
	if !o.Quiet && term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" {
		stopProgress = line.follow(r.describer())
	}
	exit, err := runChild(o.Command, to.env, signals)
	stopProgress()
	r.stopProxies()
	if err == nil && !o.Quiet {
		minRows := o.Proxy.MinRows
		if o.Proxy.Mode == proxy.ModeOff {
			minRows = 0
		}
		fmt.Fprint(os.Stderr, r.report.text(minRows, os.Getenv("DATABASE_URL") != "" && os.Getenv("PGHOST") == ""))
	}
	return exit, err
}

func currentEnvironment() environment {
	env := environment{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return env
}

// asSettings rewords the proxy's errors for a user who gave it no flags.
var asSettings = strings.NewReplacer(
	"--upstream-sslmode", "sslmode", "--upstream-ca", "sslrootcert", "--upstream-cert", "sslcert", "--upstream-key", "sslkey",
	"--listen:", "the proxy's socket, in TMPDIR:")

func (r *runner) startProxy(listen endpoint, to server) (endpoint, error) {
	config := r.Proxy
	config.Listen, config.Admit, config.Logger = listen.String(), admitOwner, slog.New(r.report)
	config.Upstream, config.UpstreamSSLMode, config.UpstreamCA = to.address, to.sslmode, to.ca
	config.UpstreamCert, config.UpstreamKey = to.cert, to.key
	p, err := proxy.New(context.Background(), config)
	if err != nil {
		return endpoint{}, errors.New(asSettings.Replace(err.Error()))
	}
	go p.Serve()
	r.proxies = append(r.proxies, p)
	return endpointOf(p.Addr()), nil
}

// admitOwner keeps other users out even if they know a password.
func admitOwner(client net.Conn) error {
	if _, isSocket := client.(*net.UnixConn); isSocket {
		return nil // Its directory is ours alone.
	}
	if err := owner.Check(client); err != nil {
		return fmt.Errorf(`this port is private to the user who started "pgsluice run", and %w`, err)
	}
	return nil
}

func (r *runner) stopProxies() {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	for _, p := range r.proxies {
		if err := p.Shutdown(ctx); err != nil {
			slog.New(r.report).Warn("the command ended with work still running", "error", err)
		}
	}
}

// describer tells of the oldest load, or of the sum while short ones follow each other.
func (r *runner) describer() func() string {
	var seen int64
	var growing int // looks in a row at which the sum had grown
	return func() string {
		var running []proxy.Load
		for _, p := range r.proxies {
			running = append(running, p.Running()...)
		}
		if rows := r.report.rowsSoFar(); rows > seen {
			seen, growing = rows, growing+1
		} else {
			growing = 0
		}
		switch {
		case len(running) > 0 && running[0].Elapsed >= progressInterval:
			return describe(running)
		case growing > 1:
			return fmt.Sprintf("pgsluice: %s rows so far", humanize.Comma(seen))
		}
		return ""
	}
}

func describe(running []proxy.Load) string {
	load := running[0]
	text := fmt.Sprintf("pgsluice: %.0f s, %s", load.Elapsed.Seconds(), plain(load.Table))
	if load.Rows > 0 {
		text += ", " + humanize.Comma(load.Rows) + " rows"
	}
	if load.Phase != "" {
		text += ", " + load.Phase
	}
	if len(running) > 1 {
		text += fmt.Sprintf(" (+%d)", len(running)-1)
	}
	return text
}
