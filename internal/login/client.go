// Package login carries a connection from its first byte to the first
// ReadyForQuery: encryption on both sides, the start-up packet, authentication,
// and cancel requests.
//
// Nothing here reads ahead. So the sockets can be handed on as they are, and
// plaintext sent behind an SSLRequest can never pass for encrypted input.
package login

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/jackc/pgerrcode"
)

// tlsHandshakeRecord cannot begin a start-up packet, whose length is small.
const tlsHandshakeRecord = 0x16

// Client is a connection that has not logged in yet.
type Client struct {
	// Conn becomes a *tls.Conn if the client asks for encryption.
	Conn net.Conn
	Request

	// certificate is the one that this client was shown, or nil without TLS.
	certificate []byte
}

// ReadRequest negotiates encryption and reads the start-up packet or cancel
// request. A nil config declines TLS.
func (c *Client) ReadRequest(ctx context.Context, config *tls.Config) (err error) {
	defer interruptOn(ctx, c.Conn)(&err)

	first := make([]byte, 1)
	if _, err := io.ReadFull(c.Conn, first); err != nil {
		return err
	}
	input := io.MultiReader(bytes.NewReader(first), c.Conn)
	if first[0] == tlsHandshakeRecord {
		if err := c.startDirectTLS(ctx, rewoundConn{c.Conn, input}, config); err != nil {
			return err
		}
		input = c.Conn
	}

	asked := map[uint32]bool{}
	for {
		if c.Request, err = readRequest(input); err != nil {
			return err
		}
		switch {
		case c.code != sslCode && c.code != gssCode:
			return nil
		case asked[c.code]:
			return unsupportedProtocol(c.code)
		case c.code == sslCode && config != nil && !c.encrypted():
			if _, err = c.Conn.Write([]byte{'S'}); err == nil {
				err = c.startTLS(ctx, c.Conn, config)
			}
		default:
			_, err = c.Conn.Write([]byte{'N'})
		}
		if err != nil {
			return err
		}
		asked[c.code], input = true, c.Conn
	}
}

func (c *Client) startTLS(ctx context.Context, transport net.Conn, config *tls.Config) error {
	conn := tls.Server(transport, config)
	// Even after a failure: a refusal must not follow in plaintext.
	c.Conn = conn
	if err := conn.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS handshake with the client: %w", err)
	}
	c.certificate = config.Certificates[0].Certificate[0]
	return nil
}

func (c *Client) startDirectTLS(ctx context.Context, transport net.Conn, config *tls.Config) error {
	if config == nil {
		return errors.New("the client began a TLS handshake, but there is no --tls-cert")
	}
	if err := c.startTLS(ctx, transport, config); err != nil {
		return err
	}
	// As in the server: without ALPN this could be another protocol's client.
	if conn, ok := c.Conn.(*tls.Conn); !ok || conn.ConnectionState().NegotiatedProtocol != alpnProtocol {
		return &Refusal{Code: pgerrcode.ProtocolViolation, Message: `direct TLS needs the ALPN protocol "postgresql"`}
	}
	return nil
}

func (c *Client) encrypted() bool { return c.certificate != nil }

// canBindTo reports whether the client's channel binding, a hash of the
// certificate that it saw, will satisfy the server.
func (c *Client) canBindTo(server net.Conn) bool {
	conn, ok := server.(*tls.Conn)
	return ok && bytes.Equal(conn.ConnectionState().PeerCertificates[0].Raw, c.certificate)
}

// rewoundConn gives back the byte that was read to tell TLS from plaintext.
type rewoundConn struct {
	net.Conn
	input io.Reader
}

func (c rewoundConn) Read(p []byte) (int, error) { return c.input.Read(p) }

// longAgo is a deadline that fails blocked reads and writes at once.
var longAgo = time.Unix(1, 0)

// interruptOn fails all I/O on conn when ctx ends. The function it returns
// stops that and, if it is too late, stores the context's cause in *err.
func interruptOn(ctx context.Context, conn net.Conn) func(err *error) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = conn.SetDeadline(longAgo)
		close(interrupted)
	})
	return func(err *error) {
		if !stop() {
			<-interrupted
		}
		if ctx.Err() != nil {
			*err = context.Cause(ctx)
		}
	}
}
