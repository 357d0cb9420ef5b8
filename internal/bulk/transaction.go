package bulk

import (
	"bytes"
	"errors"

	"pgsluice/internal/engine"
	"pgsluice/internal/link"
	"pgsluice/internal/script"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/statement"
)

// This file sees every message before any accelerator does. It has the engine
// check its deferred keys ahead of whatever would make Postgres check its own.
// If it ever misses a commit, the tripwire fails that commit.

// watchTransaction is the session's first look at a message.
func (c *connection) watchTransaction(h wire.Header) (handled bool, err error) {
	s, e, all := c.session, c.engine, &c.controls
	if (e.Owes() || e.ConstraintsSet()) && s.State().Idle() {
		e.EndTransaction()
	}
	if handled, err := c.watchBatches(h); handled || err != nil {
		return handled, err
	}
	switch h.Type {
	case wire.Query:
		return c.watchQuery(h)
	case wire.Parse:
		return false, c.noteParse(h)
	case wire.Sync, wire.FunctionCall:
		return c.beforeImplicitCommit(h)
	case wire.Bind, wire.Execute, wire.Close:
	default:
		return false, nil
	}
	if len(all.statements)+len(all.portals) == 0 {
		return false, nil
	}
	body, err := s.Prefix(h)
	if err != nil {
		return false, err
	}
	switch first, rest, _ := wire.CutString(body); {
	case h.Type == wire.Bind:
		name, _, _ := wire.CutString(rest)
		st, err := c.lookUpControl(all.statements, name)
		if err != nil {
			return false, err
		}
		all.set(&all.portals, first, st)
		if st.Freezes && e.Owes() { // an accelerated COPY takes its Execute along with its Bind
			e.LiftTripwires()
		}
	case h.Type == wire.Execute:
		st, err := c.lookUpControl(all.portals, first)
		if err != nil {
			return false, err
		}
		if st.Kind == script.Plain && all.overflowed {
			st.Kind = script.Unreadable
		}
		return c.before(h, st, true)
	case bytes.HasPrefix(first, []byte("S")):
		all.set(&all.statements, first[1:], script.Statement{})
	case len(first) > 0:
		all.set(&all.portals, first[1:], script.Statement{})
	}
	return false, nil
}

// lookUpControl waits to learn what a name means, where a doubt would have keys checked early.
func (c *connection) lookUpControl(names map[string]control, name []byte) (_ script.Statement, err error) {
	if c.engine.Owes() && c.controls.awaited(names, name) {
		_, err = c.session.Wait()
	}
	return c.controls.lookUp(names, name), err
}

func (c *connection) noteParse(h wire.Header) error {
	s := c.session
	body, whole, err := s.Inspect(h)
	if err != nil {
		return err
	}
	parse, _ := wire.ViewParse(body)
	var st script.Statement
	if !script.StartsPlain(parse.SQL) {
		st, _ = script.Next(parse.SQL, 0, s.Settings().StandardStrings)
		if !whole {
			st.Kind = script.Unreadable
		}
	}
	c.controls.set(&c.controls.statements, parse.Name, st)
	return nil
}

func (c *connection) watchQuery(h wire.Header) (handled bool, err error) {
	s, e := c.session, c.engine
	body, whole, err := s.Inspect(h)
	if err != nil {
		return false, err
	}
	sql, _, _ := wire.CutString(body)
	alone := bytes.IndexByte(bytes.TrimRight(sql, "; \t\r\n"), ';') < 0
	if whole && alone && script.StartsPlain(sql) {
		return c.beforeImplicitCommit(h)
	}
	if !whole || !s.Settings().ASCIISafe() && !statement.IsASCII(sql) {
		if !whole || script.MentionsConstraints(sql) {
			e.DoubtConstraints()
		}
		if !e.Owes() {
			return false, nil
		}
		return c.beforeUnreadQuery(h, sql, whole)
	}
	if !c.inScript && !alone {
		if handled, err := c.interceptScript(h, sql); handled || err != nil {
			return handled, err
		}
	}
	if e.Owes() && !alone && script.CommitsAfterRollback(sql, s.Settings().StandardStrings, c.controls.resolve, c.controls.rollbackFinder()) {
		if handled, err := c.refuseBlindCommit(h); handled || err != nil {
			return handled, err
		}
	}
	if handled, err := c.beforeImplicitCommit(h); handled || err != nil {
		return handled, err
	}
	ended := false // the transaction that the keys belong to
	for st, ok := script.Next(sql, 0, s.Settings().StandardStrings); ok; st, ok = script.Next(sql, st.End, s.Settings().StandardStrings) {
		if st.Kind == script.Begin {
			c.beginEnd = s.Client.Position() + int64(h.Size)
		}
		if ended {
			c.noteModes(c.controls.resolve(st))
		} else if handled, err := c.before(h, st, st.Start == 0); handled || err != nil {
			return handled, err
		}
		ended = ended || st.Kind == script.Commit || st.Kind == script.Rollback
	}
	return false, nil
}

