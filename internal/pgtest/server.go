package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Host is the address that every server listens on.
const Host = "127.0.0.1"

// Options adjusts a server. The zero value works.
type Options struct {
	Major       int               // 0 for DefaultMajor where micromamba can supply it, and otherwise any
	TimescaleDB bool              // uses the Tree's server, and gives every new database the extension
	Extensions  bool              // uses a server that has pgvector and PostGIS to offer
	Settings    map[string]string // for postgresql.conf; fsync is off unless set here
	HBA         []string          // pg_hba.conf lines, ahead of those that ask everyone for SCRAM
	TLS         *TLSFiles         // turns ssl on
	Progress    io.Writer         // hears of an installation; may be nil
	// Confirm, if not nil, is asked before system packages are installed.
	Confirm func(question string) bool
}

// TLSFiles holds the contents of PEM files. ClientCA may be nil.
type TLSFiles struct{ Cert, Key, ClientCA []byte }

// Server is a throw-away PostgreSQL server. It stops, and its files go, when
// this process ends. Stop, Halt, Resume and Restart must not run concurrently.
type Server struct {
	Installation
	Port           int
	User, Password string // the superuser
	SocketDir      string // also holds DataDir and the log
	DataDir        string

	stop func() error
}

// Start creates a cluster and returns once it accepts logins. The context
// bounds the start alone.
func Start(ctx context.Context, o Options) (*Server, error) {
	installation, err := o.installation(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := makeServerDir()
	if err != nil {
		return nil, err
	}
	s := &Server{
		Installation: installation, User: "postgres", Password: rand.Text(),
		SocketDir: dir, DataDir: filepath.Join(dir, "data"),
	}
	if err := s.startJanitor(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if err = s.initCluster(ctx, o); err == nil {
		err = s.startOnFreePort(ctx)
	}
	if err == nil && o.TimescaleDB {
		err = s.Exec(ctx, "template1", "CREATE EXTENSION timescaledb")
	}
	if err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func makeServerDir() (string, error) {
	parent := os.TempDir()
	// A socket's path holds about 100 bytes, and root's TMPDIR may be private.
	info, err := os.Stat(parent)
	if len(parent) > 60 || (err == nil && os.Geteuid() == 0 && info.Mode().Perm()&0o001 == 0) {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "pgsluice-pg-")
	if err != nil {
		return "", fmt.Errorf("create the server's directory (check TMPDIR): %w", err)
	}
	return dir, giveToServer(dir)
}

// startOnFreePort tries again if another process takes the port first.
func (s *Server) startOnFreePort(ctx context.Context) (err error) {
	for range 3 {
		if s.Port, err = FreePort(); err != nil {
			return err
		}
		if err = s.Resume(ctx); err == nil || !strings.Contains(err.Error(), "Address already in use") {
			break
		}
	}
	return err
}

// pgCtl waits for the action to finish. It is never interrupted: the janitor would miss a server that had only just begun.
func (s *Server) pgCtl(args ...string) *exec.Cmd {
	return serverCommand(context.Background(), s.Program("pg_ctl"), append(args, "--pgdata", s.DataDir, "--timeout=120")...)
}

// Resume starts a halted server on the same port.
func (s *Server) Resume(ctx context.Context) error {
	if out, err := s.pgCtl("start", "--log", s.logPath(), "-o", fmt.Sprint("-p ", s.Port)).CombinedOutput(); err != nil {
		return fmt.Errorf("PostgreSQL %d did not start:\n%s", s.Major, lastLines(append([]byte(s.Log()), out...)))
	}
	return ctx.Err()
}

// Halt shuts the server down in fast mode, unless it is down, and keeps its data.
func (s *Server) Halt() { _ = s.pgCtl("stop", "--mode=fast").Run() }

// Restart is Halt, then Resume.
func (s *Server) Restart(ctx context.Context) error {
	s.Halt()
	return s.Resume(ctx)
}

// Stop ends the server and removes its files. A second call does nothing.
func (s *Server) Stop() error { return s.stop() }

// PID returns the postmaster's process id, or 0 while the server is halted.
func (s *Server) PID() (pid int) {
	content, _ := os.ReadFile(filepath.Join(s.DataDir, "postmaster.pid"))
	_, _ = fmt.Sscan(string(content), &pid)
	return pid
}

func (s *Server) logPath() string { return filepath.Join(s.SocketDir, "server.log") }

// Log returns all that the server has logged.
func (s *Server) Log() string {
	content, _ := os.ReadFile(s.logPath())
	return string(content)
}

// Addr returns the server's HOST:PORT.
func (s *Server) Addr() string { return net.JoinHostPort(Host, strconv.Itoa(s.Port)) }

// URL returns the superuser's connection string for a database.
func (s *Server) URL(database string) string { return s.URLVia(s.Addr(), database) }

// URLVia is URL for a proxy at addr. It ends in a query, so "&name=value" can follow.
func (s *Server) URLVia(addr, database string) string {
	u := url.URL{Scheme: "postgres", User: url.UserPassword(s.User, s.Password), Host: addr, Path: "/" + database, RawQuery: "sslmode=disable"}
	return u.String()
}

// Exec runs SQL as the superuser on a connection of its own.
func (s *Server) Exec(ctx context.Context, database, sql string) error {
	conn, err := pgconn.Connect(ctx, s.URL(database))
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, sql).Close(), conn.Close(ctx))
}
