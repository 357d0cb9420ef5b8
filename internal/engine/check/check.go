// Package check collects a load's keys, and proves that each has a parent, which it locks.
package check

import (
	"errors"
	"slices"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/driver"
	"pgsluice/rewrite"
	"pgsluice/rewrite/checksql"
)

// Tracer is told of a load's progress. Any goroutine may call it.
type Tracer interface {
	Phase(name, constraint string)
	Keys(distinct int64)
}

// Check proves a collection of keys.
type Check struct {
	Driver *driver.Driver
	Steps  *driver.Steps
	Trace  Tracer
	Keys   *Keys
	// Facts and Terms are brought up to date if the catalogs change meanwhile.
	Facts *catalog.Facts
	Terms rewrite.Terms

	// SwitchOn is called before a row is handed back.
	SwitchOn func()
	// StoreUnanswered says that the statements that store the rows are queued, and have not been answered.
	StoreUnanswered bool
	// Fingerprinted says that the fingerprint was taken after the last statement that named a table.
	Fingerprinted bool
	// Undecided is set if Postgres has accepted a row of a deferrable key that
	// the lookups had missed. The rest of that key's misses are then not judged.
	Undecided bool
	// Scanned is the time that went on reading rows back.
	Scanned time.Duration
	// Singly counts the keys that were looked up one by one, as Postgres would have.
	Singly int64

	skipLocked bool // a parent that would have to be waited for counts as a miss
}

// errDoubt says that the keys taken from COPY data are not those in the table.
var errDoubt = errors.New("a row of the COPY data is not in the table")

// AfterLoad fails the load unless its immediate keys have parents. stored gives the server's count of its rows, once that is answered.
// Deferred keys are left alone, unless the load is a whole transaction.
func (c *Check) AfterLoad(stored func() int64, defers func(*checksql.Key) bool, wholeTransaction bool) error {
	judge := func() error {
		var immediate, atCommit []*keySet
		for _, set := range c.Keys.liveSets() {
			if !defers(set.key) {
				immediate = append(immediate, set)
			} else if wholeTransaction {
				atCommit = append(atCommit, set)
			}
		}
		return c.prove(immediate, atCommit, wholeTransaction)
	}
	err := errDoubt
	if c.StoreUnanswered || c.Keys.accountFor(stored()) {
		err = c.whileTablesMove(judge)
	}
	if err == nil && !c.Keys.accountFor(stored()) {
		err = errDoubt
	}
	if errors.Is(err, errDoubt) {
		if err = c.readBack(stored()); err == nil {
			err = c.whileTablesMove(judge)
		}
	}
	if err != nil {
		return err
	}
	return c.Driver.Drain()
}

// prove only ever proves keys present: a miss goes on to be judged, once the fingerprint shows that we looked in the right table.
func (c *Check) prove(immediate, atCommit []*keySet, wholeTransaction bool) error {
	doubted := (*keySet).suspect
	if c.Keys.plan.Serializable {
		// Each lookup takes read locks. They outlast a rollback to a savepoint, and their order decides when they become one on the table.
		c.Trace.Phase("check", "")
		doubted = (*keySet).unseen
	} else {
		if err := c.lookUpAll(slices.Concat(immediate, atCommit)); err != nil {
			return err
		}
		err := c.confirmRules()
		if immediate, atCommit = withMisses(immediate), withMisses(atCommit); err != nil || len(immediate)+len(atCommit) == 0 {
			return err
		}
		c.Trace.Phase("hand_back", "")
		c.SwitchOn()
		if wholeTransaction && c.Keys.plan.Deferrable() { // nothing else is pending, so Postgres may as well judge each row at once
			c.Driver.Queue(driver.Statement{SQL: "SET CONSTRAINTS ALL IMMEDIATE"})
		}
	}
	if err := c.judgeInRowOrder(immediate, doubted, wholeTransaction); err != nil {
		return err
	}
	err := c.judgeInRowOrder(atCommit, doubted, wholeTransaction)
	if failure, failed := errors.AsType[*driver.Failure](err); failed {
		failure.At = driver.AtCommit
	}
	return err
}

// AllPresent locks the parents that are free, and reports whether every key has one under rules that still hold. It waits for no row.
func (c *Check) AllPresent() (bool, error) {
	c.skipLocked = true
	c.Keys.forgetMisses()
	if err := c.lookUpAll(c.Keys.sets); err != nil {
		return false, err
	}
	unchanged, err := c.takeFingerprint()
	return unchanged && len(withMisses(c.Keys.sets)) == 0, err
}

// confirmRules takes the fingerprint again. Every table involved is locked by now, so if it still matches, it held throughout.
func (c *Check) confirmRules() error {
	unchanged, err := c.takeFingerprint()
	if unchanged || err != nil {
		return err
	}
	moved, err := c.Revise()
	if moved {
		return errMoved
	}
	return err
}

func (c *Check) takeFingerprint() (unchanged bool, err error) {
	for unchanged = true; unchanged && !c.Fingerprinted && err == nil; { // following up a lookup may take another
		c.Fingerprinted = true
		c.Steps.Restore() // first: the fingerprint's plan needs a bitmap scan to stay cheap on large catalogs
		err = c.Driver.Do(driver.Fingerprint(c.Facts, func(now string) { unchanged = now == c.Facts.Changeable.Value }))
	}
	return unchanged && err == nil, err
}

// step queues a statement that names the user's tables.
func (c *Check) step(s driver.Statement) error {
	c.Fingerprinted = false
	return c.Steps.Queue(s)
}

// ask is step, and waits for the answer.
func (c *Check) ask(s driver.Statement) error {
	c.Fingerprinted = false
	return c.Steps.Do(s)
}

// readBack replaces the keys with those of the rows that the load's one statement stored.
func (c *Check) readBack(rows int64) error {
	if c.Keys.plan.Copy == nil {
		return c.Driver.FailWith(driver.ErrRowsMissing)
	}
	c.Trace.Phase("read_back", "")
	if c.Keys.reset(); rows == 0 { // the latest rows in the table are an earlier statement's
		return nil
	}
	defer func(start time.Time) { c.Scanned = time.Since(start) }(time.Now())
	err := c.ask(driver.Statement{SQL: c.Keys.plan.Rows().ReadBackSQL(), Binary: true, OnRow: func(stored [][]byte) { c.Keys.AddStored(0, stored) }})
	if err == nil && !c.Keys.accountFor(rows) {
		return c.Driver.FailWith(driver.ErrRowsMissing)
	}
	return err
}
