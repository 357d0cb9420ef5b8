package bulk

import (
	"errors"

	"pgsluice/internal/engine"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
)

// gatekeeper holds each of the client's messages until the engine has taken the gate's steps for it.
type gatekeeper struct {
	session    *session.Session
	engine     *engine.Conn
	classifier classifier
	// runEnded is told whether the transaction has failed along with it.
	runEnded func(failed bool)
}

// admit reports handled if a step has failed, which is then the message's own error.
func (g *gatekeeper) admit(h wire.Header) (handled bool, err error) {
	class, err := g.classifier.classify(h)
	if err != nil {
		return false, err
	}
	if handled, err = g.before(h, class); handled || err != nil || !g.engine.KeepsKeys() {
		return handled, err
	}
	if class.endsAt > 0 { // the server's tags must confirm what was read
		fate := g.session.Follow()
		g.engine.EndsIf(func() bool { return fate.Endings() >= class.endsAt })
	}
	if class.screen != nil && g.engine.KeysCanBeOwedAgain() {
		g.session.Server.Screen(class.screen.Found)
	}
	return false, nil
}

// admitAs is admit for a load, whose class the caller knows.
func (g *gatekeeper) admitAs(h wire.Header, m gate.Message) (handled bool, err error) {
	g.classifier.skip(h)
	return g.before(h, class{message: m})
}

func (g *gatekeeper) before(h wire.Header, c class) (handled bool, err error) {
	s, inRun := g.session, g.engine.InRun()
	if !inRun && !g.engine.KeepsKeys() {
		return false, nil
	}
	simple := h.Type == wire.Query || h.Type == wire.FunctionCall
	if state := s.Server.State(); simple && state.Unsynced && state.Usable() {
		err = g.engine.CatchTimeout()
	}
	if c.commits = c.commits && err == nil; err == nil {
		err = g.engine.Before(c.message, simple || h.Type == wire.Sync)
	}
	if s.Client.CountAsServerTime(); c.several {
		s.Turns.Insist(false)
	}
	if inRun && !g.engine.InRun() {
		g.runEnded(err != nil)
		if state := s.Server.State(); h.Type == wire.FunctionCall && err == nil && state.InBlock && state.Usable() {
			s.Server.Send(wire.Sync, driver.Ignore) // Odyssey hangs up on a call that follows requests of ours without one
		}
	}
	if failure, failed := errors.AsType[*driver.Failure](err); failed {
		return true, g.fail(h, failure, c.commits)
	}
	return false, err
}

// fail answers a message with the failure. A commit that fails also ends the transaction.
func (g *gatekeeper) fail(h wire.Header, failure *driver.Failure, commits bool) error {
	s := g.session
	s.Output.Emit(wire.ErrorResponse, failure.Report)
	if commits {
		s.Server.Send(wire.Sync, driver.Ignore)
		if err := leaveBlock(s); err != nil {
			return err
		}
	}
	switch h.Type {
	case wire.Query, wire.FunctionCall:
		s.Server.Send(wire.Sync, driver.Ignore)
		dropUnnamed(s)
		s.Server.Send(wire.Sync, link.Route{})
		return s.Client.Skip(h)
	case wire.Execute, wire.Bind, wire.Parse, wire.Describe:
		if err := g.engine.SkipToSync(); err != nil {
			return err
		}
	}
	return errors.Join(s.Pass(h, nil), s.Output.Flush())
}

const maxRollbacks = 100

var errStillInBlock = errors.New("the server would not roll back")

// leaveBlock ends a transaction block that the client must not be left in. A cancel can strike a ROLLBACK too.
func leaveBlock(s *session.Session) error {
	for range maxRollbacks {
		if state, err := s.Server.Wait(); err != nil || state.Status == 'I' {
			return err
		}
		s.SendQuery(driver.Ignore.Handler, "ROLLBACK")
		s.Server.Send(wire.Sync, driver.Ignore)
	}
	return errStillInBlock
}

// failAsItBegan leaves the server skipping, and in a block only if the load began in one.
// An estimate and a DELETE are undone by a BEGIN and a ROLLBACK, and a cancel can come between.
func (c *connection) failAsItBegan(l *load, d *driver.Driver) error {
	if s := c.session; !l.state.InBlock && !l.state.Bound { // only a Sync shows a block of ours
		s.Server.Send(wire.Sync, driver.Ignore)
		if err := leaveBlock(s); err != nil {
			return err
		}
	}
	return d.FailTransaction()
}

// dropUnnamed does what a Query would have done to the unnamed statement and portal.
func dropUnnamed(s *session.Session) {
	s.ForgetUnnamed()
	s.Server.Discard('S', "")
	s.Server.Discard('P', "")
}
