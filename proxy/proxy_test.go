package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"go.uber.org/goleak"

	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/internal/session"
)

const patience = 40 * time.Second

// start serves until the test ends, and then checks that no goroutine is left.
// adjust sees the proxy before it accepts.
func start(t *testing.T, config Config, adjust func(*Proxy)) *Proxy {
	t.Helper()
	before := goleak.IgnoreCurrent()
	config.Listen, config.Admin = "0", "0"
	p, err := New(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	adjust(p)
	go p.Serve()
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := p.Shutdown(ctx); err != nil {
			t.Error(err)
		}
		goleak.VerifyNone(t, before)
	})
	return p
}

func connect(t *testing.T, url string) (*pgconn.PgConn, error) {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), url+"&connect_timeout=40")
	if err == nil {
		t.Cleanup(func() { _ = conn.Close(context.Background()) })
	}
	return conn, err
}

func dial(t *testing.T, p *Proxy) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", p.Addr())
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// disguise makes loopback clients report another address.
type disguise struct {
	net.Listener
	ip string
}

type disguisedConn struct {
	net.Conn
	ip string
}

func (l disguise) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return disguisedConn{conn, l.ip}, err
}

func (c disguisedConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.ip), Port: 1} }

func TestUnchallengedClientMustBeOurOwn(t *testing.T) {
	server := testdb.Private(t, pgtest.Options{HBA: []string{"host template1 all 127.0.0.1/32 trust"}})
	anywhere := []string{"0.0.0.0/0", "::/0"}
	const trusted, challenged = "template1", "postgres"
	for name, c := range map[string]struct {
		ip, database    string
		allow, admitted bool
	}{
		"own user":                      {"", trusted, false, true},
		"loopback, no such socket":      {"127.0.0.1", trusted, false, false},
		"IPv6 loopback, no such socket": {"::1", trusted, false, false},
		"remote":                        {"192.0.2.1", trusted, false, false},
		"IPv6 remote":                   {"2001:db8::1", trusted, false, false},
		"remote with the flag":          {"192.0.2.1", trusted, true, true},
		"remote with password":          {"192.0.2.1", challenged, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, Config{Upstream: server.Addr(), AllowFrom: anywhere, AllowRemoteTrust: c.allow}, func(p *Proxy) {
				if c.ip != "" {
					p.listener = disguise{p.listener, c.ip}
				}
			})
			_, err := connect(t, server.URLVia(p.Addr(), c.database))
			refusal, _ := errors.AsType[*pgconn.PgError](err)
			switch {
			case c.admitted && err != nil:
				t.Error(err)
			case !c.admitted && (refusal == nil || refusal.Code != "28000" || !strings.Contains(refusal.Hint, "--allow-remote-trust")):
				t.Errorf("got %v, want a refusal that names the flag", err)
			}
		})
	}

	t.Run("a query sent with the login never runs", func(t *testing.T) {
		conn := dial(t, start(t, Config{Upstream: server.Addr(), AllowFrom: anywhere}, func(p *Proxy) { p.listener = disguise{p.listener, "192.0.2.1"} }))
		frontend := pgproto3.NewFrontend(conn, conn)
		frontend.Send(&pgproto3.StartupMessage{ProtocolVersion: 3 << 16, Parameters: map[string]string{"user": server.User, "database": trusted}})
		frontend.Send(&pgproto3.Query{String: "CREATE ROLE intruder"})
		if err := frontend.Flush(); err != nil {
			t.Fatal(err)
		}
		if first, err := frontend.Receive(); err != nil {
			t.Fatal(err)
		} else if _, refused := first.(*pgproto3.ErrorResponse); !refused {
			t.Errorf("the first reply is %T", first)
		}
		if err := server.Exec(t.Context(), challenged, "CREATE ROLE intruder"); err != nil {
			t.Error(err)
		}
	})
}

// onSession calls f with each new session, in place of the real interceptors.
func onSession(f func(*session.Session)) func(*Proxy) {
	return func(p *Proxy) {
		p.features.attach = func(s *session.Session) []session.Interceptor { f(s); return nil }
	}
}

func TestPanicEndsOneConnection(t *testing.T) {
	server := testdb.Server(t)
	var panicked atomic.Bool
	p := start(t, Config{Upstream: server.Addr(), MaxConnections: 1}, onSession(func(*session.Session) {
		if !panicked.Swap(true) {
			panic("a bug")
		}
	}))
	for _, survives := range []bool{false, true} {
		conn, err := connect(t, server.URLVia(p.Addr(), "postgres"))
		if err != nil {
			t.Fatal(err)
		}
		if err := conn.Ping(t.Context()); (err == nil) != survives {
			t.Fatalf("survives: %v, but got %v", survives, err)
		}
	}
}

func TestOnlyTheRightKeyLatchesACancel(t *testing.T) {
	server := testdb.Server(t)
	sessions := make(chan *session.Session, 1)
	p := start(t, Config{Upstream: server.Addr()}, onSession(func(s *session.Session) { sessions <- s }))
	conn, err := connect(t, server.URLVia(p.Addr(), "postgres")+"&max_protocol_version=3.2")
	if err != nil {
		t.Fatal(err)
	}
	s, key := <-sessions, conn.SecretKey()
	for _, c := range []struct {
		pid     uint32
		key     []byte
		latched bool
	}{
		{conn.PID(), make([]byte, len(key)), false},
		{conn.PID(), key[:len(key)-1], false},
		{0, key, false},
		{conn.PID(), key, true},
	} {
		socket := dial(t, p)
		request, _ := (&pgproto3.CancelRequest{ProcessID: c.pid, SecretKey: c.key}).Encode(nil)
		if _, err := socket.Write(request); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadAll(socket); err != nil {
			t.Fatal(err)
		}
		if s.Turns.TakeCancel() != c.latched {
			t.Errorf("pid %d, key %x: latched is not %v", c.pid, c.key, c.latched)
		}
	}
}

func TestSilentSocketsCannotLockClientsOut(t *testing.T) {
	server := testdb.Server(t)
	p := start(t, Config{Upstream: server.Addr(), MaxConnections: 1, LoginTimeout: time.Hour}, func(*Proxy) {})
	oldest := dial(t, p)
	// The answer shows that it has arrived before the rest.
	request, _ := (&pgproto3.SSLRequest{}).Encode(nil)
	_, _ = oldest.Write(request)
	if _, err := oldest.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	for range minLobbySize {
		dial(t, p)
	}
	if reply, _ := io.ReadAll(oldest); !strings.Contains(string(reply), "53300") {
		t.Errorf("the oldest socket got %q", reply)
	}
	if _, err := connect(t, server.URLVia(p.Addr(), "postgres")); err != nil {
		t.Error(err)
	}
}
