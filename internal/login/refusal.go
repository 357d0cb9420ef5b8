package login

import (
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	lingerTime  = time.Second
	lingerBytes = 64 << 10
)

// Refusal is an error that the client is told, as a FATAL ErrorResponse.
// Only the code CannotConnectNow makes pg_isready report a failure and libpq try its next host.
type Refusal struct {
	Code, Message, Detail, Hint string
}

func (r *Refusal) Error() string {
	if r.Detail == "" {
		return r.Message
	}
	return r.Message + ": " + r.Detail
}

// Send writes the refusal and gives the client a moment to hang up, because
// closing a socket with unread input resets it, which can destroy the message.
func (r *Refusal) Send(conn net.Conn) {
	packet := encode(&pgproto3.ErrorResponse{
		Severity: "FATAL", SeverityUnlocalized: "FATAL",
		Code: r.Code, Message: "pgsluice: " + r.Message, Detail: r.Detail, Hint: r.Hint,
	})
	_ = conn.SetDeadline(time.Now().Add(lingerTime))
	if _, err := conn.Write(packet); err != nil {
		return
	}
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_, _ = io.CopyN(io.Discard, conn, lingerBytes)
}
