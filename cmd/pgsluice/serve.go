package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"pgsluice/proxy"
)

type serveCommand struct {
	Listen   string `env:"PGSLUICE_LISTEN" default:"${listen}" help:"Address or socket directory for clients. A bare port means loopback; port 0 takes a free one."`
	Upstream string `env:"PGSLUICE_UPSTREAM" required:"" placeholder:"HOST:PORT|SOCKET_DIR" help:"The PostgreSQL server. A socket directory may end in :PORT."`
	Admin    string `env:"PGSLUICE_ADMIN" placeholder:"HOST:PORT" help:"Address for the status page, metrics and health checks. Off unless given."`

	AdminToken string `env:"PGSLUICE_ADMIN_TOKEN" placeholder:"TOKEN" help:"Ask everyone for this on the admin address, except for health checks. Give it as the variable. By default one is made and logged, and your own user needs none."`

	loadFlags

	TLSCert         string `group:"Security" env:"PGSLUICE_TLS_CERT" placeholder:"FILE" help:"PEM certificate chain shown to clients, who must then use TLS. SIGHUP reloads it."`
	TLSKey          string `group:"Security" env:"PGSLUICE_TLS_KEY" placeholder:"FILE" help:"Its private key."`
	TLSRequired     bool   `group:"Security" env:"PGSLUICE_TLS_REQUIRED" help:"Do not start without a certificate."`
	UpstreamSSLMode string `group:"Security" env:"PGSLUICE_UPSTREAM_SSLMODE" name:"upstream-sslmode" enum:"disable,allow,prefer,require,verify-ca,verify-full" default:"prefer" help:"TLS to the server, as in libpq: ${enum}."`
	UpstreamCA      string `group:"Security" env:"PGSLUICE_UPSTREAM_CA" placeholder:"FILE|system" help:"Authorities that may sign the server's certificate. Makes TLS to the server compulsory."`
	UpstreamCert    string `group:"Security" env:"PGSLUICE_UPSTREAM_CERT" placeholder:"FILE" help:"A client certificate to show the server, for every connection."`
	UpstreamKey     string `group:"Security" env:"PGSLUICE_UPSTREAM_KEY" placeholder:"FILE" help:"The private key of --upstream-cert."`
	TerminateSCRAM  bool   `group:"Security" env:"PGSLUICE_TERMINATE_SCRAM" help:"Where the two certificates differ, take the client's password over TLS and log in with it."`

	AllowFrom        []string `group:"Security" env:"PGSLUICE_ALLOW_FROM" placeholder:"CIDR" help:"Addresses that may connect, besides loopback. Needed to listen on a network."`
	AllowPlaintext   bool     `group:"Security" env:"PGSLUICE_ALLOW_PLAINTEXT" help:"Admit clients without TLS, on a network or in spite of --tls-cert."`
	AllowRemoteTrust bool     `group:"Security" env:"PGSLUICE_ALLOW_REMOTE_TRUST" help:"Where the server asks for no password, admit anyone, and not only the proxy's own operating-system user."`

	MaxConnections int           `group:"Limits" env:"PGSLUICE_MAX_CONNECTIONS" default:"${max_connections}" help:"Most clients at once."`
	LoginTimeout   time.Duration `group:"Limits" env:"PGSLUICE_LOGIN_TIMEOUT" default:"${login_timeout}" help:"Time allowed for a login."`
	DrainDelay     time.Duration `group:"Limits" env:"PGSLUICE_DRAIN_DELAY" default:"0s" help:"After SIGTERM, go on accepting logins this long while /readyz fails."`
	DrainTimeout   time.Duration `group:"Limits" env:"PGSLUICE_DRAIN_TIMEOUT" default:"30s" help:"Then wait this long for open transactions."`

	LogFormat     string        `group:"Logs and traces" env:"PGSLUICE_LOG_FORMAT" enum:"text,json" default:"text" help:"text or json, on standard error."`
	LogLevel      string        `group:"Logs and traces" env:"PGSLUICE_LOG_LEVEL" enum:"debug,info,warn,error" default:"info" help:"The least that is logged: ${enum}."`
	SlowStatement time.Duration `group:"Logs and traces" env:"PGSLUICE_SLOW_STATEMENT" default:"1s" help:"Log statements that take longer; 0 for none."`
	NoTracing     bool          `group:"Logs and traces" env:"PGSLUICE_NO_TRACING" help:"Do not time statements. Verdicts are still logged."`
	Monitor       string        `group:"Logs and traces" env:"PGSLUICE_MONITOR" placeholder:"DSN" help:"Sample lock waits and other wait events over this connection to the server."`
}

