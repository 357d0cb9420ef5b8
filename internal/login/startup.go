package login

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
)

// MaxStartupSize is PostgreSQL's own limit on a start-up packet, in bytes after the length word.
const MaxStartupSize = 10000

// Requests that take the place of a protocol version.
const (
	cancelCode = 1234<<16 | 5678
	sslCode    = 1234<<16 | 5679
	gssCode    = 1234<<16 | 5680
)

// Request is what a client wants: a login, or the cancelling of a statement.
type Request struct {
	User, Database, Application string
	Replication                 bool
	// CancelKey is set only in a cancel request. It compares with Result.CancelKey.
	CancelKey string

	code uint32
	// packet goes to the server unchanged, so that the server alone negotiates
	// the minor version and interprets the options.
	packet []byte
}

// IsCancel reports whether this is a cancel request.
func (r *Request) IsCancel() bool { return r.code == cancelCode }

// readRequest reads one start-up packet and not a byte more.
func readRequest(r io.Reader) (Request, error) {
	var word [4]byte
	if _, err := io.ReadFull(r, word[:]); err != nil {
		return Request{}, err
	}
	length := binary.BigEndian.Uint32(word[:])
	if length < 8 || length > MaxStartupSize+4 {
		return Request{}, &Refusal{
			Code:    pgerrcode.ProtocolViolation,
			Message: "invalid length of startup packet",
			Detail:  fmt.Sprintf("The packet claims %d bytes, and the limit is %d.", length, MaxStartupSize),
			Hint:    "This port speaks the PostgreSQL protocol.",
		}
	}
	packet := make([]byte, length)
	copy(packet, word[:])
	if _, err := io.ReadFull(r, packet[4:]); err != nil {
		return Request{}, err
	}

	request := Request{code: binary.BigEndian.Uint32(packet[4:]), packet: packet}
	switch body := packet[8:]; {
	case request.code == cancelCode:
		request.CancelKey = string(body)
	case request.code == sslCode, request.code == gssCode:
	case request.code>>16 == 3:
		if err := request.parseParameters(body); err != nil {
			return Request{}, err
		}
	default:
		return Request{}, unsupportedProtocol(request.code)
	}
	return request, nil
}

// parseParameters follows the server: the last of two equal names wins.
func (r *Request) parseParameters(body []byte) error {
	for len(body) > 1 && body[0] != 0 {
		var name, value []byte
		name, body, _ = bytes.Cut(body, []byte{0})
		value, body, _ = bytes.Cut(body, []byte{0})
		switch string(name) {
		case "user":
			r.User = string(value)
		case "database":
			r.Database = string(value)
		case "application_name":
			r.Application = string(value)
		case "replication":
			// "database" is not undone by a later "false".
			r.Replication = r.Replication || !isFalse(string(value))
		}
	}
	if len(body) != 1 || body[0] != 0 {
		return &Refusal{
			Code:    pgerrcode.ProtocolViolation,
			Message: "invalid startup packet layout: expected terminator as last byte",
		}
	}
	r.Database = cmp.Or(r.Database, r.User)
	return nil
}

// isFalse knows the server's spellings, which include unambiguous prefixes.
func isFalse(value string) bool {
	return slices.Contains([]string{"0", "f", "fa", "fal", "fals", "false", "n", "no", "of", "off"}, strings.ToLower(value))
}

func unsupportedProtocol(code uint32) *Refusal {
	return &Refusal{
		Code:    pgerrcode.FeatureNotSupported,
		Message: fmt.Sprintf("unsupported frontend protocol %d.%d: only version 3 is relayed", code>>16, code&0xffff),
	}
}
