package engine

import (
	"reflect"
	"slices"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/check"
	"pgsluice/internal/engine/deferred"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/link"
	"pgsluice/rewrite"
	"pgsluice/rewrite/statement"
)

// Inside a transaction block neither a Sync nor a pooler can commit, so the
// bracket can stand open from one batch to the next, under its tripwire. The
// guard then runs once for each kind of batch. All else is as for any load:
// each batch's keys are proved, and its fingerprint taken, before its reply.

const (
	maxAdmissions = 16
	// After a pause this long the fingerprint is also taken before a batch, which then costs little beside it.
	longPause = 10 * time.Millisecond
)

// run is what holds for as long as the transaction does nothing but batches.
type run struct {
	admissions []*admission
	statements driver.Prepared
	lastBatch  time.Time // when it passed its check
	// parsed has had a constant parsed with triggers off, and no fingerprint taken since.
	parsed *admission
}

// admission is the guard's answer about one kind of batch.
type admission struct {
	read   *statement.Load
	facts  *catalog.Facts
	plan   *rewrite.Plan
	terms  rewrite.Terms
	proved check.Proved
	origin *deferred.Origin // of its rows, once the ledger has some
	// lookedUp says that the last batch had a key that was not yet proved.
	lookedUp bool
	// outdated says that the catalogs have changed since, so the guard must be asked again.
	outdated bool
	// paused says that there has been a long pause since its fingerprint was taken.
	paused bool
}

// Standing reports whether triggers are off between two batches.
func (c *Conn) Standing() bool { return c.triggers.Off() }

// InRun reports whether the gate has a run to end before another statement.
func (c *Conn) InRun() bool { return c.triggers != gate.On }

// ClassOfParse says whether a Parse is that of an admitted batch. Such a Parse runs no code, unless a
// constant's type holds a domain. DDL can add one, so a constant's Parse counts as the start of its batch.
func (c *Conn) ClassOfParse(read *statement.Load, hasConstant func() bool) gate.Message {
	r := &c.run
	read.Lookup.Vouched = c.engine.config.Vouched
	a := r.find(read)
	switch {
	case a == nil:
		return gate.OtherParse
	case !c.Standing() || !hasConstant():
		return gate.BatchParse
	}
	isDomain := func(t catalog.Type) bool { return t.Kind == "d" }
	if r.notePause(); a.paused || slices.ContainsFunc(a.facts.Types, isDomain) {
		return gate.OtherParse
	}
	if r.parsed == nil {
		r.parsed = a
	}
	return gate.ConstantParse
}

func (r *run) notePause() {
	if time.Since(r.lastBatch) > longPause {
		for _, a := range r.admissions {
			a.paused = true
		}
	}
}

func (r *run) find(read *statement.Load) *admission {
	for _, a := range r.admissions {
		if !a.outdated && (a.read == read || reflect.DeepEqual(a.read, read)) {
			return a
		}
	}
	return nil
}

func (r *run) prepared() driver.Prepared {
	if r.statements == nil {
		r.statements = driver.Prepared{}
	}
	return r.statements
}

// fingerprintParse queues the fingerprint that a Parse is owed, if any.
func (r *run) fingerprintParse(d *driver.Driver) {
	if a := r.parsed; a != nil {
		r.parsed = nil
		d.Queue(driver.Fingerprint(a.facts, func(now string) {
			if now != a.facts.Changeable.Value {
				d.Fail(&driver.Failure{Report: driver.ErrRulesChanged, At: driver.LastResult})
			}
		}))
	}
}

func (c *Conn) switchBack(d *driver.Driver) error {
	c.triggers = gate.InBracket
	d.Switch(&c.environment, c.environment.ReplicationRole)
	c.run.fingerprintParse(d)
	if err := d.Wait(); err != nil {
		return err
	}
	c.triggers = gate.Resting
	d.Disarm(driver.Unchecked)
	return nil
}

// forget drops the admissions and the proved keys, which another statement could make untrue.
func (r *run) forget(to *link.Link) {
	for _, a := range r.admissions {
		a.proved.Close()
	}
	for _, name := range r.statements {
		to.Server.Discard('S', name)
	}
	*r = run{}
}

// forfeitRun is for a transaction that has failed, which undoes the switch and the tripwire.
func (c *Conn) forfeitRun() {
	if c.triggers == gate.InBracket || c.Standing() {
		c.link.Relay.ExpectFailedTransaction()
	}
	c.abandonRun()
}

func (c *Conn) abandonRun() {
	c.triggers, c.run.statements = gate.On, nil
	c.run.forget(c.link)
}

// stillAdmitted returns the admission for a batch like an earlier one of the run, or nil.
// DDL that came in a pause is thus met by the guard, and not by the check.
func (r *run) stillAdmitted(d *driver.Driver, read *statement.Load) (*admission, error) {
	r.notePause()
	a := r.find(read)
	switch {
	case r.parsed != nil && r.parsed != a: // switching back takes its fingerprint
		return nil, nil
	case r.parsed != nil || a == nil || !a.paused:
		return a, nil
	}
	var value string
	d.Prepared = r.statements
	err := d.Do(driver.Fingerprint(a.facts, func(now string) { value = now }))
	d.Prepared = nil
	if a.paused, a.outdated = false, value != a.facts.Changeable.Value; a.outdated {
		return nil, err
	}
	return a, err
}

// joinRun remembers what the guard has just admitted.
func (b *Bracket) joinRun() {
	r := &b.conn.run
	if len(r.admissions) == maxAdmissions {
		r.forget(b.conn.link)
	}
	b.admission = &admission{read: b.load.Read, facts: b.facts, plan: b.plan, terms: b.terms, lookedUp: true}
	r.admissions, b.conn.triggers = append(r.admissions, b.admission), gate.Resting
}

// passed carries a passed check over to the run's next batch.
func (r *run) passed(a *admission, c *check.Check) {
	r.lastBatch, r.parsed = time.Now(), nil
	// A revised plan holds only for the rows that are stored already.
	if a.outdated = c.Keys.Plan() != a.plan; !a.outdated {
		a.lookedUp = c.Steps.Taken() > 0
		c.Keys.RememberProved()
	}
}
