// Package endpoint tests what surrounds a session: logins, TLS, cancel
// requests, limits, shutdown, and life beside PgBouncer and HAProxy.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	password = "correct horse"
	// SASLprep changes the first, and refuses the second for its private-use character.
	preppedPassword   = "\u2168 lives"
	unpreppedPassword = "\u2168\ue000"

	schema = `
		CREATE TABLE p (id int PRIMARY KEY);
		INSERT INTO p SELECT generate_series(1, 3);
		CREATE TABLE c (id int, pid int REFERENCES p)`
)

var startSecureServer = sync.OnceValues(func() (*pgtest.Server, error) {
	major, err := pgtest.MajorFromEnv()
	if err != nil {
		return nil, err
	}
	ctx := context.Background()
	server, err := pgtest.Start(ctx, pgtest.Options{
		Major:    major,
		Settings: map[string]string{"wal_level": "logical"},
		TLS:      &pgtest.TLSFiles{Cert: serverIdentity.certPEM, Key: serverIdentity.keyPEM, ClientCA: authority.certPEM},
		HBA: []string{
			"host      all by_trust    127.0.0.1/32 trust",
			"host      all by_password 127.0.0.1/32 password",
			"host      all by_md5      127.0.0.1/32 md5",
			"hostssl   all by_cert     127.0.0.1/32 cert",
			"hostnossl all only_tls    127.0.0.1/32 reject",
			"hostssl   all only_plain  127.0.0.1/32 reject",
		},
	})
	if err != nil {
		return nil, err
	}
	var sql string
	for _, role := range []string{"by_trust", "by_password", "by_scram", "by_cert", "only_tls", "only_plain"} {
		sql += fmt.Sprintf("CREATE USER %s PASSWORD '%s';", role, password)
	}
	sql += fmt.Sprintf(`CREATE USER prepped PASSWORD '%s'; CREATE USER unprepped PASSWORD '%s';
		SET password_encryption = md5; CREATE USER by_md5 PASSWORD '%s'`, preppedPassword, unpreppedPassword, password)
	return server, server.Exec(ctx, "postgres", sql)
})

// secureServer offers TLS, and has a role for each way of logging in.
func secureServer(t *testing.T) *pgtest.Server {
	t.Helper()
	return must(startSecureServer())(t)
}

// must(f())(t) is f's result, or the end of the test.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

// conninfo names by_scram without TLS, unless the settings say otherwise.
func conninfo(addr, settings string) string {
	host, port, _ := net.SplitHostPort(addr)
	return fmt.Sprintf("host=%s port=%s dbname=postgres user=by_scram password='%s' sslmode=disable %s", host, port, password, settings)
}

// program prepares one of PostgreSQL's own clients, deaf to the caller's settings.
func program(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(patient(t), secureServer(t).Program(name), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	cmd.Env = append(cmd.Env, "HOME="+t.TempDir(), "LC_ALL=C")
	return cmd
}

// psql returns all that psql prints, for success and failure alike.
func psql(t *testing.T, conninfo, sql string) string {
	t.Helper()
	out, _ := program(t, "psql", "-XAtw", "-c", sql, conninfo).CombinedOutput()
	return strings.TrimSpace(string(out))
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}

func wantList(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// loginCode tries a login, and returns the SQLSTATE that refused it or "" for success.
func loginCode(t *testing.T, connString string) string {
	t.Helper()
	conn, err := pgconn.Connect(patient(t), connString)
	if err == nil {
		_ = conn.Close(patient(t))
		return ""
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return err.Error()
}

func wantLogin(t *testing.T, connString, code string) {
	t.Helper()
	if got := loginCode(t, connString); got != code {
		t.Errorf("the login gave %q, want %q", got, code)
	}
}

func dialRaw(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn := must(new(net.Dialer).DialContext(patient(t), "tcp", addr))(t)
	_ = conn.SetDeadline(time.Now().Add(harness.Patience))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func write(t *testing.T, conn net.Conn, data []byte) {
	t.Helper()
	must(conn.Write(data))(t)
}

func startup(t *testing.T, version uint32, user string) []byte {
	t.Helper()
	return harness.Encode(t, &pgproto3.StartupMessage{
		ProtocolVersion: version, Parameters: map[string]string{"user": user, "database": "postgres"},
	})
}

// wantFatal reads up to an error, which must be fatal and the last thing sent.
func wantFatal(t *testing.T, conn net.Conn, code, text string) {
	t.Helper()
	frontend := pgproto3.NewFrontend(conn, conn)
	for {
		if e, ok := must(frontend.Receive())(t).(*pgproto3.ErrorResponse); ok {
			wantText(t, e.Severity+" "+e.Code+" "+e.Message, "FATAL "+code, text)
			break
		}
	}
	if message, err := frontend.Receive(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("after the error: %v, %v; want the connection closed", message, err)
	}
}

func httpGet(t *testing.T, addr, path string) (status int, body string) {
	t.Helper()
	request := must(http.NewRequestWithContext(patient(t), http.MethodGet, "http://"+addr+path, nil))(t)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
}

// awaitSleeper waits until a backend with that application name is inside pg_sleep.
func awaitSleeper(t *testing.T, server *pgtest.Server, application string) {
	t.Helper()
	c := harness.Dial(t, server.URL("postgres"))
	defer c.Close()
	sql := fmt.Sprintf("SELECT FROM pg_stat_activity WHERE application_name = '%s' AND wait_event = 'PgSleep'", application)
	harness.Eventually(t, "the statement to start", func() bool { return len(c.MustQuery(sql).Rows()) > 0 })
}

const sleep = "SELECT pg_sleep(300)"
