package endpoint

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
)

// psql sends its cancel request in plaintext, which --tls-required must let in.
func TestPsqlCancelsAtTheConnectionLimit(t *testing.T) {
	t.Parallel()
	server := secureServer(t)
	for _, settings := range []string{"", "max_protocol_version=3.2"} {
		if !libpqKnows(server.Major, settings) {
			continue
		}
		proxy := harness.StartProxy(t, server.Addr(), serverIdentity.flags(t, "--tls-required", "--max-connections", "1")...)
		var out strings.Builder
		cmd := program(t, "psql", "-Xw", "-c", sleep, conninfo(proxy.Addr, "sslmode=require application_name=interrupted "+settings))
		cmd.Stderr = &out
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		awaitSleeper(t, server, "interrupted")
		if err := cmd.Process.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
		_ = cmd.Wait()
		wantText(t, out.String(), "canceling statement due to user request")
	}
}

func TestCancelOverTLSWithTheLongestKey(t *testing.T) {
	t.Parallel()
	server := secureServer(t)
	proxy := harness.StartProxy(t, server.Addr(), serverIdentity.flags(t)...)
	conn := must(pgconn.Connect(patient(t), conninfo(proxy.Addr, "sslmode=require max_protocol_version=3.2 application_name=long_key")))(t)
	defer conn.Close(patient(t))
	if long := len(conn.SecretKey()) > 4; long != (server.Major >= 18) {
		t.Errorf("a key of %d bytes from major %d", len(conn.SecretKey()), server.Major)
	}
	result := conn.Exec(patient(t), sleep)
	awaitSleeper(t, server, "long_key")
	cancel := func(key []byte) {
		socket := dialDirectTLS(t, proxy.Addr)
		write(t, socket, harness.Encode(t, &pgproto3.CancelRequest{ProcessID: conn.PID(), SecretKey: key}))
		if stray := must(io.ReadAll(socket))(t); len(stray) > 0 {
			t.Errorf("the cancel socket got %q", stray)
		}
	}
	cancel(make([]byte, len(conn.SecretKey())))
	awaitSleeper(t, server, "long_key")
	cancel(conn.SecretKey())
	if err := result.Close(); err == nil || !strings.Contains(err.Error(), "57014") {
		t.Errorf("got %v, want 57014", err)
	}
}

func TestIdleAndLateCancelsLeaveNoTrace(t *testing.T) {
	t.Parallel()
	const load = "INSERT INTO c SELECT g, 1 FROM generate_series(1, 50) g"
	// The pause lets the backend take the signal while it is still idle.
	cancel := harness.Steps(harness.Cancel(), harness.Aside("SELECT pg_sleep(0.2)"))
	harness.Compare(t, harness.Case{
		Setup:  schema,
		Script: harness.Steps(cancel, harness.Query(load), cancel, harness.Query("BEGIN", load), cancel, harness.Query(load, "COMMIT")),
	})
}

func TestCancelSocketClosesOnlyAfterTheServers(t *testing.T) {
	t.Parallel()
	server := testdb.Private(t, pgtest.Options{})
	proxy := harness.StartProxy(t, server.Addr(), "--upstream-sslmode", "disable")
	impatient := harness.StartProxy(t, server.Addr(), "--login-timeout", "200ms")

	// The kernel still accepts connections for a stopped postmaster.
	if err := syscall.Kill(server.PID(), syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	resume := func() { _ = syscall.Kill(server.PID(), syscall.SIGCONT) }
	defer resume()
	socket := dialRaw(t, proxy.Addr)
	write(t, socket, harness.Encode(t, &pgproto3.CancelRequest{ProcessID: 1, SecretKey: []byte("none")}))

	stuck := dialRaw(t, impatient.Addr)
	write(t, stuck, startup(t, 3<<16, "postgres"))
	wantFatal(t, stuck, "57P03", "no answer within the login timeout")

	_ = socket.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	if _, err := socket.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("before the server has seen the request: %v", err)
	}
	resume()
	_ = socket.SetReadDeadline(time.Now().Add(harness.Patience))
	if stray := must(io.ReadAll(socket))(t); len(stray) > 0 {
		t.Errorf("the cancel socket got %q", stray)
	}
}
