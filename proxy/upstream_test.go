package proxy

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// resolveTo answers every question of this process for an IPv4 address with 127.0.0.host.
func resolveTo(t *testing.T, host *atomic.Uint32) {
	usual := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = usual })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			var size uint16
			_ = binary.Read(server, binary.BigEndian, &size)
			query := make([]byte, size)
			if _, err := io.ReadFull(server, query); err != nil || size == 0 {
				return
			}
			const header = 12
			end := header + strings.IndexByte(string(query[header:]), 0) + 5
			reply := append([]byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[header:end]...)
			if wantsIPv4 := query[end-3] == 1; wantsIPv4 {
				reply[7] = 1
				reply = append(reply, 0xc0, header, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, byte(host.Load()))
			}
			_, _ = server.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
		}()
		return client, nil
	}}
}

func TestCancelGoesWhereTheConnectionWent(t *testing.T) {
	server := testdb.Server(t)
	var host atomic.Uint32
	host.Store(1)
	resolveTo(t, &host)
	p := start(t, Config{Upstream: fmt.Sprint("moving.test:", server.Port)}, func(*Proxy) {})
	url := server.URLVia(p.Addr(), "postgres")
	c, direct := harness.Dial(t, url), harness.Dial(t, server.URL("postgres"))
	c.Send(harness.Q("SELECT pg_sleep(20)"))
	sleeping := fmt.Sprintf("SELECT FROM pg_stat_activity WHERE pid = %d AND wait_event = 'PgSleep'", c.PID)
	harness.Eventually(t, "the statement to start", func() bool { return len(direct.MustQuery(sleeping).Rows()) > 0 })

	host.Store(2)
	if _, err := connect(t, url); err == nil || !strings.Contains(err.Error(), "127.0.0.2") {
		t.Fatalf("the name has not moved: %v", err)
	}
	c.Cancel()
	if codes := c.Await(harness.Ready).Errors(); len(codes) != 1 || codes[0] != "57014" {
		t.Errorf("got %q, want 57014", codes)
	}
}

func TestUpstreamConfigIsTheOnlyServer(t *testing.T) {
	for want, c := range map[string]struct{ conninfo, upstream string }{
		"several servers":  {"host=127.0.0.1,127.0.0.2", ""},
		"leave them empty": {"host=127.0.0.1", "5432"},
	} {
		server, err := pgconn.ParseConfig(c.conninfo)
		if err == nil {
			_, err = New(t.Context(), Config{Listen: "0", Upstream: c.upstream, UpstreamConfig: server})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
