package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"pgsluice/internal/pgtest"
)

const database = "postgres"

// bench holds what rows share: the binary, and the servers with their fixtures.
type bench struct {
	options
	dir      string
	version  string
	baseline string // the binary of --against
	machine  machine
	servers  map[serverKind]*server
}

// serverKind says how a server differs from the standard one, which is the zero value.
type serverKind struct {
	major          int
	setting, value string
}

type server struct {
	*pgtest.Server
	database string
	admin    *pgx.Conn // direct, for set-up and checks
	version  string
	fixtures map[string]bool
}

func newBench(ctx context.Context, o options) (*bench, error) {
	dir, err := os.MkdirTemp("", "pgsluice-bench-")
	if err != nil {
		return nil, err
	}
	b := &bench{options: o, dir: dir, servers: map[serverKind]*server{}}
	if b.machine, err = describeMachine(); err == nil {
		err = b.prepareBinary(ctx)
	}
	if err == nil && o.Against != "" {
		b.baseline, err = buildCommit(ctx, o.Against, filepath.Join(dir, "baseline"))
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *bench) prepareBinary(ctx context.Context) error {
	if b.Binary == "" {
		b.Binary = filepath.Join(b.dir, "pgsluice")
		if err := buildBinary(ctx, ".", commit(ctx), b.Binary); err != nil {
			return err
		}
	}
	out, err := exec.CommandContext(ctx, b.Binary, "version").Output()
	if err != nil {
		return fmt.Errorf("%s version: %w", b.Binary, err)
	}
	b.version = strings.TrimSpace(strings.TrimPrefix(string(out), "pgsluice"))
	return nil
}

func buildBinary(ctx context.Context, source, version, binary string) error {
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-X main.version="+version, "-o", binary, "pgsluice/cmd/pgsluice")
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build pgsluice %s: %w\n%s", version, err, out)
	}
	return nil
}

// commit names what is being measured, or is empty outside git. Changes to the manual,
// which this program makes itself, do not count.
func commit(ctx context.Context) string {
	name, _ := exec.CommandContext(ctx, "git", "describe", "--tags", "--always").Output()
	changes, _ := exec.CommandContext(ctx, "git", "status", "--porcelain", "--", ":/", ":!/docs", ":!/README.md").Output()
	if len(changes) > 0 {
		return strings.TrimSpace(string(name)) + "+modified"
	}
	return strings.TrimSpace(string(name))
}

func (b *bench) close() {
	for _, s := range b.servers {
		_ = s.Stop()
	}
	_ = os.RemoveAll(b.dir)
}

// scaled applies --scale to a number of rows, but keeps a load above the proxy's threshold.
func (b *bench) scaled(rows int) int { return max(int(float64(rows)*b.Scale), min(rows, 4000)) }

// fewer applies a --scale under 1 to a number of partitions, clients or transactions.
func (b *bench) fewer(n int) int { return max(int(float64(n)*min(b.Scale, 1)), min(n, 4)) }

func (b *bench) server(ctx context.Context, kind serverKind) (*server, error) {
	kind.major = cmp.Or(kind.major, pgtest.DefaultMajor)
	if s := b.servers[kind]; s != nil {
		return s, nil
	}
	settings := map[string]string{
		"shared_buffers": "1GB", "max_wal_size": "8GB", "checkpoint_timeout": "1h",
		"autovacuum": "off", "max_locks_per_transaction": "256",
	}
	maps.Copy(settings, witnessSettings(kind.major))
	if kind.setting != "" {
		settings[kind.setting] = kind.value
	}
	started, err := pgtest.Start(ctx, pgtest.Options{Major: kind.major, Settings: settings, Progress: os.Stderr})
	if err != nil {
		return nil, err
	}
	s, err := openServer(ctx, started, database)
	if err != nil {
		return nil, errors.Join(err, started.Stop())
	}
	b.servers[kind] = s
	return s, s.exec(ctx, "CREATE EXTENSION pg_stat_statements")
}

func openServer(ctx context.Context, started *pgtest.Server, database string) (*server, error) {
	admin, err := pgx.Connect(ctx, started.URL(database)+"&default_query_exec_mode=simple_protocol")
	if err != nil {
		return nil, err
	}
	version, _, _ := strings.Cut(admin.PgConn().ParameterStatus("server_version"), " ")
	return &server{Server: started, database: database, admin: admin, version: version, fixtures: map[string]bool{}}, nil
}

// exec sends each statement as a Query of its own.
func (s *server) exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := s.admin.Exec(ctx, sql); err != nil {
			return fmt.Errorf("%.80s: %w", sql, err)
		}
	}
	return nil
}

// once builds something the first time that a row needs it.
func (s *server) once(name string, build func() error) error {
	if s.fixtures[name] {
		return nil
	}
	err := build()
	s.fixtures[name] = err == nil
	return err
}

// fixture is once for a table that should have statistics.
func (s *server) fixture(ctx context.Context, table string, build func() error) error {
	return s.once(table, func() error {
		if err := build(); err != nil {
			return err
		}
		return s.exec(ctx, "VACUUM (FREEZE, ANALYZE) "+table)
	})
}

func (s *server) expectRows(ctx context.Context, table string, want int) error {
	var got int
	if err := s.admin.QueryRow(ctx, "SELECT count(*) FROM "+table).Scan(&got); err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("%s holds %d rows, not %d", table, got, want)
	}
	return nil
}
