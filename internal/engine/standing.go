package engine

import (
	"reflect"
	"slices"
	"strconv"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/keyset"
	"pgsluice/internal/link"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	stmt "pgsluice/rewrite/statement"
)

// Inside a transaction block neither a Sync nor a pooler can commit, so the
// bracket can stand open from one batch to the next, under its tripwire. The
// guard then runs once for each kind of batch. All else is as for any load:
// each batch's keys are proved, and its fingerprint taken, before its reply.

const (
	maxAdmissions     = 16
	maxKeptStatements = 64
	// After a pause this long the fingerprint is also taken before a batch, which then costs little beside it.
	longPause = 10 * time.Millisecond
)

// run is what holds for as long as the transaction does nothing but batches.
type run struct {
	switchedOff bool
	admissions  []*admission
	statements  keptStatements
	lastBatch   time.Time // when it passed its check
	// parsed has had a constant parsed with triggers off, and no fingerprint taken since.
	parsed *admission
}

// admission is the guard's answer about one kind of batch.
type admission struct {
	read   *stmt.Load
	facts  *catalog.Facts
	plan   *rewrite.Plan
	terms  rewrite.Terms
	proved []*provedKeys // for each of the plan's keys
	// lookedUp says that the last batch had a key that was not yet proved.
	lookedUp bool
	// outdated says that the catalogs have changed since, so the guard must be asked again.
	outdated bool
	// paused says that there has been a long pause since its fingerprint was taken.
	paused bool
}

// Standing reports whether triggers are off between two batches. The server
// must be sent nothing that could run other code before StandDown.
func (c *Conn) Standing() bool { return c.run.switchedOff }

// InRun reports whether anything is kept that EndRun must drop before another statement.
func (c *Conn) InRun() bool { return len(c.run.admissions) > 0 }

// MayParse reports whether the server may parse a batch with triggers off, ahead of its bracket. That runs no
// code, unless a constant's type holds a domain. DDL can add one, so a constant's Parse counts as the start of its batch.
func (c *Conn) MayParse(read *stmt.Load, hasConstant func() bool) bool {
	r := &c.run
	a := r.find(read)
	if a == nil || !r.switchedOff || !hasConstant() {
		return a != nil
	}
	isDomain := func(t catalog.Type) bool { return t.Kind == "d" }
	if r.notePause(); a.paused || r.parsed != nil || slices.ContainsFunc(a.facts.Types, isDomain) {
		return false
	}
	r.parsed = a
	return true
}

func (r *run) notePause() {
	if time.Since(r.lastBatch) > longPause {
		for _, a := range r.admissions {
			a.paused = true
		}
	}
}

func (r *run) find(read *stmt.Load) *admission {
	for _, a := range r.admissions {
		if !a.outdated && (a.read == read || reflect.DeepEqual(a.read, read)) {
			return a
		}
	}
	return nil
}

// StandDown switches triggers back on. The server must be idle, in the state given.
// After a *Failure, the transaction has failed and the server skips to the next Sync.
func (c *Conn) StandDown(state link.State) error {
	switch {
	case !c.run.switchedOff || state.Skipping: // then nothing runs before a Sync has shown whether the transaction failed
		return nil
	case state.Aborted: // which has undone the switch and the tripwire
		c.server.SettleCheck()
		c.abandonRun()
		return nil
	}
	d := &driver{to: c.server}
	err := d.conclude(c.switchBack(d))
	if err != nil {
		c.forfeitRun()
	}
	return err
}

// fingerprintParse queues the fingerprint that a Parse is owed, if any.
func (r *run) fingerprintParse(d *driver) {
	if a := r.parsed; a != nil {
		d.queue(fingerprintOf(a.facts, func(now string) {
			if r.parsed = nil; now != a.facts.Changeable.Value {
				d.Fail(&Failure{Report: errRulesChanged, At: LastResult})
			}
		}))
	}
}

// ConfirmParse takes that fingerprint along with the Parse's own replies, before the client can pause. Errors are as for StandDown.
func (c *Conn) ConfirmParse(state func() link.State) error {
	if c.run.parsed == nil || !state().Usable() {
		return nil
	}
	d := &driver{to: c.server, kept: c.run.statements}
	c.run.fingerprintParse(d)
	err := d.conclude(d.Wait())
	if err != nil {
		c.forfeitRun()
	}
	return err
}

func (c *Conn) switchBack(d *driver) error {
	c.server.OweCheck()
	d.switchTo(&c.environment, c.environment.ReplicationRole)
	c.run.fingerprintParse(d)
	if err := d.Wait(); err != nil {
		return err
	}
	c.run.switchedOff = false
	d.disarm(tripwireName)
	c.server.SettleCheck()
	return nil
}

