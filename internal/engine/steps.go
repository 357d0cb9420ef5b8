package engine

import (
	"errors"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/link"
	"pgsluice/internal/script"
	"pgsluice/internal/wire"
)

var (
	errBracketOpen = errors.New("a message of the client's met an open bracket")
	errBlindCommit = wire.NewReport("ERROR", "0A000", "pgsluice: deferred keys cannot be checked between this query's ROLLBACK TO and its commit").
			With(wire.FieldHint, "Send ROLLBACK TO as a query of its own, or "+driver.OptOutHint)
)

// Before takes the steps that the gate demands ahead of a message of the client's.
// After a *driver.Failure, the transaction has failed and the server skips to the next Sync.
func (c *Conn) Before(m gate.Message, endsBatch bool) error {
	if err := c.stepTriggers(m); err != nil || !c.KeepsKeys() {
		return err
	}
	return c.stepKeys(m, endsBatch)
}

func (c *Conn) stepTriggers(m gate.Message) (err error) {
	steps, after := gate.State{Triggers: c.triggers}.Before(m, false), c.triggers.After(m)
	if steps&gate.HangUp != 0 {
		return errBracketOpen
	}
	if steps&(gate.ConfirmParse|gate.SwitchBack) != 0 {
		state := c.link.Server.State()
		if steps&gate.SwitchBack != 0 {
			state, err = c.link.Server.Wait()
		}
		switch {
		case err != nil || state.Skipping: // nothing runs before a Sync has shown whether the transaction failed
			return err
		case state.Aborted && state.Busy:
			return nil
		case state.Aborted:
			c.abandonRun()
			return nil
		}
		if err := c.leaveOrConfirm(steps); err != nil {
			c.forfeitRun()
			return err
		}
	}
	if c.triggers = after; steps&gate.EndRun != 0 {
		c.run.forget(c.link)
	}
	return nil
}

func (c *Conn) leaveOrConfirm(steps gate.Steps) error {
	d := driver.New(c.link)
	if steps&gate.SwitchBack != 0 {
		return d.Conclude(c.switchBack(d))
	}
	d.Prepared = c.run.statements
	c.run.fingerprintParse(d)
	return d.Conclude(d.Wait())
}

func (c *Conn) keySteps(m gate.Message, endsBatch bool) gate.Steps {
	return gate.State{Keys: c.ledger.Keys(), InBlock: c.ledger.InBlock, Undoable: c.ledger.Undoable()}.Before(m, endsBatch)
}

func (c *Conn) stepKeys(m gate.Message, endsBatch bool) error {
	if c.keySteps(m, endsBatch) == 0 {
		return nil
	}
	state, err := c.link.Server.Wait()
	if err != nil || state.CopyIn {
		return err
	}
	c.catchUp(state, m)
	if m == gate.Sync && state.BlockInDoubt && !c.ledger.InBlock { // it may not commit, so a proof would come too early
		m = gate.Other
	}
	d := driver.New(c.link)
	switch steps := c.keySteps(m, endsBatch); {
	case steps&gate.Refuse != 0 && !state.Skipping:
		return d.Conclude(&driver.Failure{Report: errBlindCommit, At: driver.LastResult})
	case steps&(gate.Prove|gate.HandBack) != 0 && state.Usable():
		_, err := c.settle(d, steps&gate.Prove != 0)
		return d.Conclude(err)
	}
	return nil
}

// catchUp learns from the server's replies so far whether the keys' transaction is a block, or is over.
// No query may ask that: in the next transaction it would take the snapshot ahead of a SET TRANSACTION.
func (c *Conn) catchUp(state link.State, m gate.Message) {
	c.ledger.InBlock = c.ledger.InBlock || state.InBlock
	implicitFailed := m == gate.Sync && state.Skipping && !c.ledger.InBlock && !state.BlockInDoubt
	if state.Idle() || implicitFailed || c.ending != nil && c.ending() {
		c.ledger.Drop()
	}
}

// KeepsKeys reports whether the transaction may have deferrable keys in the ledger.
func (c *Conn) KeepsKeys() bool { return c.ledger.Keys() != gate.NoKeys }

// TakeHandBack reports, once, that kept keys have gone back to Postgres.
func (c *Conn) TakeHandBack() (handedBack bool) {
	handedBack, c.handedBack = c.handedBack, false
	return handedBack
}

// settle proves the kept keys if it may and can, and otherwise hands their rows back.
func (c *Conn) settle(d *driver.Driver, prove bool) (handedBack []string, err error) {
	handedBack, err = c.ledger.Settle(d, c.link, c.major, prove)
	for _, table := range handedBack {
		if c.handedBack = true; c.OnHandBack != nil {
			c.OnHandBack(table)
		}
	}
	return handedBack, err
}

// KeysCanBeOwedAgain reports that a rollback to a savepoint could keep rows, and undo their hand-back. The server must be idle.
func (c *Conn) KeysCanBeOwedAgain() bool { return c.KeepsKeys() && c.ledger.Undoable() }

// Involves reports whether any of the names is that of a table with kept keys, or of a parent.
func (c *Conn) Involves(names []string) bool { return c.ledger.Involves(names) }

// Note takes each statement that the client sends.
func (c *Conn) Note(st script.Statement) {
	c.ledger.Modes.Note(st.Kind)
	c.ledger.RowVersions = c.ledger.RowVersions || st.RowVersion
}

// EndsIf takes a question that, once answered with yes, shows the transaction to be over.
func (c *Conn) EndsIf(over func() bool) { c.ending = over }

// ForgetIfIdle drops what was kept for a transaction that is over.
func (c *Conn) ForgetIfIdle() {
	if (c.KeepsKeys() || c.ledger.Modes.Changed() || c.savepoints > 0) && c.link.Server.State().Idle() {
		c.ledger.Drop()
		c.ledger.Modes.Reset()
		c.savepoints = 0
	}
}

// SkipToSync fails the transaction, if it has not failed, so that the server ignores all up to the next Sync.
func (c *Conn) SkipToSync() error { return driver.New(c.link).FailTransaction() }

// CatchTimeout fails, as Before does, if a timeout has been running since a Parse of the client's and is due.
// Raised at one of the gate's steps, it would make the server skip the Query that should have had it.
func (c *Conn) CatchTimeout() error {
	d := driver.New(c.link)
	c.link.Server.SendClose(link.Route{Handler: d.Quiet()}, 'P', driver.Name)
	err := d.Wait()
	if err != nil {
		c.forfeitRun()
	}
	return err
}
