package login

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
)

// ConnectTimeout limits opening a socket to the server.
const ConnectTimeout = 10 * time.Second

var (
	errTLSDeclined = errors.New("the server does not offer TLS; set ssl = on there, or lower --upstream-sslmode and give no --upstream-ca")
	errNotPostgres = errors.New("the answer is not PostgreSQL's protocol")
	errHandshake   = errors.New("TLS handshake")
)

// Upstream opens connections to the server. It is immutable.
type Upstream struct {
	Address
	mode string // libpq's sslmode
	tls  *tls.Config
}

// NewUpstream leaves all verification to config. As in libpq, a Unix socket is never encrypted.
func NewUpstream(address Address, mode string, config *tls.Config) *Upstream {
	if address.Network == "unix" {
		mode = "disable"
	}
	return &Upstream{Address: address, mode: mode, tls: config}
}

// At is the server that a connection reached. By now its name may lead to another.
func (u *Upstream) At(reached net.Addr) *Upstream {
	if u.Network == "unix" {
		return u
	}
	return NewUpstream(Address{"tcp", reached.String()}, u.mode, u.tls)
}

// LendsIdentity reports whether the server can tell who the proxy is, by its user or its certificate.
func (u *Upstream) LendsIdentity() bool {
	return u.Network == "unix" || u.tls != nil && (u.tls.GetClientCertificate != nil || len(u.tls.Certificates) > 0)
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

// opening is a connection on which the server has answered the start-up packet.
type opening struct {
	conn     net.Conn
	preamble []byte  // what came before the answer: a protocol negotiation, or notices
	answer   message // a request for credentials, an admission or a refusal
}

func (o *opening) refused() bool { return o.answer.kind() == 'E' }

// start sends the start-up packet. As in libpq, under allow and prefer a refused
// connection is tried again the other way, unless the server takes none just now.
func (u *Upstream) start(ctx context.Context, request Request) (*opening, error) {
	first, err := u.tryStart(ctx, request, u.prefersTLS())
	if err != nil {
		return nil, u.unreachable(ctx, err)
	}
	_, encrypted := first.conn.(*tls.Conn)
	hasOtherWay := u.mode == "allow" || u.mode == "prefer" && encrypted
	if !hasOtherWay || !first.refused() || decodeRejection(first.answer).Code == pgerrcode.CannotConnectNow {
		return first, nil
	}
	second, err := u.tryStart(ctx, request, !encrypted)
	if err != nil {
		return first, nil
	}
	kept, dropped := second, first
	if second.refused() {
		kept, dropped = first, second
	}
	_ = dropped.conn.Close()
	return kept, nil
}

func (u *Upstream) tryStart(ctx context.Context, request Request, encrypt bool) (*opening, error) {
	conn, err := u.dial(ctx, encrypt)
	if err != nil {
		return nil, err
	}
	o := &opening{conn: conn}
	finish := interruptOn(ctx, conn)
	// A server that has hung up may have said why. Under TLS 1.3 it refuses a certificate only after the handshake.
	if _, err = conn.Write(request.packet); err == nil || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		err = o.readAnswer()
	}
	if _, malformed := errors.AsType[*Refusal](err); malformed {
		err = errNotPostgres
	}
	if finish(&err); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return o, nil
}

func (o *opening) readAnswer() error {
	for {
		m, err := readMessage(o.conn, int64(maxGreetingSize-len(o.preamble)))
		if err != nil || m.kind() != 'v' && m.kind() != 'N' {
			o.answer = m
			return err
		}
		o.preamble = append(o.preamble, m...)
	}
}

func (u *Upstream) prefersTLS() bool { return u.mode != "disable" && u.mode != "allow" }

func (u *Upstream) dial(ctx context.Context, encrypt bool) (net.Conn, error) {
	dialer := net.Dialer{Timeout: ConnectTimeout}
	conn, err := dialer.DialContext(ctx, u.Network, u.Target)
	if err != nil || !encrypt {
		return conn, err
	}
	encrypted, err := u.startTLS(ctx, conn)
	switch {
	case err == nil:
		return encrypted, nil
	case u.mode == "prefer" && errors.Is(err, errTLSDeclined):
		return conn, nil
	}
	_ = conn.Close()
	if u.mode == "prefer" && errors.Is(err, errHandshake) {
		return u.dial(ctx, false)
	}
	return nil, err
}

func (u *Upstream) startTLS(ctx context.Context, conn net.Conn) (_ net.Conn, err error) {
	defer interruptOn(ctx, conn)(&err)
	if _, err := conn.Write(encode(&pgproto3.SSLRequest{})); err != nil {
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
		Code:    pgerrcode.CannotConnectNow,
		Message: fmt.Sprintf("cannot connect to the server at %s: %v", u.Target, err),
		Hint:    "Check that PostgreSQL is running, and the proxy's --upstream options.",
	}
}
