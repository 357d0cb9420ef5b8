package endpoint

import (
	"context"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// fleet is two copies of the proxy behind HAProxy.
type fleet struct {
	db        *testdb.DB
	copies    [2]*harness.Proxy
	addr, url string
	socket    string // HAProxy's command socket
}

func startFleet(t *testing.T, db *testdb.DB) *fleet {
	t.Helper()
	f := &fleet{db: db}
	addr := harness.FreeAddr(t)
	config := `
global
    stats socket unix@./admin.sock level admin
    maxconn 100
listen pgsluice
    bind ` + addr + `
    mode tcp
    tcp-request connection reject unless { src 127.0.0.0/8 10.0.0.0/8 }
    balance source
    option redispatch
    option httpchk GET /readyz
    timeout connect 5s
    timeout check 20s
    timeout client 24h
    timeout server 24h
    default-server check inter 100ms fall 1 rise 1
`
	for i := range f.copies {
		config += fmt.Sprintf("    server copy%d %s port %s\n", i, f.startCopy(t, i, "").Addr, f.adminPort(i))
	}
	dir := daemonDir(t, map[string]string{"haproxy.cfg": config})
	startDaemon(t, dir, addr, "haproxy", "-db", "-f", "haproxy.cfg")
	f.addr, f.url = addr, strings.Replace(f.db.URLVia(addr), "sslmode=disable", "sslmode=require", 1)
	f.socket = filepath.Join(dir, "admin.sock")
	harness.Eventually(t, "HAProxy's command socket", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "unix", f.socket)
		return err == nil && conn.Close() == nil
	})
	return f
}

func (f *fleet) startCopy(t *testing.T, i int, listen string) *harness.Proxy {
	t.Helper()
	f.copies[i] = harness.StartProxyWith(t, harness.ProxyOptions{
		Upstream: f.db.Server.Addr(), Listen: listen, Flags: serverIdentity.flags(t, "--min-rows", "1", "--drain-delay", "2s"),
	})
	return f.copies[i]
}

func (f *fleet) adminPort(i int) string {
	_, port, _ := net.SplitHostPort(f.copies[i].Admin)
	return port
}

func (f *fleet) command(t *testing.T, format string, args ...any) string {
	t.Helper()
	conn := must(new(net.Dialer).DialContext(patient(t), "unix", f.socket))(t)
	defer conn.Close()
	write(t, conn, fmt.Appendf(nil, format+"\n", args...))
	return string(must(io.ReadAll(conn))(t))
}

func TestHAProxyCancelArrivesAtTheOtherCopy(t *testing.T) {
	t.Parallel()
	f := startFleet(t, testdb.New(t, schema))
	f.command(t, "set server pgsluice/copy1 state drain")
	c := harness.Dial(t, f.url)
	f.command(t, "set server pgsluice/copy1 state ready; set server pgsluice/copy0 state drain")

	// The load waits in its key check, for a parent that is locked.
	holder := harness.Dial(t, f.db.URL())
	holder.MustQuery("BEGIN; SELECT FROM p FOR UPDATE")
	c.Send(harness.Q(insertSelect))
	blocked := fmt.Sprintf("SELECT pg_blocking_pids(%d) <> '{}'", c.PID)
	harness.Eventually(t, "the load to wait", func() bool { return holder.MustQuery(blocked).Rows()[0] == "t" })
	c.Cancel()
	wantList(t, c.Await(harness.Ready).Errors(), "57014")
	wantList(t, c.MustQuery("SELECT count(*), current_setting('session_replication_role') FROM c").Rows(), "0|origin")
	f.copies[0].Verdicts(t, c.PID, 1)
}

func TestHAProxyRollingRestartUnderLoad(t *testing.T) {
	t.Parallel()
	f := startFleet(t, testdb.New(t, schema))
	var (
		batches, logins atomic.Int64
		acknowledged    sync.Map
		workers         sync.WaitGroup
	)
	ctx, stop := context.WithCancel(t.Context())
	defer workers.Wait()
	defer stop()
	// loadUntilDrained returns the first error, or nil after a few loads, to keep logins coming.
	loadUntilDrained := func(conn *pgconn.PgConn) error {
		for range 5 {
			id := batches.Add(1)
			if err := conn.Exec(t.Context(), "BEGIN").Close(); err != nil {
				return nil // Between transactions is where a drain ends a connection.
			}
			rows := strings.NewReader(strings.Repeat(fmt.Sprintf("%d\t%d\n", id, 1+id%3), 200))
			if _, err := conn.CopyFrom(t.Context(), rows, "COPY c FROM STDIN"); err != nil {
				return err
			}
			if err := conn.Exec(t.Context(), "SELECT pg_sleep(0.03); COMMIT").Close(); err != nil {
				return err
			}
			acknowledged.Store(fmt.Sprintf("%d|200", id), true)
		}
		return nil
	}
	config := must(pgconn.ParseConfig(f.url))(t)
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		// Many clients, so that each copy gets some.
		from := &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(1+logins.Add(1)%100))}
		return (&net.Dialer{LocalAddr: from}).DialContext(ctx, network, addr)
	}
	for range 3 {
		workers.Go(func() {
			for ctx.Err() == nil {
				conn, err := pgconn.ConnectConfig(t.Context(), config)
				if err == nil {
					err = loadUntilDrained(conn)
					_ = conn.Close(t.Context())
				}
				if err != nil {
					t.Errorf("a login or a transaction failed: %v", err)
					return
				}
			}
		})
	}

	for i, old := range f.copies {
		old.VerdictsIn(t, f.db.Name, 1)
		old.Signal(t, syscall.SIGTERM)
		wantExit(t, old, 0)
		fresh := f.startCopy(t, i, old.Addr)
		f.command(t, "set server pgsluice/copy%d check-port %s", i, f.adminPort(i))
		fresh.VerdictsIn(t, f.db.Name, 1)
	}
	stop()
	workers.Wait()

	var want []string
	for batch := range acknowledged.Range {
		want = append(want, fmt.Sprint(batch))
	}
	stored := harness.Dial(t, f.db.URL()).MustQuery("SELECT id, count(*) FROM c GROUP BY id").Rows()
	slices.Sort(want)
	slices.Sort(stored)
	wantList(t, stored, want...)
	if checks := harness.TakeChecks(t, f.db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("not all accelerated: %+v", checks)
	}
}
