// Package engine runs a load with Postgres's key triggers off, and does their
// work itself, inside the client's own transaction. It knows nothing of how
// the load arrived, and sends the client nothing.
//
// The safety argument is docs/safety.md. Its code is Bracket.Run and the package gate.
package engine

import (
	"bytes"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"pgsluice/fkcache"
	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/deferred"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/keyset"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// Config holds the operator's choices.
type Config struct {
	Observe bool // give verdicts, but change nothing
	Tables  rewrite.TableFilter
	Vouched catalog.Vouched
	Budget  *keyset.Budget
}

// maxRemembered bounds the roles and the databases that the Engine knows about.
const maxRemembered = 4096

// Engine holds what all connections share.
type Engine struct {
	config Config
	cache  *fkcache.Cache

	setRefusals  *lru.Cache[roleKey, time.Time]         // when each role was last refused SET
	codeSearches *lru.Cache[string, catalog.CodeSearch] // by database
}

// New returns an Engine with an empty cache.
func New(config Config) *Engine {
	e := &Engine{config: config, cache: fkcache.New()}
	e.setRefusals, _ = lru.New[roleKey, time.Time](maxRemembered) // fails only for a size below 1
	e.codeSearches, _ = lru.New[string, catalog.CodeSearch](maxRemembered)
	return e
}

// Conn is the Engine's state for one connection. It belongs to the client's goroutine.
type Conn struct {
	// OnHandBack is told of each table whose kept keys go back to Postgres.
	OnHandBack func(table string)

	engine   *Engine
	link     *link.Link
	database string
	major    int

	// environment is the last one read. It only predicts: each guard reads it again.
	environment catalog.Environment
	// reconfigured is set after a command that may have changed the role or a setting.
	reconfigured     atomic.Bool
	preferencesKnown atomic.Bool

	triggers gate.Triggers
	run      run
	ledger   deferred.Ledger
	ending   func() bool // see EndsIf
	// savepoints counts those that the transaction's deletes have made.
	savepoints int
	handedBack bool
}

// Attach returns the Conn for a connection that has just logged in.
func (e *Engine) Attach(to *link.Link, database string, major int) *Conn {
	c := &Conn{engine: e, link: to, database: database, major: major}
	c.reconfigured.Store(true)
	to.Server.SetVeto(func(kind byte) bool {
		if kind == wire.Sync {
			return c.triggers.Forbids(gate.Sync)
		}
		return c.triggers.Forbids(gate.Plain)
	})
	return c
}

// Environment returns the connection's settings as last read.
func (c *Conn) Environment() *catalog.Environment { return &c.environment }

// CommandDone takes the tag of each command that the client completes, and reports whether
// it may have changed a setting, a right or a definition. Any goroutine may call it.
func (c *Conn) CommandDone(tag []byte) bool {
	c.ledger.CommandDone(tag)
	verb, _, _ := bytes.Cut(tag, []byte(" "))
	switch string(verb) {
	case "SET", "RESET", "DISCARD", "GRANT", "REVOKE", "ALTER", "DROP":
		c.reconfigured.Store(true)
		c.preferencesKnown.Store(false)
		return true
	}
	return string(verb) == "CREATE"
}

// Release gives back all that the Conn holds, once its connection has ended.
func (c *Conn) Release() {
	c.ledger.Drop()
	c.abandonRun()
}
