package proxy_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/proxy"
)

// load copies orders through a proxy inside this process. The proxy reaches
// the server with database's own TLS settings.
func load(ctx context.Context, database *pgx.ConnConfig, orders [][]any) (err error) {
	dir, err := os.MkdirTemp("", "load-") // Mode 0700 keeps other users off the socket.
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	p, err := proxy.New(ctx, proxy.Config{Listen: dir + ":5432", UpstreamConfig: &database.Config})
	if err != nil {
		return err
	}
	go p.Serve()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		err = errors.Join(err, p.Shutdown(ctx))
	}()

	proxied := database.Copy()
	proxied.Host, proxied.Port, proxied.TLSConfig, proxied.Fallbacks = dir, 5432, nil, nil
	conn, err := pgx.ConnectConfig(ctx, proxied)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.CopyFrom(ctx, pgx.Identifier{"orders"}, []string{"id", "customer_id"}, pgx.CopyFromRows(orders))
	return err
}

func TestManualsExampleIsAccelerated(t *testing.T) {
	source, sourceErr := os.ReadFile("example_test.go")
	page, pageErr := os.ReadFile("../docs/embedding.md")
	_, example, _ := strings.Cut(string(page), "```go\n")
	example, _, found := strings.Cut(example, "```")
	if !found || !strings.Contains(string(source), example) {
		t.Errorf("the manual's example is not the one in this file: %v", errors.Join(sourceErr, pageErr))
	}

	db := testdb.New(t, `CREATE TABLE customers (id int PRIMARY KEY); INSERT INTO customers VALUES (1);
		CREATE TABLE orders (id int, customer_id int REFERENCES customers)`)
	conn := testdb.Connect(t, db.URL())
	orders := make([][]any, 50000) // enough to pay on a busy machine too
	for i := range orders {
		orders[i] = []any{i, 1}
	}
	if err := load(t.Context(), conn.Config(), orders); err != nil {
		t.Fatal(err)
	}
	var stored int
	if err := conn.QueryRow(t.Context(), "SELECT count(*) FROM orders").Scan(&stored); err != nil || stored != len(orders) {
		t.Errorf("stored %d rows: %v", stored, err)
	}
	if checks := harness.TakeChecks(t, db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("the load was not accelerated: %+v", checks)
	}
}

// pgx, connecting directly with the same settings, is the oracle.
func TestManualsExampleKeepsTheCallersTLS(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1 and not localhost
	web.Close()
	key, err := x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey)
	files := &pgtest.TLSFiles{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err = errors.Join(err, os.WriteFile(ca, files.Cert, 0o600)); err != nil {
		t.Fatal(err)
	}
	const setup = `CREATE FUNCTION encrypted() RETURNS bool LANGUAGE sql AS 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
		CREATE TABLE orders (id int, customer_id int, tls bool DEFAULT encrypted())`
	secure, plain := testdb.NewOn(t, testdb.Private(t, pgtest.Options{TLS: files}), setup), testdb.New(t, setup)
	for id, c := range []struct {
		db             *testdb.DB
		settings, want string
	}{
		{secure, "sslmode=verify-full sslrootcert=" + ca, "true"},
		{secure, "sslmode=verify-full host=localhost sslrootcert=" + ca, "fails"},
		{secure, "sslmode=verify-full", "fails"},
		{secure, "sslmode=prefer", "true"},
		{secure, "sslmode=allow", "false"},
		{secure, "sslmode=disable", "false"},
		{secure, "host=" + secure.Server.SocketDir, "false"},
		{plain, "sslmode=verify-full sslrootcert=" + ca, "fails"},
		{plain, "sslmode=require", "fails"},
		{plain, "sslmode=prefer", "false"},
	} {
		s := c.db.Server
		config, err := pgx.ParseConfig(fmt.Sprintf("host=%s port=%d user=%s password=%s dbname=%s %s", pgtest.Host, s.Port, s.User, s.Password, c.db.Name, c.settings))
		if err != nil {
			t.Fatal(err)
		}
		direct, proxied := "fails", "fails"
		if conn, err := pgx.ConnectConfig(t.Context(), config); err == nil {
			_ = conn.QueryRow(t.Context(), "SELECT encrypted()::text").Scan(&direct)
			_ = conn.Close(t.Context())
		}
		if load(t.Context(), config, [][]any{{id, 1}}) == nil {
			proxied = "no row"
			_ = c.db.Connect(t).QueryRow(t.Context(), "SELECT tls::text FROM orders WHERE id = $1", id).Scan(&proxied)
		}
		if direct != c.want || proxied != c.want {
			t.Errorf("%s: TLS is %s directly and %s through the proxy, want %s", c.settings, direct, proxied, c.want)
		}
	}
}
