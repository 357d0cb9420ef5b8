// Package bulk finds loads among a client's messages, and carries them to the
// engine and their replies back. Start at try, in attempt.go.
package bulk

import (
	"errors"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine"
	"pgsluice/internal/keyset"
	"pgsluice/internal/session"
	"pgsluice/internal/verdict"
	"pgsluice/internal/wire"
	"pgsluice/internal/worth"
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
	config Config
	shared *engine.Engine
	policy *worth.Policy
	judge  *verdict.Judge
}

// NewAccelerator returns an Accelerator with empty caches.
func NewAccelerator(config Config) *Accelerator {
	shared := engine.New(engine.Config{Observe: config.Observe, Tables: config.Tables, Vouched: config.Vouched, Budget: config.Budget})
	judge := verdict.NewJudge(verdict.Config{MinRows: config.MinRows, Slow: config.Slow, Notices: config.Notices})
	return &Accelerator{config: config, judge: judge, shared: shared, policy: worth.New(config.MinRows, time.Now)}
}

// connection is the Accelerator's state for one session.
type connection struct {
	config   *Config
	policy   *worth.Policy
	account  *worth.Account
	session  *session.Session
	engine   *engine.Conn
	gate     gatekeeper
	verdicts *verdict.Conn

	// found is the load at the head of the client's stream, if looked is set and it has a verb.
	found  load
	looked bool
	// These are positions in the client's stream up to which a look ahead has found too few rows, or no run.
	passUntil, offeredUntil int64
	loneParseEnd            int64 // the position after the last Parse that began a batch

	shapes        *simplelru.LRU[uint64, *shape]
	trickle       trickle
	batchVerdicts map[string]*batchVerdict // by their tables' names as written
	twins         twins

	inScript bool // the current Query is a piece of a script
}

// Attach returns the Interceptor for a session that has not started running.
func (a *Accelerator) Attach(s *session.Session) session.Interceptor {
	e := a.shared.Attach(s.Link, s.Config.Database, s.Settings().Major)
	e.OnHandBack = s.Config.Trace.HandedBack
	account := a.policy.Open(s.Settings().Major)
	c := &connection{
		config: &a.config, policy: a.policy, account: account, batchVerdicts: map[string]*batchVerdict{},
		session: s, engine: e, twins: twins{session: s},
		verdicts: a.judge.Attach(s, account.MayReport),
	}
	c.gate = gatekeeper{session: s, engine: e, runEnded: c.runEnded, classifier: classifier{
		session: s, engine: e, controls: controls{session: s, byName: map[string]control{}},
	}}
	c.shapes, _ = simplelru.NewLRU[uint64, *shape](maxShapes, nil) // fails only for a size below 1
	s.OnCommand(func(tag []byte) {
		if c.gate.classifier.commandDone(tag); e.CommandDone(tag) {
			c.account.Reconfigured()
		}
	})
	s.Watch(c.first)
	return c
}

// first sees every message before any accelerator does. Only a script's pieces and a run's batches reach the gate by another way.
func (c *connection) first(h wire.Header) (handled bool, err error) {
	c.engine.ForgetIfIdle()
	if c.looked = false; c.account.KeepsKeys() && !c.engine.KeepsKeys() {
		c.account.Settled(c.engine.TakeHandBack())
	}
	if handled, err := unlessAnswered(c.offerToRun(h)); handled || err != nil {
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
	if handled, err := unlessAnswered(c.accelerate(h)); handled || err != nil {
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
	l, found := &c.found, c.looked && c.found.outline.Verb != statement.NotALoad
	switch {
	case h.Type == wire.Parse:
		return false, c.beforeParse(h)
	case c.session.Client.Position() < c.passUntil && !c.inScript:
		return false, nil
	case !c.looked:
		found, err = c.find(h, l)
	}
	if !found || err != nil {
		return false, err
	}
	if l.deletes() {
		return c.offerDelete(l)
	}
	// A pipeline that must not wait yet is looked at again further on.
	if l.rows != statement.UnknownRows && (l.rows < c.config.MinRows || l.prepared != nil && l.several && c.mustNotWait()) {
		c.passSmall(l)
		return false, nil
	}
	if l.shape == nil {
		if err := c.weigh(l, false); err != nil {
			return true, err
		}
	}
	return c.follow(l)
}

func unlessAnswered(handled bool, err error) (bool, error) {
	if errors.Is(err, errAnswered) {
		return true, nil
	}
	return handled, err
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
