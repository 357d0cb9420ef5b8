package login

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

func packet(code uint32, body string) []byte {
	header := binary.BigEndian.AppendUint32(nil, uint32(8+len(body)))
	return append(binary.BigEndian.AppendUint32(header, code), body...)
}

func startupPacket(namesAndValues ...string) []byte {
	return packet(3<<16, strings.Join(namesAndValues, "\x00")+"\x00\x00")
}

func TestReadRequest(t *testing.T) {
	for _, c := range []struct {
		parameters     []string
		user, database string
		replication    bool
	}{
		{[]string{"user", "a"}, "a", "a", false},
		{[]string{"user", "a", "database", ""}, "a", "a", false},
		{[]string{"user", "a", "database", "d", "user", "b"}, "b", "d", false},
		{[]string{"user", "a", "replication", "database"}, "a", "a", true},
		{[]string{"user", "a", "replication", "ON"}, "a", "a", true},
		{[]string{"user", "a", "replication", "Of"}, "a", "a", false},
		{[]string{"user", "a", "options", strings.Repeat("x", MaxStartupSize-21)}, "a", "a", false},
	} {
		got, err := readRequest(bytes.NewReader(startupPacket(c.parameters...)))
		if err != nil || got.User != c.user || got.Database != c.database || got.Replication != c.replication {
			t.Errorf("%.20q: got %q, %q, %v, %v", c.parameters, got.User, got.Database, got.Replication, err)
		}
	}
}

// FuzzReadRequest checks that any input gives a refusal or a packet that is
// forwarded unchanged, that nothing behind it is read, and that pgproto3 finds
// the same user and database.
func FuzzReadRequest(f *testing.F) {
	f.Add(append(startupPacket("user", "a", "database", "d", "replication", "1"), "Q"...))
	f.Add(packet(3<<16|99, "\x00"))
	f.Add(packet(3<<16, "user\x00a"))
	f.Add(packet(3<<16, "user\x00\x00"))
	f.Add(packet(cancelCode, "12345678"))
	f.Add(packet(sslCode, ""))
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		request, err := readRequest(r)
		if err != nil {
			if _, refused := errors.AsType[*Refusal](err); !refused && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("an error that the client is not told: %v", err)
			}
			return
		}
		if unread := input[len(input)-r.Len():]; !bytes.Equal(slices.Concat(request.packet, unread), input) {
			t.Fatalf("the packet is %q, and %q is unread", request.packet, unread)
		}
		var oracle pgproto3.StartupMessage
		if oracle.Decode(request.packet[4:]) != nil {
			return
		}
		user := oracle.Parameters["user"]
		if request.User != user || request.Database != cmp.Or(oracle.Parameters["database"], user) {
			t.Fatalf("got %q and %q from %q", request.User, request.Database, oracle.Parameters)
		}
	})
}

func TestParseAddress(t *testing.T) {
	for input, want := range map[string]string{
		"db:5433":                "tcp db:5433",
		"db":                     "tcp db:5432",
		"5433":                   "tcp 127.0.0.1:5433",
		":5433":                  "tcp 127.0.0.1:5433",
		"[::1]:5433":             "tcp [::1]:5433",
		"[::1]":                  "tcp [::1]:5432",
		"::1":                    "tcp [::1]:5432",
		"/run/postgresql/":       "unix /run/postgresql/.s.PGSQL.5432",
		"/run/postgresql:5433":   "unix /run/postgresql/.s.PGSQL.5433",
		"/sql/project:region:db": "unix /sql/project:region:db/.s.PGSQL.5432",
		"/run/.s.PGSQL.5433":     "unix /run/.s.PGSQL.5433",
		"":                       "",
		"db:":                    "",
		"db:0":                   "",
		"db:port":                "",
		"a:b:c":                  "",
		"run/postgresql":         "",
		"/run:70000":             "",
		"host=db port=5432":      "",
	} {
		got := ""
		if address, err := ParseAddress(input); err == nil {
			got = address.Network + " " + address.Target
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", input, got, want)
		}
	}
}