// EndRun forgets the admissions and the proved keys, which another statement could make untrue.
func (c *Conn) EndRun() {
	for _, a := range c.run.admissions {
		for _, keys := range a.proved {
			keys.close()
		}
	}
	for _, name := range c.run.statements {
		c.server.SendClose(link.Route{Handler: ignore}, 'S', name)
	}
	c.run.admissions, c.run.statements = nil, nil
}

// forfeitRun is for a transaction that has failed with a check still owed.
func (c *Conn) forfeitRun() {
	c.server.ForfeitCheck()
	c.abandonRun()
}

func (c *Conn) abandonRun() {
	c.run.switchedOff, c.run.statements, c.run.parsed = false, nil, nil
	c.EndRun()
}

// stillAdmitted returns the admission for a batch like an earlier one of the run, or nil.
// DDL that came in a pause is thus met by the guard, and not by the check.
func (b *Bracket) stillAdmitted() (*admission, error) {
	b.run.notePause()
	a := b.run.find(b.load.Read)
	switch parsed := b.run.parsed; {
	case parsed != nil && parsed != a: // switching back takes its fingerprint
		return nil, nil
	case parsed != nil || a == nil || !a.paused:
		return a, nil
	}
	var value string
	b.kept = b.run.statements
	err := b.do(fingerprintOf(a.facts, func(now string) { value = now }))
	b.kept = nil
	if a.paused, a.outdated = false, value != a.facts.Changeable.Value; a.outdated {
		return nil, err
	}
	return a, err
}

// resume admits a batch like an earlier one of the run.
func (b *Bracket) resume(a *admission, state link.State) *reason.Decline {
	b.admission, b.facts, b.plan, b.terms = a, a.facts, a.plan, a.terms
	if decline := b.load.Source.Accepts(a.plan); decline != nil {
		return decline
	}
	return b.admitDeferred(state)
}

// joinRun remembers what the guard has just admitted.
func (b *Bracket) joinRun() {
	if len(b.run.admissions) == maxAdmissions {
		b.EndRun()
	}
	b.admission = &admission{read: b.load.Read, facts: b.facts, plan: b.plan, terms: b.terms, lookedUp: true}
	for range b.plan.Keys {
		b.admission.proved = append(b.admission.proved, &provedKeys{budget: b.config.Budget})
	}
	b.run.admissions = append(b.run.admissions, b.admission)
}

// remember carries a passed check over to the run's next batch.
func (a *admission) remember(c *check, lookedUp []*keySet) {
	// A revised plan holds only for the rows that are stored already.
	if a.outdated = c.keys.plan != a.plan; a.outdated {
		return
	}
	a.lookedUp = c.lookups > 0
	for _, set := range lookedUp {
		if !set.hasMisses() {
			set.proved.addAll(set, c.keys.rows)
		}
	}
}

// keptStatements names the engine's statements that stay prepared during a run, by their text.
type keptStatements map[string]string

// name returns "" if there is no room, and fresh if the statement has yet to be prepared.
func (k keptStatements) name(sql string) (name string, fresh bool) {
	if name, known := k[sql]; known || k == nil || len(k) == maxKeptStatements {
		return name, false
	}
	k[sql] = statementName + strconv.Itoa(len(k))
	return k[sql], true
}

const (
	maxProvedKeys = 1 << 17
	provedKeyCost = 48 // in a map, beyond the key's own bytes
)

// provedKeys have parents that the transaction has locked. It keeps as many as the budget allows.
type provedKeys struct {
	keys     map[string]struct{}
	budget   *keyset.Budget
	reserved int
	encoded  []byte
}

func (p *provedKeys) has(key [][]byte) bool {
	if p == nil || p.keys == nil {
		return false
	}
	p.encoded = appendKey(p.encoded[:0], key)
	_, found := p.keys[string(p.encoded)]
	return found
}

func (p *provedKeys) addAll(set *keySet, rows int64) {
	for err := set.sort(); err == nil && len(p.keys) < maxProvedKeys; {
		var keys *chunk
		if keys, err = set.next(smallWindow, rows); err != nil || keys.count == 0 {
			return
		}
		cost := keys.bytes + keys.count*provedKeyCost
		if !p.budget.Reserve(cost) {
			return
		}
		if p.reserved += cost; p.keys == nil {
			p.keys = map[string]struct{}{}
		}
		keys.each(func(_ int, key [][]byte) {
			p.encoded = appendKey(p.encoded[:0], key)
			p.keys[string(p.encoded)] = struct{}{}
		})
	}
}

func (p *provedKeys) close() {
	p.budget.Release(p.reserved)
	p.keys, p.reserved = nil, 0
}
