package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/internal/upsert"
	"pgsluice/internal/worth"
)

// Mode says how much the proxy does beyond relaying.
type Mode string

// The modes.
const (
	ModeOn      Mode = "on"      // accelerate
	ModeObserve Mode = "observe" // give verdicts and change nothing
	ModeOff     Mode = "off"     // only relay and trace
)

// What a zero in Config stands for.
const (
	DefaultListen         = "127.0.0.1:6543"
	DefaultMinRows        = worth.DefaultFloor
	DefaultMinUpserts     = upsert.DefaultMinUses
	DefaultMemoryBudget   = 64 << 20
	DefaultInspectLimit   = 16 << 20
	DefaultMaxConnections = 5000
	DefaultLoginTimeout   = 30 * time.Second
)

const (
	maxMinUpserts   = 1_000_000
	maxInspectLimit = 1 << 30 // the largest message that PostgreSQL accepts
)

// Config has a field for each flag of "pgsluice serve", which
// docs/configuration.md describes. Only Upstream, or UpstreamConfig, is required.
type Config struct {
	Listen   string
	Upstream string
	Admin    string // empty for no HTTP listener

	// UpstreamConfig gives the server's address and TLS settings as pgx holds
	// them, in place of the other Upstream fields. Nothing else of it is used.
	UpstreamConfig *pgconn.Config

	// AdminToken is asked of every HTTP request but the health checks. If it is
	// empty, one is made and logged, and our own user on loopback needs none.
	AdminToken string

	Mode             Mode
	MinRows          int
	MinUpserts       int
	Include, Exclude []string
	Vouch            []string
	Notices          bool

	TLSCert, TLSKey  string
	TLSRequired      bool
	UpstreamSSLMode  string
	UpstreamCA       string
	UpstreamCert     string
	UpstreamKey      string
	TerminateSCRAM   bool
	AllowFrom        []string
	AllowPlaintext   bool
	AllowRemoteTrust bool

	// Admit, if set, is asked before each login. An error refuses it, and is
	// shown to the client. Admit must not read from or write to the connection.
	Admit func(client net.Conn) error

	MemoryBudget   int64
	TempDir        string
	InspectLimit   int
	MaxConnections int
	LoginTimeout   time.Duration

	// DrainDelay is how long Shutdown goes on accepting logins after /readyz fails.
	DrainDelay time.Duration

	Logger        *slog.Logger // nil discards
	SlowStatement time.Duration
	NoTracing     bool
	Monitor       string // a libpq connection string; empty samples no waits
	Version       string
}

func (c Config) withDefaults() Config {
	c.Listen = cmp.Or(c.Listen, DefaultListen)
	c.Mode = cmp.Or(c.Mode, ModeOn)
	c.MinRows = cmp.Or(c.MinRows, DefaultMinRows)
	c.MemoryBudget = cmp.Or(c.MemoryBudget, DefaultMemoryBudget)
	c.InspectLimit = cmp.Or(c.InspectLimit, DefaultInspectLimit)
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.LoginTimeout = cmp.Or(c.LoginTimeout, DefaultLoginTimeout)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c
}

// CheckLimits reports the first number or duration that is out of range. A zero
// never is. New calls it, before the checks that need files or the network.
func (c Config) CheckLimits() error {
	switch {
	case c.MinRows < 0:
		return errors.New("--min-rows must be at least 1")
	case c.MinUpserts < 0 || c.MinUpserts > maxMinUpserts:
		return fmt.Errorf("--min-upserts must be from 1 to %d", maxMinUpserts)
	case c.MaxConnections < 0:
		return errors.New("--max-connections must be at least 1")
	case c.MemoryBudget < 0:
		return errors.New("--memory-budget must be more than 0")
	case c.InspectLimit < 0 || c.InspectLimit > maxInspectLimit:
		return errors.New("--inspect-limit must be more than 0 and at most 1GiB")
	case c.LoginTimeout < 0:
		return errors.New("--login-timeout must be more than 0")
	case c.DrainDelay < 0:
		return errors.New("--drain-delay cannot be negative")
	case c.SlowStatement < 0:
		return errors.New("--slow-statement cannot be negative")
	}
	return nil
}

func (c Config) check() error {
	if err := c.CheckLimits(); err != nil {
		return err
	}
	switch {
	case c.Mode != ModeOn && c.Mode != ModeObserve && c.Mode != ModeOff:
		return fmt.Errorf("--mode %q: want on, observe or off", c.Mode)
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.TLSRequired && c.TLSCert == "":
		return errors.New("--tls-required needs --tls-cert and --tls-key")
	case c.TLSRequired && c.AllowPlaintext:
		return errors.New("--tls-required and --allow-plaintext contradict each other")
	case c.TLSRequired && isSocket(c.Listen):
		return errors.New("--tls-required needs a TCP address for --listen: clients use no TLS on a Unix socket")
	case c.AdminToken != strings.TrimSpace(c.AdminToken):
		return errors.New("--admin-token begins or ends with white space, which a header cannot carry")
	case c.TerminateSCRAM && c.TLSCert == "":
		return errors.New("--terminate-scram needs --tls-cert and --tls-key: passwords are taken only over TLS")
	case c.TempDir != "":
		return checkTempDir(c.TempDir)
	}
	return nil
}

// checkTempDir finds out now, and not in the middle of the first load that spills.
func checkTempDir(dir string) error {
	file, err := os.CreateTemp(dir, "pgsluice-")
	if err != nil {
		return fmt.Errorf("--temp-dir must be a writable directory: %w", err)
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}
