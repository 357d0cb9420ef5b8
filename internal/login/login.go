package login

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
)

// Policy is what the operator allows.
type Policy struct {
	RequireTLS bool
	// Unchallenged may refuse a client whom the server admits without asking for anything.
	Unchallenged func() error
	// TerminateSCRAM asks the client for its password where channel binding cannot be relayed.
	TerminateSCRAM bool
}

// Result is a server connection whose first ReadyForQuery has just been relayed.
type Result struct {
	Server     net.Conn
	PID        uint32
	CancelKey  string
	Parameters map[string]string
}

// Rejection is the server's own refusal, which the client has already been sent.
type Rejection struct {
	Code string
}

func (r *Rejection) Error() string { return "the server refused the login with SQLSTATE " + r.Code }

func decodeRejection(m message) *Rejection {
	var response pgproto3.ErrorResponse
	_ = response.Decode(m.body()) // A malformed one is relayed all the same.
	return &Rejection{Code: response.Code}
}

// LogIn connects to the server and relays the authentication exchange.
func (c *Client) LogIn(ctx context.Context, upstream *Upstream, policy Policy) (*Result, error) {
	if policy.RequireTLS && !c.encrypted() {
		return nil, &Refusal{
			Code:    pgerrcode.InvalidAuthorizationSpecification,
			Message: "this proxy accepts only TLS connections",
			Hint:    "Connect with sslmode=require or stronger, or start the proxy with --allow-plaintext.",
		}
	}
	opened, err := upstream.start(ctx, c.Request)
	if err != nil {
		return nil, err
	}
	e := exchange{client: c, upstream: upstream, policy: policy, held: opened.preamble}
	e.Result = Result{Server: opened.conn, Parameters: map[string]string{}}
	if err := e.run(ctx, opened.answer); err != nil {
		_ = opened.conn.Close()
		return nil, err
	}
	return new(e.Result), nil
}

// exchange is a login in progress.
type exchange struct {
	Result
	client   *Client
	upstream *Upstream
	policy   Policy

	held []byte // for the client, so that a greeting takes one write

	challenged, authenticated bool
}

func (e *exchange) run(ctx context.Context, m message) (err error) {
	defer interruptOn(ctx, e.client.Conn)(&err)
	defer interruptOn(ctx, e.Server)(&err)
	for err == nil {
		switch authType, isAuth := m.authType(); {
		case m.kind() == 'E':
			_ = e.flush(m)
			return decodeRejection(m)
		case m.kind() == 'Z' && e.authenticated:
			return e.flush(m)
		case isAuth && authType == pgproto3.AuthTypeSASL:
			e.challenged = true
			m, err = e.offerSASL(ctx, m)
		case isAuth && authType != pgproto3.AuthTypeOk && authType != pgproto3.AuthTypeSASLFinal:
			e.challenged = true
			m, err = e.relayChallenge(ctx, m, nil)
		default:
			if err = e.note(m); err == nil {
				m, err = e.readServer(ctx)
			}
		}
	}
	return err
}

// note takes in a message that needs no answer.
func (e *exchange) note(m message) error {
	authType, isAuth := m.authType()
	switch {
	case isAuth && authType == pgproto3.AuthTypeOk:
		if !e.challenged {
			if err := e.policy.Unchallenged(); err != nil {
				return err
			}
		}
		e.authenticated = true
	case isAuth, m.kind() == 'v', m.kind() == 'N':
	case m.kind() == 'S':
		var status pgproto3.ParameterStatus
		if err := status.Decode(m.body()); err != nil {
			return err
		}
		e.Parameters[status.Name] = status.Value
	case m.kind() == 'K' && len(m.body()) >= 8:
		e.PID, e.CancelKey = binary.BigEndian.Uint32(m.body()), string(m.body())
	default:
		return &Refusal{Code: pgerrcode.ProtocolViolation, Message: fmt.Sprintf("the server sent message %q during login", m.kind())}
	}
	if len(e.held)+len(m) > maxGreetingSize {
		return &Refusal{Code: pgerrcode.ProtocolViolation, Message: "the server's greeting is too large"}
	}
	e.held = append(e.held, m...)
	return nil
}

// relayChallenge relays a request for credentials, and returns the server's next message.
// It listens to both sides at once, because an answer may never come: the server
// can time out, and GSSAPI's last challenge needs none.
// check, if not nil, may veto the answer.
func (e *exchange) relayChallenge(ctx context.Context, m message, check func(answer message) error) (message, error) {
	if err := e.flush(m); err != nil {
		return nil, err
	}
	type reply struct {
		next message
		err  error
	}
	replied := make(chan reply, 1)
	go func() {
		next, err := e.readServer(ctx)
		_ = e.client.Conn.SetReadDeadline(longAgo)
		replied <- reply{next, err}
	}()

	err := e.relayAnswer(check)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	}
	if err != nil {
		_ = e.Server.SetReadDeadline(longAgo)
	}
	server := <-replied
	// Clear the deadline before looking at ctx, or an interruption could be lost.
	_ = e.client.Conn.SetReadDeadline(time.Time{})
	return server.next, cmp.Or(ctx.Err(), err, server.err)
}

func (e *exchange) relayAnswer(check func(message) error) error {
	answer, err := e.readAnswer()
	if err == nil && check != nil {
		err = check(answer)
	}
	if err == nil {
		_, err = e.Server.Write(answer)
	}
	return err
}

func (e *exchange) readAnswer() (message, error) {
	answer, err := readMessage(e.client.Conn, MaxAnswerSize)
	switch {
	case err != nil:
		return nil, err
	case answer.kind() == 'X':
		return nil, io.EOF
	case answer.kind() != 'p':
		return nil, &Refusal{Code: pgerrcode.ProtocolViolation, Message: fmt.Sprintf("expected a password response, got message %q", answer.kind())}
	}
	return answer, nil
}

func (e *exchange) readServer(ctx context.Context) (message, error) {
	m, err := readMessage(e.Server, maxGreetingSize)
	if err != nil {
		return nil, e.upstream.unreachable(ctx, err)
	}
	return m, nil
}

// flush sends the client what is queued, and then m.
func (e *exchange) flush(m message) error {
	_, err := e.client.Conn.Write(append(e.held, m...))
	e.held = nil
	return err
}
