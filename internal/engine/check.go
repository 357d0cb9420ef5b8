package engine

import (
	"errors"
	"slices"
	"strings"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/checksql"
)

// proof says that every key in a collection has a locked parent, or is in the ledger
// or in Postgres's own hands, under rules that still held afterwards. Only check makes one.
type proof struct{ of *keys }

func (p proof) mustCover(k *keys) {
	if p.of != k || k == nil {
		panic("a bracket cannot be released without its check")
	}
}

// check proves a collection of keys.
type check struct {
	*driver
	engine   *Engine
	settings *catalog.Environment // the client's
	trace    Tracer
	keys     *keys
	facts    *catalog.Facts
	terms    rewrite.Terms

	switchOn func() // rows are handed back with triggers on
	// asClient, if set, gives the server the client's present role and settings, until resume is called.
	asClient func() (resume func())
	onNotice func(body []byte) // for those of the client's own deferred triggers
	timed    bool              // as in Occasion
	// committer, if set, is not the role that loaded, and its rights decide whether an error shows the key.
	committer string
	lookups   int

	behindStore   bool // the statements that store the rows are queued, and have not been answered
	storedEarlier bool // the keys come from the ledger
	skipLocked    bool // a parent that would have to be waited for counts as a miss
	// waitsOnlyIfHeld spares a wait for the parents of rows that were deleted or rolled back.
	waitsOnlyIfHeld bool

	timeout  time.Duration // for the whole check, or 0
	deadline time.Time

	tuned     bool // the server has the lookups' settings, and not the client's
	confirmed bool // the fingerprint was taken after the last statement that named a table
}

// errDoubt says that the keys taken from COPY data are not those in the table.
var errDoubt = errors.New("a row of the COPY data is not in the table")

// afterLoad checks the keys of a load. stored gives the server's count of its rows, once that is answered.
// Deferred keys go to keep; if that is nil a commit follows, and they are checked after the others.
func (c *check) afterLoad(stored func() int64, defers func(*checksql.Key) bool, keep func([]*keySet) error) (proof, error) {
	c.deadline = time.Now().Add(c.timeout)
	var immediate, deferred []*keySet
	judge := func() error {
		immediate, deferred = nil, nil
		for _, set := range c.keys.liveSets() {
			if defers(set.Key) {
				deferred = append(deferred, set)
			} else {
				immediate = append(immediate, set)
			}
		}
		if keep != nil {
			return c.prove(immediate, nil)
		}
		return c.prove(immediate, deferred)
	}
	err := errDoubt
	if c.behindStore || c.keys.accountFor(stored()) {
		err = c.whileTablesMove(judge)
	}
	if err == nil && !c.keys.accountFor(stored()) {
		err = errDoubt
	}
	if errors.Is(err, errDoubt) {
		if err = c.readBack(stored()); err == nil {
			err = c.whileTablesMove(judge)
		}
	}
	if err == nil && c.queued {
		err = c.Wait()
	}
	if deferred = slices.DeleteFunc(deferred, func(set *keySet) bool { return !set.events }); err == nil && keep != nil && len(deferred) > 0 {
		err = keep(deferred)
	}
	if err != nil {
		return proof{}, err
	}
	return proof{of: c.keys}, nil
}

// prove looks every key up. It only ever proves keys present: a miss goes on to be judged.
func (c *check) prove(immediate, atCommit []*keySet) error {
	if err := c.lookUpAndConfirm(slices.Concat(immediate, atCommit)); err != nil {
		return err
	}
	if len(withMisses(c.keys.sets)) > 0 {
		c.switchOn()
	}
	if err := c.judgeInRowOrder(immediate); err != nil {
		return err
	}
	return c.judgeAtCommit(atCommit)
}

// lookUpAndConfirm takes the fingerprint in the lookups' round trip. A miss means nothing if we looked in the wrong table.
func (c *check) lookUpAndConfirm(sets []*keySet) error {
	if err := c.lookUpAll(sets); err != nil {
		return err
	}
	return c.confirmRules()
}

// confirmRules restores the client's settings and takes the fingerprint again. Every
// table involved is locked by now, so if it still matches, it held throughout.
func (c *check) confirmRules() error {
	for !c.confirmed { // following up a lookup may take another
		c.confirmed = true
		c.tune(false) // first: the fingerprint's plan needs a bitmap scan to stay cheap on large catalogs
		var value string
		if err := c.do(fingerprintOf(c.facts, func(now string) { value = now })); err != nil {
			return err
		}
		if value != c.facts.Changeable.Value {
			moved, err := c.revise()
			if err != nil {
				return err
			}
			if moved {
				return errMoved
			}
		}
	}
	return nil
}

// fingerprintOf is the statement that takes the fingerprint of whatever can change while a load holds its locks.
func fingerprintOf(facts *catalog.Facts, onValue func(string)) statement {
	return statement{sql: "SELECT " + facts.Changeable.SQL, onRow: func(row [][]byte) { onValue(string(row[0])) }}
}

// step queues a statement that names the user's tables, unless the client has cancelled or time is up.
func (c *check) step(s statement) error {
	switch {
	case c.Cancelled():
		return c.failWith(wire.Cancelled, LastResult)
	case c.timeout > 0 && time.Now().After(c.deadline):
		return c.failWith(errTimedOut, LastResult)
	}
	c.confirmed, c.lookups = false, c.lookups+1
	c.tune(true)
	c.queue(s)
	return nil
}

// ask is step, and waits for the answer.
func (c *check) ask(s statement) error {
	if err := c.step(s); err != nil {
		return err
	}
	return c.Wait()
}

// tune gives the server the settings for lookups, or the client's again.
func (c *check) tune(forLookups bool) {
	if c.tuned == forLookups {
		return
	}
	c.tuned = forLookups
	e := c.settings
	var calls []string
	for i, name := range catalog.PlannerSettings {
		value := e.Planner[i]
		if forLookups {
			value = "off"
		}
		calls = append(calls, rewrite.SetCall(name, value))
	}
	if c.timeout != e.StatementTimeout { // several statements had one each, and a commit has none
		timeout := e.StatementTimeout
		if forLookups {
			timeout = c.timeout
		}
		calls = append(calls, timeoutCall(timeout))
	}
	c.queue(statement{sql: "SELECT " + strings.Join(calls, ", ")})
}

// readBack replaces the keys with those of the rows that the load's one statement stored.
func (c *check) readBack(rows int64) error {
	if c.keys.plan.Copy == nil {
		return c.failWith(errRowsMissing, LastResult)
	}
	c.trace.Phase("read_back", "")
	c.keys.reset()
	err := c.ask(statement{sql: c.keys.plan.Rows().ReadBackSQL(), binary: true, onRow: func(stored [][]byte) { c.keys.addStored(0, stored) }})
	if err == nil && !c.keys.accountFor(rows) {
		return c.failWith(errRowsMissing, LastResult)
	}
	return err
}
