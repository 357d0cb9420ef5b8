// Package bulk finds loads among a client's messages, and carries them to the
// engine and their replies back. Start at try, in attempt.go.
package bulk

import (
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine"
	"pgsluice/internal/keyset"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/statement"
)

// Config holds the operator's choices.
type Config struct {
	Observe bool // give verdicts, but change nothing
	MinRows int
	Slow    time.Duration // from which a DELETE, DO or CALL gets a verdict; 0 means a second
	Tables  rewrite.TableFilter
	Vouched catalog.Vouched
	Notices bool // send every client its verdicts
	Budget  *keyset.Budget
}

// Accelerator holds what all connections share.
type Accelerator struct {
	config    Config
	shared    *engine.Engine
	histories *histories
}

// NewAccelerator returns an Accelerator with empty caches.
func NewAccelerator(config Config) *Accelerator {
	shared := engine.New(engine.Config{Observe: config.Observe, MinRows: config.MinRows, Tables: config.Tables, Vouched: config.Vouched, Budget: config.Budget})
	return &Accelerator{config: config, shared: shared, histories: newHistories()}
}

// connection is the Accelerator's state for one session.
type connection struct {
	*Accelerator
	session *session.Session
	engine  *engine.Conn

	// passUntil is the position in the client's stream up to which a look ahead found too few rows.
	passUntil int64
	watchers  map[uint64]*sizeWatcher
	trickle   trickle

	meters      map[uint64]link.Watcher
	bound       boundPortal
	known       knownTables
	unexplained unexplained

	batches batches
	twins   map[*preparedLoad]*twin

	controls controls
	beginEnd int64 // the position in the client's stream after its last Query with a BEGIN
	inScript bool  // the current Query is a piece of a script
}

// Attach returns the Interceptor for a session that has not started running.
func (a *Accelerator) Attach(s *session.Session) session.Interceptor {
	c := &connection{Accelerator: a, session: s, engine: a.shared.Attach(s, s.Config.Database, s.Settings().Major)}
	c.controls, c.batches.standAfter = controls{session: s, mayBePooled: c.mayBePooled}, a.config.MinRows
	s.OnCommand(c.engine.CommandDone)
	s.OnCommand(c.known.commandDone)
	s.Watch(c.watchTransaction)
	return c
}

// Intercept implements session.Interceptor.
func (c *connection) Intercept(h wire.Header) (handled bool, err error) {
	c.expectExecute(h)
	if handled, err := c.accelerate(h); handled || err != nil {
		return handled, err
	}
	return c.watch(h)
}

func (c *connection) accelerate(h wire.Header) (handled bool, err error) {
	switch h.Type {
	case wire.Query:
		return c.interceptQuery(h)
	case wire.Bind:
		return c.interceptBind(h)
	case wire.Parse:
		return false, c.beforeParse(h)
	}
	return false, nil
}

// mayBePooled is true until the server has shown the process id that the client was given.
func (c *connection) mayBePooled() bool { return c.engine.Environment().PID != c.session.Config.PID }

// mustNotWait reports that part of the client's current batch has gone ahead
// of an outstanding ReadyForQuery. A pooler would take the server away at that
// reply, unless the batch's own Sync has reached it by then.
func (c *connection) mustNotWait() bool {
	return c.mayBePooled() && !c.engine.Standing() && c.session.State().Unsynced && c.session.AwaitsReady()
}

func dialectOf(s *session.Settings) statement.Dialect {
	return statement.Dialect{Major: s.Major, StandardStrings: s.StandardStrings, ClientEncoding: s.ClientEncoding, ServerEncoding: s.ServerEncoding}
}
