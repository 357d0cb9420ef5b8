package engine

import (
	"errors"
	"strings"

	"pgsluice/internal/engine/cascade"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
)

const (
	deleteSavepoint = "pgsluice_delete"

	// More than 64 written savepoints in one transaction slow the whole server. A DELETE that
	// cannot yield gets one only while they are plenty: it turns a concurrent change to the catalogs into a native run.
	maxSavepoints   = 48
	spareSavepoints = 8
)

// Undone is the error of a Bracket whose DELETE has left no trace, and must now be forwarded.
type Undone struct{ Why *reason.Decline }

func (u *Undone) Error() string { return u.Why.Sentence() }

// childCheck is the obligation of deleted rows: none has a child left.
type childCheck struct {
	bracket *Bracket
	cascade cascade.Cascade
	undo    recovery
}

// admitDelete finds what the role may do along each key, and how the DELETE could be undone.
func (g *guard) admitDelete() *reason.Decline {
	b, graph := g.bracket, g.bracket.plan.Referrers
	limits := graph.Permit(b.terms.ReferrerRights, g.conn.environment.LogicalSlot, g.conn.engine.config.Tables.Allows)
	if why := graph.Hopeless(limits); why != nil {
		return why
	}
	undo, mayYield := g.recovery, graph.MayYield(limits)
	if undo == bySavepoint && (g.conn.savepoints >= maxSavepoints || g.conn.savepoints >= spareSavepoints && !mayYield) {
		undo = impossible
	}
	if mayYield && undo == impossible {
		return reason.CannotUndo.Because("")
	}
	b.children = &childCheck{bracket: b, undo: undo, cascade: cascade.Cascade{
		Driver: b.Driver, Trace: b.load.Trace, Facts: b.facts, Graph: graph, Limits: limits, Budget: g.conn.engine.config.Budget, Triggers: b.switchWithin,
	}}
	return nil
}

// switchWithin is for a step of the obligation's. The bracket stays open.
func (b *Bracket) switchWithin(on bool) {
	value := driver.Replica
	if on {
		value = b.conn.environment.ReplicationRole
	}
	b.Driver.Switch(&b.conn.environment, value)
}

// begin comes before the tripwire and the switch, so that a rollback takes those too.
func (c *childCheck) begin() {
	if c.undo == bySavepoint {
		c.bracket.conn.savepoints++
		c.bracket.Driver.Queue(driver.Statement{SQL: "SAVEPOINT " + deleteSavepoint})
	}
}

func (c *childCheck) addRow(_ driver.Mark, hidden [][]byte) { c.cascade.AddRow(hidden) }
func (c *childCheck) spared() int64                         { return c.cascade.Spared }
func (c *childCheck) close()                                { c.cascade.Close() }

// discharge takes the fingerprint last, when every table that was written is locked against new keys and triggers.
func (c *childCheck) discharge() error {
	b := c.bracket
	if err := b.Driver.Wait(); err != nil {
		return err
	}
	steps := b.steps()
	if err := c.cascade.Run(steps); err != nil {
		return err
	}
	steps.Restore()
	unchanged := false
	b.Driver.QueueCatalogQuery(&b.conn.environment, driver.Fingerprint(b.facts, func(now string) { unchanged = now == b.facts.Changeable.Value }))
	b.switchOn()
	if err := b.Driver.Wait(); err != nil {
		return err
	}
	if !unchanged {
		return &cascade.Yield{Why: reason.CatalogChanging.Because("")}
	}
	if c.undo == bySavepoint {
		b.Driver.Queue(driver.Statement{SQL: "RELEASE " + deleteSavepoint})
	}
	c.undo = impossible
	return nil
}

// retreat takes the error that has stopped a DELETE. Unless that would have struck
// the client's statement too, it undoes everything, so that Postgres can make the error or succeed.
func (b *Bracket) retreat(cause error) error {
	c := b.children
	if c == nil {
		return cause
	}
	yield, yielded := errors.AsType[*cascade.Yield](cause)
	failure, failed := errors.AsType[*driver.Failure](cause)
	switch {
	case yielded && c.undo == impossible:
		return b.Driver.FailWith(driver.ErrRulesChanged)
	case !yielded && !failed || c.undo == impossible:
		return cause
	}
	own := failed && interrupts(failure.Report)
	if own && c.undo == byRestart {
		return cause
	}
	// A failure in a savepoint would leave the transaction's other locks held, so that is undone too.
	if err := c.rollBack(); err != nil {
		return err
	}
	switch {
	case own:
		return cause
	case b.Driver.Cancelled():
		return b.Driver.FailWith(wire.Cancelled)
	case failed:
		yield = &cascade.Yield{Why: reason.DeleteRefused.Because("SQLSTATE " + failure.Report.Code())}
	}
	b.phase.enter(undone)
	return &Undone{yield.Why}
}

// interrupts reports a cancel, a timeout or a deadlock.
func interrupts(report wire.Report) bool {
	code := report.Code()
	return strings.HasPrefix(code, "57") || code == "40P01" || code == "55P03"
}

func (c *childCheck) rollBack() error {
	b, conn := c.bracket, c.bracket.conn
	state, err := conn.link.Server.Wait()
	if err != nil {
		return err
	}
	b.Driver.Forgive()
	if state.Skipping {
		conn.forfeitRun()
		conn.link.Server.Send(wire.Sync, link.Route{Handler: b.Driver.Quiet()})
		conn.triggers = gate.InBracket
	}
	var undo []string
	switch {
	case c.undo == bySavepoint:
		undo = []string{"ROLLBACK TO " + deleteSavepoint, "RELEASE " + deleteSavepoint}
	case !state.Skipping: // without the BEGIN the server would log a warning
		undo = []string{"BEGIN", "ROLLBACK"}
	}
	for _, sql := range undo {
		b.Driver.Queue(driver.Statement{SQL: sql})
	}
	if err := b.Driver.Wait(); err != nil {
		return err
	}
	if b.switchedOff, conn.triggers = false, gate.On; c.undo == byRestart {
		b.load.Source.Restarted()
	}
	return nil
}

// Cascaded returns what a DELETE's keys have done to each table.
func (b *Bracket) Cascaded() []cascade.Change {
	if b.children == nil || b.phase != released {
		return nil
	}
	return b.children.cascade.Changes()
}