// serveDefaults keeps the flags' defaults equal to the proxy package's.
var serveDefaults = kong.Vars{
	"listen":          proxy.DefaultListen,
	"min_rows":        strconv.Itoa(proxy.DefaultMinRows),
	"min_upserts":     strconv.Itoa(proxy.DefaultMinUpserts),
	"memory_budget":   fmt.Sprintf("%dMiB", proxy.DefaultMemoryBudget>>20),
	"inspect_limit":   fmt.Sprintf("%dMiB", proxy.DefaultInspectLimit>>20),
	"max_connections": strconv.Itoa(proxy.DefaultMaxConnections),
	"login_timeout":   proxy.DefaultLoginTimeout.String(),
}

// Validate makes a limit that is out of range a usage error. That includes the
// zeros that proxy.Config would take for "default".
func (c *serveCommand) Validate() error {
	switch {
	case c.MaxConnections == 0:
		return errors.New("--max-connections must be at least 1")
	case c.LoginTimeout == 0:
		return errors.New("--login-timeout must be more than 0")
	case c.DrainTimeout < 0:
		return errors.New("--drain-timeout cannot be negative")
	}
	return c.check(c.config(nil))
}

func (c *serveCommand) Run(line *kong.Context) error {
	// Before the port opens, so that no signal finds the default action.
	stop, reload := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(reload, syscall.SIGHUP)
	// A log reader that goes away must not take the connections with it.
	signal.Ignore(syscall.SIGPIPE)

	log := c.logger()
	p, err := proxy.New(context.Background(), c.config(log))
	if _, unbound := errors.AsType[*net.OpError](err); unbound {
		return err // The address may come free, so a supervisor should try again.
	} else if err != nil {
		return exitError{code: exitUsage, err: err}
	}
	go governMemory(int64(c.MemoryBudget))
	if timesGiven(line, "upstream") > 1 {
		log.Warn("--upstream is repeated, and only the last one is used", "upstream", c.Upstream, "fix", "run one proxy for each server")
	}
	go p.Serve()
	for {
		select {
		case <-reload:
			if err := p.Reload(); err != nil {
				log.Error("reload failed; the earlier certificates stay in use", "error", err)
			} else {
				log.Info("reloaded")
			}
		case received := <-stop:
			log.Info("shutting down", "signal", received.String())
			return c.drain(p, log, stop)
		}
	}
}

func (c *serveCommand) drain(p *proxy.Proxy, log *slog.Logger, stop <-chan os.Signal) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.DrainDelay+c.DrainTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- p.Shutdown(ctx) }()
	select {
	case err := <-done:
		if err != nil {
			log.Warn("the drain timed out", "error", err)
		}
		log.Info("stopped")
		return nil
	case <-stop:
		log.Warn("second signal: exiting at once")
		return exitError{code: exitFailure}
	}
}

func (c *serveCommand) logger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(c.LogLevel)) // The parser admits only its names.
	options := &slog.HandlerOptions{Level: level}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func timesGiven(line *kong.Context, flag string) (n int) {
	for _, step := range line.Path {
		if step.Flag != nil && step.Flag.Name == flag {
			n++
		}
	}
	return n
}

func (c *serveCommand) config(log *slog.Logger) proxy.Config {
	return c.addTo(proxy.Config{
		Listen: c.Listen, Upstream: c.Upstream, Admin: c.Admin, AdminToken: c.AdminToken,

		TLSCert: c.TLSCert, TLSKey: c.TLSKey, TLSRequired: c.TLSRequired,
		UpstreamSSLMode: c.UpstreamSSLMode, UpstreamCA: c.UpstreamCA, UpstreamCert: c.UpstreamCert, UpstreamKey: c.UpstreamKey,
		TerminateSCRAM: c.TerminateSCRAM, AllowFrom: c.AllowFrom, AllowPlaintext: c.AllowPlaintext, AllowRemoteTrust: c.AllowRemoteTrust,

		MaxConnections: c.MaxConnections, LoginTimeout: c.LoginTimeout, DrainDelay: c.DrainDelay,

		Logger: log, SlowStatement: c.SlowStatement, NoTracing: c.NoTracing, Version: buildVersion(),
		Monitor: c.Monitor,
	})
}
