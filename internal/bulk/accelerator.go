// Package bulk finds loads among a client's messages, and carries them to the
// engine and their replies back. Start at try, in attempt.go.
package bulk

import (
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine"
	"pgsluice/internal/keyset"
	"pgsluice/internal/session"
	"pgsluice/internal/verdict"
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
	config    *Config
	histories *histories
	session   *session.Session
	engine    *engine.Conn
	gate      gatekeeper
	verdicts  *verdict.Conn

	// passUntil is the position in the client's stream up to which a look ahead found too few rows.
	passUntil int64
	watchers  map[uint64]*sizeWatcher
	trickle   trickle

	batches batches
	twins   twins

	inScript bool // the current Query is a piece of a script
}

// Attach returns the Interceptor for a session that has not started running.
func (a *Accelerator) Attach(s *session.Session) session.Interceptor {
	e := a.shared.Attach(s.Link, s.Config.Database, s.Settings().Major)
	c := &connection{
		config: &a.config, histories: a.histories, session: s, engine: e, twins: twins{session: s},
		verdicts: verdict.Attach(s, verdict.Config{MinRows: a.config.MinRows, Slow: a.config.Slow}),
	}
	c.gate = gatekeeper{session: s, engine: e, runEnded: c.runEnded, classifier: classifier{
		session: s, engine: e, controls: controls{session: s, byName: map[string]control{}},
	}}
	c.batches.standAfter = a.config.MinRows
	s.OnCommand(e.CommandDone)
	s.OnCommand(c.gate.classifier.controls.commandDone)
	s.Watch(c.first)
	return c
}

// first sees every message before any accelerator does. Only a script's pieces and a run's batches reach the gate by another way.
func (c *connection) first(h wire.Header) (handled bool, err error) {
	c.engine.ForgetIfIdle()
	if handled, err := c.offerToRun(h); handled || err != nil {
		return handled, err
	}
	if h.Type == wire.Query && !c.inScript {
		if handled, err := c.interceptScript(h); handled || err != nil {
			return handled, err
		}
	}
	return c.gate.admit(h)
}

// Intercept implements session.Interceptor.
func (c *connection) Intercept(h wire.Header) (handled bool, err error) {
	c.verdicts.ExpectExecute(h)
	if handled, err := c.accelerate(h); handled || err != nil {
		return handled, err
	}
	return c.verdicts.Watch(h)
}

// Wake implements session.Waker. An idle connection keeps nothing of its last transaction.
func (c *connection) Wake() error {
	if c.engine.KeepsKeys() {
		c.session.WakeWhenIdle() // first, or the moment could be missed
		c.engine.ForgetIfIdle()
	}
	return c.verdicts.Explain()
}

// Release implements session.Releaser.
func (c *connection) Release() { c.engine.Release() }

func (c *connection) runEnded(failed bool) {
	if failed {
		c.twins.forget()
	}
	c.twins.close()
	c.finishVerdicts()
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
	return c.mayBePooled() && !c.engine.Standing() && c.session.Server.State().Unsynced && c.session.Server.AwaitsReady()
}

func dialectOf(s *session.Settings) statement.Dialect {
	return statement.Dialect{Major: s.Major, StandardStrings: s.StandardStrings, ClientEncoding: s.ClientEncoding, ServerEncoding: s.ServerEncoding}
}