// beforeUnreadQuery checks the keys early, and sees to it that the Query does not undo that.
func (c *connection) beforeUnreadQuery(h wire.Header, sql []byte, whole bool) (handled bool, err error) {
	if c.controls.rollbackFinder().Found(sql) {
		if handled, err := c.refuseBlindCommit(h); handled || err != nil {
			return handled, err
		}
	}
	if handled, err = c.settle(h, engine.Occasion{}); !handled && !whole && c.engine.ChecksCanBeUndone() {
		c.session.Screen(c.controls.rollbackFinder().Found)
	}
	return handled, err
}

// refuseBlindCommit is for a Query that goes whole, and may commit after a rollback to a savepoint.
func (c *connection) refuseBlindCommit(h wire.Header) (handled bool, err error) {
	state, err := c.session.Wait()
	if err != nil || state.Skipping || state.CopyIn || state.Idle() || !c.engine.ChecksCanBeUndone() {
		return false, err
	}
	return c.failMessage(h, c.engine.RefuseBlindCommit(), false)
}

// beforeImplicitCommit is for a message that ends any transaction but a block.
func (c *connection) beforeImplicitCommit(h wire.Header) (handled bool, err error) {
	if !c.engine.Owes() || c.engine.OwesInBlock() {
		return false, nil
	}
	if _, err := c.session.Wait(); err != nil || c.engine.OwesInBlock() { // a BEGIN may have been on its way
		return false, err
	}
	return c.settle(h, engine.Occasion{Due: h.Type == wire.Sync})
}

// before comes ahead of the message h, which runs st. Unless that is next, other statements run first.
func (c *connection) before(h wire.Header, st script.Statement, next bool) (handled bool, err error) {
	e := c.engine
	st = c.controls.resolve(st)
	switch {
	case !e.Owes():
	case st.Kind == script.Commit:
		handled, err = c.settleToCommit(h, next)
	case st.Kind == script.SetConstraints && !st.Deferred:
		handled, err = c.settle(h, engine.Occasion{Due: next && st.Names == nil, Names: st.Names, Timed: true})
	case st.Kind == script.Unreadable, !e.OwesInBlock() && (st.Kind == script.Call || st.Kind == script.Define): // they may commit
		handled, err = c.settle(h, engine.Occasion{})
	case st.Kind == script.Define:
		handled, err = c.whenIdle(h, e.GuardPartitions, false)
	case st.Freezes:
		e.LiftTripwires()
	}
	if !handled {
		c.noteModes(st)
	}
	return handled, err
}

func (c *connection) noteModes(st script.Statement) {
	switch e := c.engine; {
	case st.Kind == script.SetConstraints:
		e.SetConstraints(st.Names, st.Deferred)
	case st.Kind == script.Commit || st.Kind == script.Rollback:
		e.ResetConstraints()
	case st.Kind == script.Unreadable, st.Dynamic, st.Kind == script.RollbackTo && e.ConstraintsSet():
		e.DoubtConstraints()
	}
}

func (c *connection) settle(h wire.Header, occasion engine.Occasion) (handled bool, err error) {
	return c.whenIdle(h, func() error { return c.engine.Settle(occasion) }, false)
}

func (c *connection) settleToCommit(h wire.Header, next bool) (handled bool, err error) {
	return c.whenIdle(h, func() error { return c.engine.Settle(engine.Occasion{Due: next}) }, next)
}

// whenIdle runs a step of the engine's once the server has answered all before
// h. If the step fails, that is h's error. A commit that fails also ends the transaction.
func (c *connection) whenIdle(h wire.Header, step func() error, commits bool) (handled bool, err error) {
	s := c.session
	state, err := s.Wait()
	if err != nil || !state.Usable() || state.Idle() || !c.engine.Owes() {
		return false, err
	}
	return c.failMessage(h, step(), commits)
}

// failMessage takes the outcome of the engine's work ahead of the message h.
func (c *connection) failMessage(h wire.Header, err error, commits bool) (handled bool, _ error) {
	s := c.session
	s.CountAsServerTime()
	failure, failed := errors.AsType[*engine.Failure](err)
	if !failed {
		return false, err
	}
	s.Emit(wire.ErrorResponse, failure.Report)
	if commits {
		s.Send(wire.Sync, quietly)
		s.SendQuery(quietly.Handler, "ROLLBACK")
	}
	switch h.Type {
	case wire.Query, wire.FunctionCall:
		s.Send(wire.Sync, quietly)
		c.dropUnnamed()
		s.Send(wire.Sync, link.Route{})
		return true, s.Skip(h)
	case wire.Execute, wire.Bind, wire.Parse, wire.Describe:
		if err := c.engine.SkipToSync(); err != nil {
			return true, err
		}
	}
	return true, errors.Join(s.Pass(h, nil), s.FlushClient())
}

// dropUnnamed does what a Query would have done to the unnamed statement and portal.
func (c *connection) dropUnnamed() {
	c.session.ForgetUnnamed()
	c.session.SendClose(quietly, 'S', "")
	c.session.SendClose(quietly, 'P', "")
}

// Wake implements session.Waker. An idle connection keeps nothing of its last transaction.
func (c *connection) Wake() error {
	if c.engine.Owes() {
		c.session.WakeWhenIdle() // first, or the moment could be missed
		if c.session.State().Idle() {
			c.engine.EndTransaction()
		}
	}
	return c.explain()
}

// Release implements session.Releaser.
func (c *connection) Release() { c.engine.Release() }
