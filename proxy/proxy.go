// Package proxy is pgsluice's endpoint. It accepts clients, logs each in on a
// server connection of its own, forwards cancel requests, and drains.
package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"pgsluice/internal/login"
	"pgsluice/internal/monitor"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/verdict"
)

const acceptRetryDelay = 100 * time.Millisecond

// Proxy is a bound endpoint. Call Serve once, and Shutdown to end it.
type Proxy struct {
	config    Config
	log       *slog.Logger
	upstream  login.Address
	allowFrom []netip.Prefix
	security  atomic.Pointer[security]

	listener      net.Listener
	adminListener net.Listener // nil without Config.Admin

	recorder *telemetry.Recorder
	monitor  *monitor.Monitor // nil without Config.Monitor
	features features
	registry *registry
	unready  atomic.Bool

	// logins is the parent of every login's context; Shutdown ends it.
	logins     context.Context
	stopLogins context.CancelCauseFunc
	accepting  sync.Once
	running    sync.WaitGroup // all that accept starts
}

// security is all that Reload replaces.
type security struct {
	clientTLS *tls.Config // nil without a certificate
	upstream  *login.Upstream
}

// New checks the configuration and binds the listeners. It does not contact
// the server, which may start later.
func New(ctx context.Context, config Config) (*Proxy, error) {
	config = config.withDefaults()
	if err := config.check(); err != nil {
		return nil, err
	}
	p := &Proxy{config: config, log: config.Logger, registry: newRegistry(config.MaxConnections)}
	var err error
	if p.allowFrom, err = parseAllowFrom(config.AllowFrom); err != nil {
		return nil, err
	}
	if err = p.Reload(); err != nil {
		return nil, err
	}
	p.upstream = p.security.Load().upstream.Address
	if config.Monitor != "" {
		if p.monitor, err = monitor.New(config.Monitor, p.log); err != nil {
			return nil, fmt.Errorf("--monitor: %w", err)
		}
	}
	if p.features, err = newFeatures(config); err != nil {
		return nil, err
	}
	if err = p.bind(ctx); err == nil {
		p.recorder, err = telemetry.New(ctx, telemetry.Config{
			Logger: p.log, SlowStatement: config.SlowStatement, NoStatementTracing: config.NoTracing, Version: config.Version,
			Mode: string(config.Mode), Targets: verdict.Targets, SmallStatements: verdict.SmallStatements, HandedBack: verdict.HandedBack,
		})
	}
	if err != nil {
		p.closeListeners()
		return nil, err
	}
	p.logins, p.stopLogins = context.WithCancelCause(context.WithoutCancel(ctx))
	return p, nil
}

func (p *Proxy) bind(ctx context.Context) (err error) {
	if isSocket(p.config.Listen) {
		p.listener, err = listenSocket(ctx, p.config.Listen)
	} else {
		p.listener, err = listen(ctx, "--listen", p.config.Listen)
	}
	if err != nil {
		return err
	}
	if err = p.config.checkExposure(tcpAddress(p.listener)); err != nil {
		return err
	}
	if p.config.Admin != "" {
		if p.adminListener, err = listen(ctx, "--admin", p.config.Admin); err != nil {
			return err
		}
	}
	for _, own := range []net.Listener{p.listener, p.adminListener} {
		if own != nil && leadsTo(ctx, p.upstream, own) {
			return fmt.Errorf("--upstream %s is this proxy itself; give the PostgreSQL server's address", cmp.Or(p.config.Upstream, p.upstream.Target))
		}
	}
	return nil
}

func (p *Proxy) closeListeners() {
	for _, l := range []net.Listener{p.listener, p.adminListener} {
		if l != nil {
			_ = l.Close()
		}
	}
}

// Addr is the HOST:PORT that clients connect to, or the path of the Unix socket.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// AdminAddr is the HOST:PORT of the HTTP listener, or empty.
func (p *Proxy) AdminAddr() string {
	if p.adminListener == nil {
		return ""
	}
	return p.adminListener.Addr().String()
}

// Reload reads the certificate, key and CA files again, for new connections.
// After an error the earlier ones stay in use.
func (p *Proxy) Reload() (err error) {
	var s security
	if p.config.TLSCert != "" {
		if s.clientTLS, err = login.ListenerTLS(p.config.TLSCert, p.config.TLSKey); err != nil {
			return err
		}
	}
	if s.upstream, err = p.config.newUpstream(); err != nil {
		return err
	}
	p.security.Store(&s)
	return nil
}

// Serve accepts connections until Shutdown closes the port.
func (p *Proxy) Serve() { p.accepting.Do(p.accept) }

func (p *Proxy) accept() {
	p.log.Info("listening", "listen", p.Addr(), "admin", p.AdminAddr(), "upstream", p.upstream.Target,
		"mode", string(p.config.Mode), "tls", p.config.TLSCert != "", "version", p.config.Version)
	if err := checkTempDir(p.config.TempDir); err != nil && p.config.Mode == ModeOn {
		p.log.Warn("loads that outgrow --memory-budget will fail", "error", err)
	}
	if p.adminListener != nil {
		p.running.Go(p.serveAdmin)
	}
	if p.monitor != nil {
		p.running.Go(func() { p.monitor.Run(p.logins, p.recorder) })
	}
	for {
		conn, err := p.listener.Accept()
		switch {
		case err == nil:
			p.running.Go(func() { p.handle(conn) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			// Most likely out of file descriptors, which passes as clients leave.
			p.log.Error("cannot accept a connection", "error", err)
			time.Sleep(acceptRetryDelay)
		}
	}
}

// Shutdown fails /readyz, refuses new logins, and ends each connection once it
// is outside a transaction. The port stays open meanwhile, for cancel requests.
// When ctx ends, the remaining connections are cut and the error says how many.
func (p *Proxy) Shutdown(ctx context.Context) error {
	p.unready.Store(true)
	select {
	case <-time.After(p.config.DrainDelay):
	case <-ctx.Done():
	}
	open := p.registry.close()
	p.log.Info("draining", "connections", len(open))
	for _, s := range open {
		s.Drain()
	}
	select {
	case <-p.registry.drained:
	case <-ctx.Done():
	}

	p.stopLogins(errShuttingDown)
	p.closeListeners()
	p.accepting.Do(func() {}) // Waits for Serve to return, or keeps it from starting.
	open = p.registry.close()
	for _, s := range open {
		p.running.Go(s.Close) // Closing TLS can block on a client that does not read.
	}
	p.running.Wait()

	if err := p.recorder.Close(context.WithoutCancel(ctx)); err != nil {
		p.log.Warn("cannot export the last traces", "error", err)
	}
	if len(open) > 0 {
		return fmt.Errorf("connections cut before they were idle: %d", len(open))
	}
	return nil
}
