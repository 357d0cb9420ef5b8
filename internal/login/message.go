package login

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// MaxAnswerSize is PostgreSQL's own limit on a password or token, in bytes.
	MaxAnswerSize = 65535
	// maxGreetingSize bounds what the server says during a login.
	maxGreetingSize = 1 << 20

	headerSize = 5
)

// message is a whole protocol message, header included.
type message []byte

func (m message) kind() byte   { return m[0] }
func (m message) body() []byte { return m[headerSize:] }

// authType is the subtype of an Authentication message.
func (m message) authType() (uint32, bool) {
	if m.kind() != 'R' || len(m.body()) < 4 {
		return 0, false
	}
	return binary.BigEndian.Uint32(m.body()), true
}

// readMessage reads one message and not a byte more.
func readMessage(r io.Reader, limit int64) (message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(header[1:])) - 4
	if size < 0 || size > limit {
		return nil, &Refusal{
			Code:    pgerrcode.ProtocolViolation,
			Message: "invalid message length during login",
			Detail:  fmt.Sprintf("The limit is %d bytes.", limit),
		}
	}
	m := make(message, headerSize+size)
	copy(m, header[:])
	_, err := io.ReadFull(r, m.body())
	return m, err
}

// encode is for messages far below the one size at which it can fail.
func encode(m pgproto3.Message) message {
	packet, _ := m.Encode(nil)
	return packet
}
