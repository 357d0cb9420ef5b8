package main

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// A script is a client's side of a conversation, encoded before the clock starts.
// The client sends one element, then waits for ReadyForQuery or CopyInResponse.
type script [][]byte

func encode(to []byte, messages ...pgproto3.FrontendMessage) []byte {
	for _, message := range messages {
		var err error
		if to, err = message.Encode(to); err != nil {
			panic(err) // only a message over 1 GB fails
		}
	}
	return to
}

func queryScript(sql string) script { return script{encode(nil, &pgproto3.Query{String: sql})} }

func prepareScript(sql string) script {
	return script{encode(nil, &pgproto3.Parse{Name: "s", Query: sql}, &pgproto3.Sync{})}
}

func copyScript(target string, data []byte) script {
	const chunkSize = 64 << 10
	stream := make([]byte, 0, len(data)+len(data)/1000+64)
	for chunk := range slices.Chunk(data, chunkSize) {
		stream = encode(stream, &pgproto3.CopyData{Data: chunk})
	}
	return append(queryScript("COPY "+target+" FROM STDIN"), encode(stream, &pgproto3.CopyDone{}))
}

// inTransaction puts BEGIN and COMMIT around the parts.
func inTransaction(parts ...script) script {
	return slices.Concat(queryScript("BEGIN"), slices.Concat(parts...), queryScript("COMMIT"))
}

// execution appends a Bind and Execute of the statement that prepareScript made.
func execution(to []byte, rowLimit uint32, parameters ...any) []byte {
	return executionOf(to, "s", rowLimit, parameters...)
}

func executionOf(to []byte, statement string, rowLimit uint32, parameters ...any) []byte {
	bind := &pgproto3.Bind{PreparedStatement: statement}
	for _, value := range parameters {
		bind.Parameters = append(bind.Parameters, fmt.Append(nil, value))
	}
	return encode(to, bind, &pgproto3.Execute{MaxRows: rowLimit})
}

// A client plays scripts on one connection.
type client struct {
	conn    net.Conn
	replies *pgproto3.Frontend
	pid     uint32
}

func (t *trial) connect(ctx context.Context, addr string) (*client, error) {
	conn, err := pgconn.Connect(ctx, t.server.URLVia(addr, t.server.database))
	if err != nil {
		return nil, err
	}
	// After a slow write pgconn reads in the background, and that read would take our first reply.
	if err := conn.SyncConn(ctx); err != nil {
		return nil, err
	}
	raw, err := conn.Hijack()
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Conn.Close() })
	t.atEnd(func() {
		stop()
		_ = raw.Conn.Close()
	})
	return &client{conn: raw.Conn, replies: pgproto3.NewFrontend(raw.Conn, raw.Conn), pid: raw.PID}, nil
}

func (c *client) exec(sql string) error { return c.play(queryScript(sql)) }

// play stops at the first error. After one from the server, the connection is ready for more.
func (c *client) play(s script) error {
	const fitsSocketBuffer = 32 << 10
	for _, request := range s {
		if len(request) > fitsSocketBuffer {
			// Replies must be read meanwhile, or both sides stall. A failed write fails the read too.
			go func() { _, _ = c.conn.Write(request) }()
		} else if _, err := c.conn.Write(request); err != nil {
			return err
		}
		if err := c.awaitTurn(); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) awaitTurn() (refusal error) {
	for {
		reply, err := c.replies.Receive()
		if err != nil {
			return fmt.Errorf("read a reply: %w (last error from the server: %s)", err, fmt.Sprint(refusal))
		}
		switch reply := reply.(type) {
		case *pgproto3.ErrorResponse:
			refusal = pgconn.ErrorResponseToPgError(reply)
		case *pgproto3.ReadyForQuery, *pgproto3.CopyInResponse:
			return refusal
		}
	}
}
