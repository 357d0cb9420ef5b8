package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"syscall"

	"github.com/jackc/pgerrcode"

	"pgsluice/internal/login"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
)

// handle is the life of one socket. A panic ends that socket only.
func (p *Proxy) handle(conn net.Conn) {
	client := &login.Client{Conn: conn}
	defer func() {
		if cause := recover(); cause != nil {
			p.log.Error("panic in a connection", "client", clientName(conn), "panic", cause, "stack", string(debug.Stack()))
		}
		_ = client.Conn.Close()
	}()

	ctx, evict := context.WithCancelCause(p.logins)
	defer evict(nil)
	v := p.registry.arrive(evict)
	defer p.registry.leave(v)
	ctx, loginOver := context.WithTimeout(ctx, p.config.LoginTimeout)
	defer loginOver()

	security := p.security.Load()
	err := client.ReadRequest(ctx, security.clientTLS)
	if err == nil {
		err = p.checkAddress(conn)
	}
	switch {
	case err != nil:
	case client.IsCancel():
		p.cancel(security.upstream, client.Request)
	default:
		err = p.logInAndRelay(ctx, v, client, security.upstream, p.policy(conn, security.upstream))
	}
	if err != nil {
		p.turnAway(client, err)
	}
}

// cancel forwards every request, as the key may belong to another copy of the
// proxy. A session of ours may repeat it: between two steps of a load the
// server is idle, and would ignore the request.
func (p *Proxy) cancel(upstream *login.Upstream, request login.Request) {
	s := p.registry.beginCancel(request.CancelKey)
	defer p.registry.endCancel()
	forward := func() {
		ctx, done := context.WithTimeout(p.logins, p.config.LoginTimeout)
		defer done()
		if err := upstream.Cancel(ctx, request); err != nil {
			p.log.Warn("cannot forward a cancel request", "error", err)
		}
	}
	if s != nil {
		upstream = upstream.At(s.Config.Server.RemoteAddr())
		s.Turns.Cancel(forward)
	} else {
		forward()
	}
}

// logInAndRelay returns only errors of the login; ctx does not limit the session.
func (p *Proxy) logInAndRelay(ctx context.Context, v *visitor, client *login.Client, upstream *login.Upstream, policy login.Policy) error {
	if p.config.Admit != nil {
		if err := p.config.Admit(client.Conn); err != nil {
			return &login.Refusal{Code: pgerrcode.InvalidAuthorizationSpecification, Message: err.Error()}
		}
	}
	if err := p.registry.admit(v); err != nil {
		return err
	}
	defer p.registry.release(v)
	result, err := client.LogIn(ctx, upstream, policy)
	if err != nil {
		return err
	}
	defer func() { _ = result.Server.Close() }()

	trace := p.recorder.Open(telemetry.ConnInfo{
		PID: result.PID, User: client.User, Database: client.Database, Application: client.Application,
		ClientAddr: clientName(client.Conn), ServerAddr: p.upstream.Target,
	})
	defer trace.Close()
	p.log.Debug("connected", "pid", result.PID, "client", clientName(client.Conn), "user", clipName(client.User), "database", clipName(client.Database))
	defer p.log.Debug("disconnected", "pid", result.PID)
	s := session.New(session.Config{
		Client: client.Conn, Server: result.Server,
		User: client.User, Database: client.Database, Replication: client.Replication,
		PID: result.PID, Parameters: result.Parameters,
		InspectLimit: p.config.InspectLimit, Budget: p.features.budget, Trace: trace,
	})
	// No statement reaches the server before Run, so no cancel is missed.
	p.registry.attach(v, result.CancelKey, s)
	if err := s.Run(p.features.attach(s)...); err != nil {
		p.log.Warn("connection failed", "pid", result.PID, "user", client.User, "database", client.Database, "error", err)
	}
	return nil
}

// turnAway logs a failed login, and tells the client if the cause is ours.
func (p *Proxy) turnAway(client *login.Client, err error) {
	// Health checks hang up, and so does psql before it prompts for a password.
	if hungUp(err) {
		return
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = &login.Refusal{
			Code:    pgerrcode.QueryCanceled,
			Message: fmt.Sprintf("the login did not finish within %v", p.config.LoginTimeout),
			Hint:    "The limit is --login-timeout.",
		}
	}
	p.log.Warn("login failed", "client", clientName(client.Conn),
		"user", clipName(client.User), "database", clipName(client.Database), "error", err)
	p.recorder.Refused(refusalLabel(err))
	if refusal, ok := errors.AsType[*login.Refusal](err); ok {
		refusal.Send(client.Conn)
	}
}

// clipName keeps a stranger from writing a whole start-up packet to the log.
func clipName(name string) string { return fmt.Sprintf("%.63s", name) }

var refusalLabels = map[string]string{
	pgerrcode.ProtocolViolation:                 "protocol",
	pgerrcode.FeatureNotSupported:               "protocol",
	pgerrcode.InvalidAuthorizationSpecification: "policy",
	pgerrcode.TooManyConnections:                "limit",
	pgerrcode.QueryCanceled:                     "timeout",
	pgerrcode.CannotConnectNow:                  "unreachable",
}

// refusalLabel names the cause of a failed login for the metrics.
func refusalLabel(err error) string {
	if errors.Is(err, errShuttingDown) {
		return "shutdown"
	}
	if _, ok := errors.AsType[*login.Rejection](err); ok {
		return "server"
	}
	if refusal, ok := errors.AsType[*login.Refusal](err); ok {
		return refusalLabels[refusal.Code]
	}
	return "protocol"
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
