package login

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// ConnectTimeout limits opening a socket to the server.
const ConnectTimeout = 10 * time.Second

var (
	errTLSDeclined = errors.New("the server does not offer TLS; set ssl = on there, or lower --upstream-sslmode")
	errNotPostgres = errors.New("the answer is not PostgreSQL's protocol")
	errHandshake   = errors.New("TLS handshake")
)

// Upstream opens connections to the server. It is immutable.
type Upstream struct {
	address Address
	mode    SSLMode
	tls     *tls.Config
}

// NewUpstream reads the CA file, if there is one. As in libpq, a Unix socket is never encrypted.
func NewUpstream(address Address, mode SSLMode, caFile string) (*Upstream, error) {
	switch mode {
	case SSLDisable, SSLAllow, SSLPrefer, SSLRequire, SSLVerifyCA, SSLVerifyFull:
	default:
		return nil, fmt.Errorf("--upstream-sslmode %q: want disable, allow, prefer, require, verify-ca or verify-full", mode)
	}
	config, err := upstreamTLS(address, mode, caFile)
	if err != nil {
		return nil, err
	}
	if address.Network == "unix" {
		mode = SSLDisable
	}
	return &Upstream{address: address, mode: mode, tls: config}, nil
}

// Cancel forwards a cancel request, and returns once the server has closed the
// socket. That is the client's only sign that its next statement is safe.
func (u *Upstream) Cancel(ctx context.Context, request Request) (err error) {
	conn, err := u.dial(ctx, u.prefersTLS())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer interruptOn(ctx, conn)(&err)
	if _, err := conn.Write(request.packet); err != nil {
		return err
	}
	// The server closes abruptly, so a read error is the usual answer.
	_, _ = io.Copy(io.Discard, conn)
	return nil
}

// start sends the start-up packet and returns the server's first message.
// Under allow and prefer, a connection that pg_hba.conf rejects is tried again
// the other way.
func (u *Upstream) start(ctx context.Context, request Request) (net.Conn, message, error) {
	conn, first, err := u.tryStart(ctx, request, u.prefersTLS())
	if err != nil {
		return nil, nil, u.unreachable(ctx, err)
	}
	_, encrypted := conn.(*tls.Conn)
	hasOtherWay := u.mode == SSLAllow || u.mode == SSLPrefer && encrypted
	if !hasOtherWay || first.kind() != 'E' || decodeRejection(first).Code != CodeNotAuthorized {
		return conn, first, nil
	}
	if second, reply, err := u.tryStart(ctx, request, !encrypted); err == nil {
		if reply.kind() != 'E' {
			conn, second, first = second, conn, reply
		}
		_ = second.Close()
	}
	return conn, first, nil
}

func (u *Upstream) tryStart(ctx context.Context, request Request, encrypt bool) (net.Conn, message, error) {
	conn, err := u.dial(ctx, encrypt)
	if err != nil {
		return nil, nil, err
	}
	var first message
	finish := interruptOn(ctx, conn)
	if _, err = conn.Write(request.packet); err == nil {
		first, err = readMessage(conn, maxGreetingSize)
	}
	if _, malformed := errors.AsType[*Refusal](err); malformed {
		err = errNotPostgres
	}
	if finish(&err); err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return conn, first, nil
}

func (u *Upstream) prefersTLS() bool { return u.mode != SSLDisable && u.mode != SSLAllow }

func (u *Upstream) dial(ctx context.Context, encrypt bool) (net.Conn, error) {
	dialer := net.Dialer{Timeout: ConnectTimeout}
	conn, err := dialer.DialContext(ctx, u.address.Network, u.address.Target)
	if err != nil || !encrypt {
		return conn, err
	}
	encrypted, err := u.startTLS(ctx, conn)
	switch {
	case err == nil:
		return encrypted, nil
	case u.mode == SSLPrefer && errors.Is(err, errTLSDeclined):
		return conn, nil
	}
	_ = conn.Close()
	if u.mode == SSLPrefer && errors.Is(err, errHandshake) {
		return u.dial(ctx, false)
	}
	return nil, err
}

func (u *Upstream) startTLS(ctx context.Context, conn net.Conn) (_ net.Conn, err error) {
	defer interruptOn(ctx, conn)(&err)
	if _, err := conn.Write(binary.BigEndian.AppendUint32([]byte{0, 0, 0, 8}, sslCode)); err != nil {
		return nil, err
	}
	var answer [1]byte
	if _, err := io.ReadFull(conn, answer[:]); err != nil {
		return nil, err
	}
	switch answer[0] {
	case 'S':
	case 'N':
		return nil, errTLSDeclined
	case 'E':
		// Its text comes from a peer that has not been verified, so it is not shown.
		return nil, errors.New("the server answered the request for TLS with an error; see its log")
	default:
		return nil, errNotPostgres
	}
	encrypted := tls.Client(conn, u.tls)
	if err := encrypted.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("%w: %w", errHandshake, err)
	}
	return encrypted, nil
}

func (u *Upstream) unreachable(ctx context.Context, err error) *Refusal {
	if interruption, ok := errors.AsType[*Refusal](context.Cause(ctx)); ok {
		return interruption
	}
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = errors.New("no answer within the login timeout")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the server closed the connection")
	}
	return &Refusal{
		Code:    CodeCannotConnectNow,
		Message: fmt.Sprintf("cannot connect to the server at %s: %v", u.address.Target, err),
		Hint:    "Check that PostgreSQL is running, and the proxy's --upstream options.",
	}
}
