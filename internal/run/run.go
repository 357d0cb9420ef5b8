// Package run runs a command with its connections led through private proxies.
package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"pgsluice/internal/libpq"
	"pgsluice/internal/owner"
	"pgsluice/internal/printable"
	"pgsluice/internal/telemetry"
	"pgsluice/proxy"
)

// Options says what to run.
type Options struct {
	Command  []string
	Upstream string // in place of the environment's server
	Socket   bool   // use no TCP port
	Quiet    bool
	// OnAccount, if set, is given the account after the command has run.
	OnAccount func(proxy.Account) error
	Proxy     proxy.Config // all but the addresses, TLS and the log
}

type runner struct {
	Options
	report  *report
	proxies []*proxy.Proxy

	mu    sync.Mutex
	psqls map[int32]*net.UnixConn // each one's connection, by process id
}

var errCutOff = errors.New("the connections and processes that the command left were cut off, with whatever they had not committed")

// Run returns when the command, its descendants and its connections have ended.
// An error means that it never ran, or that those were cut off.
func Run(o Options) (Exit, error) {
	signals := catchSignals()
	defer signal.Stop(signals)
	front := takeFront(signals)
	line := &statusLine{terminal: os.Stderr}
	r := &runner{Options: o, report: &report{afterLongLoad: line.erase}, psqls: map[int32]*net.UnixConn{}}
	to := redirection{env: libpq.ParseEnvironment(os.Environ()), tcp: !o.Socket && owner.KnownOverTCP(), start: r.startProxy}
	defer to.removeFiles()

	var err error
	if to.upstream, err = upstreamSettings(o.Upstream); err == nil {
		err = to.apply()
	}
	if err != nil {
		r.stopProxies()
		return Exit{Status: StatusOwnFailure}, err
	}
	stopProgress := func() {}
	if !o.Quiet && term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" {
		stopProgress = line.follow(r.describer())
	}
	exit, gone, err := runCommand(o.Command, to.env, signals)
	left := r.linger(gone, signals, connectGrace)
	stopProgress()
	if left != idleProcesses {
		r.stopProxies()
	}
	account := r.account()
	if err == nil && !o.Quiet {
		fmt.Fprint(os.Stderr, r.report.text(account, o.Proxy.Mode, os.Getenv("DATABASE_URL") != "" && os.Getenv("PGHOST") == ""))
	}
	if left == cutOff {
		err = errCutOff
	}
	if o.OnAccount != nil {
		err = errors.Join(err, o.OnAccount(account))
	}
	if err != nil {
		exit.Status = cmp.Or(exit.Status, StatusOwnFailure)
	}
	if left == idleProcesses {
		if err != nil {
			fmt.Fprintln(os.Stderr, "pgsluice:", err)
		}
		fmt.Fprintf(os.Stderr, "pgsluice: the proxy stays in the background, as process %d, until what the command left running has ended\n", os.Getpid())
		detach(front, exit)
		r.linger(gone, signals, math.MaxInt64)
		r.stopProxies()
	}
	return exit, err
}

// asSettings rewords the proxy's errors for a user who gave it no flags.
var asSettings = strings.NewReplacer(
	"--upstream-sslmode", "sslmode", "--upstream-ca", "sslrootcert", "--upstream-cert", "sslcert", "--upstream-key", "sslkey",
	"--listen:", "the proxy's socket, in TMPDIR:")

func (r *runner) startProxy(way route) (endpoint, error) {
	config, to := r.Proxy, way.to
	config.Listen, config.Logger = way.listen.String(), slog.New(r.report)
	config.Admit = func(client net.Conn) error { return r.admit(client, to) }
	config.TLSCert, config.TLSKey, config.TerminateSCRAM = way.pem, way.pem, way.pem != ""
	config.AllowPlaintext = true // The certificate is only for clients that insist on one.
	config.Upstream, config.UpstreamSSLMode = endpoint{to.Host(), to.Port()}.String(), "disable"
	if !to.OnSocket() && to.SSLMode() != "disable" {
		config.UpstreamSSLMode = to.SSLMode()
		config.UpstreamCert, config.UpstreamKey = to.ClientCert()
		if to.DemandsTLS() { // Otherwise libpq answers a failed check with plaintext.
			config.UpstreamCA = to.RootCert()
		}
	}
	p, err := proxy.New(context.Background(), config)
	if err != nil && strings.Contains(err.Error(), "OTEL_") {
		// They may be meant for the command, which has its own copy of the variables.
		config.Logger.Warn("the proxy makes no spans", "error", err)
		_ = os.Setenv("OTEL_SDK_DISABLED", "true")
		p, err = proxy.New(context.Background(), config)
	}
	if err != nil {
		return endpoint{}, errors.New(asSettings.Replace(err.Error()))
	}
	go p.Serve()
	r.proxies = append(r.proxies, p)
	return endpointOf(p.Addr()), nil
}

func (r *runner) account() proxy.Account {
	var accounts []proxy.Account
	for _, p := range r.proxies {
		accounts = append(accounts, p.Account())
	}
	return telemetry.Join(accounts...)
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
		if rows := r.account().Rows(); rows > seen {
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
	text := fmt.Sprintf("pgsluice: %.0f s, %s", load.Elapsed.Seconds(), printable.Text(load.Table))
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
