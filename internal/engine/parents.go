package engine

import (
	"pgsluice/internal/engine/check"
	"pgsluice/internal/engine/deferred"
	"pgsluice/internal/engine/driver"
)

// parentCheck is the obligation of stored rows: each key has a parent, which is locked, or is in the ledger.
type parentCheck struct {
	bracket      *Bracket
	keys         *check.Keys
	check        check.Check
	keysComplete bool
}

func newParentCheck(b *Bracket) *parentCheck {
	p := &parentCheck{bracket: b, keys: check.NewKeys(b.plan, b.conn.engine.config.Budget)}
	if b.admission != nil {
		p.keys.SkipProved(&b.admission.proved, b.conn.ledger.Modes.Defers)
	}
	return p
}

func (p *parentCheck) addRow(mark driver.Mark, hidden [][]byte) { p.keys.AddStored(mark, hidden) }
func (p *parentCheck) spared() int64                            { return p.keys.Checks() }
func (p *parentCheck) close()                                   { p.keys.Close() }

func (p *parentCheck) discharge() error {
	b, c := p.bracket, &p.check
	*c = check.Check{Driver: b.Driver, Trace: b.load.Trace, Keys: p.keys, Facts: b.facts, Terms: b.terms, SwitchOn: b.switchOn}
	origin, err := p.awaitRows()
	if err != nil {
		return err
	}
	if err := c.AfterLoad(func() int64 { return b.rows }, b.conn.ledger.Modes.Defers, b.load.WholeTransaction); err != nil {
		return err
	}
	kept := false
	if b.KeepsKeys() {
		b.conn.ending = nil // the server has just shown which transaction this is
		if kept, err = b.conn.ledger.Keep(c, b.conn.engine.config.Budget, origin, b.inBlock); err != nil {
			return err
		}
	}
	if b.admission != nil {
		b.conn.run.passed(b.admission, c)
		if b.admission.origin = nil; kept && !c.Undecided {
			b.admission.origin = origin
		}
	}
	return nil
}

// awaitRows waits for the load's statements, along with all that can share their round trip.
func (p *parentCheck) awaitRows() (*deferred.Origin, error) {
	b, c := p.bracket, &p.check
	if b.admission == nil {
		b.switchOn()
	}
	// So that no lookup uses a name that is gone, or so that a batch of proved keys takes one round trip.
	unchanged := true
	c.Fingerprinted = b.load.Long || b.admission != nil && !b.admission.lookedUp
	if c.Fingerprinted {
		b.Driver.Queue(driver.Fingerprint(b.facts, func(now string) { unchanged = now == b.facts.Changeable.Value }))
	}
	var origin *deferred.Origin
	if b.admission != nil {
		origin = b.admission.origin // no savepoint comes between the batches of a run
	}
	if origin == nil && b.KeepsKeys() {
		origin = &deferred.Origin{}
		b.Driver.Queue(deferred.ReadOrigin(b.plan, origin))
	}
	c.StoreUnanswered = p.keysComplete && !c.Fingerprinted
	if !c.StoreUnanswered { // or else the check's first wait will do for both
		if err := b.Driver.Wait(); err != nil {
			return nil, err
		}
	}
	if c.Steps = b.steps(); unchanged {
		return origin, nil
	}
	_, err := c.Revise()
	return origin, err
}
