package session

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/internal/keyset"
	"pgsluice/internal/wire"
)

// textReader reports the SQL that an accelerator would find for each Bind.
type textReader struct {
	session *Session
	found   chan string
}

func (r textReader) Intercept(h wire.Header) (bool, error) {
	if h.Type != wire.Bind {
		return false, nil
	}
	body, err := r.session.Prefix(h)
	_, name, _ := wire.BindNames(body)
	st := r.session.Statement(name)
	r.found <- string(st.SQL) + string(st.Types)
	return false, err
}

// acceptAll plays a server that accepts each Parse and Bind.
func acceptAll(conn net.Conn) {
	replies := map[byte]string{wire.Parse: "1\x00\x00\x00\x04", wire.Bind: "2\x00\x00\x00\x04", wire.Sync: "Z\x00\x00\x00\x05I"}
	for r := wire.NewReader(conn, nil); ; {
		h, err := r.Header(0)
		if err != nil || r.Stream(h.Size, io.Discard) != nil {
			return
		}
		_, _ = io.WriteString(conn, replies[h.Type])
	}
}

func TestAnUnusedTextMakesRoomUntilItIsParsedAgain(t *testing.T) {
	for _, name := range []string{"", "named"} {
		t.Run("name="+name, func(t *testing.T) {
			t.Parallel()
			budget := keyset.NewBudget(2<<20, t.TempDir())
			client, clientSide := net.Pipe()
			server, serverSide := net.Pipe()
			defer client.Close()
			s := New(Config{
				Client: clientSide, Server: serverSide, InspectLimit: 1 << 20, Budget: budget,
				Parameters: map[string]string{"client_encoding": "UTF8", "server_encoding": "UTF8"},
			})
			reader, ended := textReader{s, make(chan string, 1)}, make(chan error)
			go acceptAll(server)
			go func() { ended <- s.Run(reader) }()
			exchange := func(message pgproto3.FrontendMessage) {
				request, _ := message.Encode(nil)
				if _, err := client.Write(append(request, "S\x00\x00\x00\x04"...)); err != nil {
					t.Fatal(err)
				}
				if _, err := io.ReadFull(client, make([]byte, 11)); err != nil {
					t.Fatal(err)
				}
			}

			sql := "INSERT INTO c VALUES " + strings.Repeat("($1),", 100_000) + "(1)"
			const short = "INSERT INTO c VALUES (1)"
			wantText := func(name, want string) {
				t.Helper()
				exchange(&pgproto3.Bind{PreparedStatement: name})
				if got := <-reader.found; got != want {
					t.Fatalf("found %d bytes under %q, want %d", len(got), name, len(want))
				}
			}
			exchange(&pgproto3.Parse{Name: "short", Query: short})
			for range 2 {
				exchange(&pgproto3.Parse{Name: name, Query: sql, ParameterOIDs: []uint32{23}})
				if used := budget.Used(); used < int64(len(sql)) {
					t.Fatalf("only %d bytes are reserved after the Parse", used)
				}
				for deadline := time.Now().Add(time.Minute); budget.Used() != int64(len(short)); time.Sleep(10 * time.Millisecond) {
					if time.Now().After(deadline) {
						t.Fatalf("%d bytes are reserved while idle", budget.Used())
					}
				}
				wantText(name, "")
				wantText("short", short)
			}
			client.Close()
			if err := <-ended; err != nil && !errors.Is(err, io.ErrClosedPipe) || budget.Used() != 0 {
				t.Errorf("ended with %v and %d bytes reserved", err, budget.Used())
			}
		})
	}
}
