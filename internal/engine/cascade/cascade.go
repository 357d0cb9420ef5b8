// Package cascade does the work of Postgres's delete triggers for many rows at once.
//
// It goes level by level, as Postgres's queue of triggers does. Each step is a new
// statement, so it sees the children that were committed while an earlier one waited for its locks.
// It never reports a key: where it cannot go on it yields, and Postgres runs the client's statement.
package cascade

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/check"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/keyset"
	"pgsluice/rewrite"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/referrers"
)

// A cycle may go on for freeLevels, and for one more with each queriesPerLevel that Postgres has been spared.
// A level costs the proxy about what twenty of those cost Postgres, so a thin chain wastes little before it yields.
const (
	freeLevels      = 32
	queriesPerLevel = 100
)

// Yield is the error that asks for all of the DELETE to be undone, and left to Postgres.
type Yield struct{ Why *reason.Decline }

func (y *Yield) Error() string { return y.Why.Sentence() }

// Cascade follows one DELETE.
type Cascade struct {
	Driver *driver.Driver
	Trace  check.Tracer
	Facts  *catalog.Facts
	Graph  *referrers.Graph
	Limits referrers.Limits
	Budget *keyset.Budget
	// Triggers queues their switch, on or off.
	Triggers func(on bool)

	// Spared counts the queries that Postgres would have run.
	Spared int64

	steps    *driver.Steps
	scanning bool // the planner may use any kind of scan
	locked   []*referrers.Table

	// Set on the server's goroutine.
	next    level
	changed []Change
	found   *referrers.Key
}

// level holds the keys of the rows that were deleted together, in the order that their sets were first met.
type level struct {
	bySet map[*referrers.Set]*keys
	all   []*keys
}

func (l *level) close() {
	for _, k := range l.all {
		k.close()
	}
	*l = level{}
}

// AddRow takes the hidden columns of a row that the client's statement has deleted.
func (c *Cascade) AddRow(hidden [][]byte) { c.collect(c.Graph.Root, hidden) }

// collect takes a row that starts with the table's Returned columns, and ends with its partition if it has one.
func (c *Cascade) collect(table *referrers.Table, row [][]byte) {
	for _, set := range table.Sets {
		if set.Leaves != nil && !set.Leaves[binary.BigEndian.Uint32(row[len(row)-1])] {
			continue
		}
		k := c.next.bySet[set]
		if k == nil {
			if k = newKeys(set, c.Budget); c.next.bySet == nil {
				c.next.bySet = map[*referrers.Set]*keys{}
			}
			c.next.bySet[set], c.next.all = k, append(c.next.all, k)
		}
		k.add(row)
	}
}

// Change is how many rows of a table the keys have deleted, or else set to NULL.
type Change struct {
	Table   string
	Deleted bool
	Rows    int64
}

// Changes lists them in the order that they were first made.
func (c *Cascade) Changes() []Change { return c.changed }

func (c *Cascade) counter(table *referrers.Table, deleted bool) func(rows int64) {
	return func(rows int64) {
		name := table.String()
		if i := slices.IndexFunc(c.changed, func(o Change) bool { return o.Table == name && o.Deleted == deleted }); i >= 0 {
			c.changed[i].Rows += rows
		} else if rows > 0 {
			c.changed = append(c.changed, Change{name, deleted, rows})
		}
	}
}

// Close gives back the keys' memory and files.
func (c *Cascade) Close() { c.next.close() }

// Run follows the keys until no row is left to follow. The client's statement must have been answered.
func (c *Cascade) Run(steps *driver.Steps) error {
	c.steps = steps
	for depth := int64(0); len(c.next.all) > 0; depth++ {
		if depth > int64(freeLevels+len(c.Graph.Keys))+c.Spared/queriesPerLevel {
			return &Yield{reason.DeepCascade.Because("")}
		}
		if err := c.runLevel(); err != nil {
			return err
		}
	}
	return nil
}

// runLevel proves all that it can before it writes, since Postgres may come to any of a level's keys first.
func (c *Cascade) runLevel() error {
	current := c.next
	c.next = level{}
	defer current.close()
	for _, k := range current.all {
		k.complete()
	}
	for _, step := range []referrers.Step{referrers.Yield, referrers.Probe, referrers.Null, referrers.Delete} {
		if step == referrers.Null {
			if err := c.lockForWrites(current); err != nil {
				return err
			}
		}
		if err := c.take(step, current); err != nil {
			return err
		}
		if step == referrers.Null { // its answers decide nothing but a failure, which stops the rest
			continue
		}
		if err := c.Driver.Drain(); err != nil {
			return err
		}
		if c.found != nil {
			return &Yield{c.Limits[c.found.Index].Why}
		}
	}
	return nil
}

// lockForWrites proves that no trigger or check has been added to a table, and that none
// can be, before it is first written. That code would run as the client, and a rollback need not undo it.
func (c *Cascade) lockForWrites(current level) error {
	before := len(c.locked)
	for _, k := range current.all {
		for _, key := range k.set.Keys {
			if k.count == 0 || c.Limits[key.Index].Step < referrers.Null || slices.Contains(c.locked, key.Child) {
				continue
			}
			c.locked = append(c.locked, key.Child)
			if err := c.steps.Queue(driver.Statement{SQL: key.SQL.LockSQL(key.Nulled)}); err != nil {
				return err
			}
		}
	}
	if len(c.locked) == before {
		return nil
	}
	unchanged := false
	if err := c.steps.Do(driver.Fingerprint(c.Facts, func(now string) { unchanged = now == c.Facts.Changeable.Value })); err != nil || unchanged {
		return err
	}
	return &Yield{reason.CatalogChanging.Because("")}
}

func (c *Cascade) take(step referrers.Step, current level) error {
	for _, k := range current.all {
		for _, key := range k.set.Keys {
			limit := c.Limits[key.Index]
			if limit.Step != step {
				continue
			}
			if step == referrers.Yield {
				return &Yield{limit.Why}
			}
			if err := c.follow(key, step, k); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Cascade) follow(key *referrers.Key, step referrers.Step, k *keys) error {
	if k.count == 0 {
		return nil
	}
	c.Trace.Phase("check", key.Name)
	c.Trace.Keys(k.count)
	if c.Spared += k.count; key.Action == catalog.NoAction { // Postgres first looks for another parent with the value
		c.Spared += k.count
	}
	if step == referrers.Null { // Postgres must recheck a row of this transaction's, whose pending checks the update voids
		c.Triggers(true)
		defer c.Triggers(false)
	}
	err := k.eachChunk(key.Search, func(search checksql.Search, arguments []byte) error {
		if err := c.allowScans(search != checksql.ByIndex); err != nil {
			return err
		}
		statement := c.statement(key, step, search)
		if statement.Arguments = arguments; c.steps.Timed() { // or each would have the whole timeout
			return c.steps.Do(statement)
		}
		return c.steps.Queue(statement)
	})
	if failed, ok := errors.AsType[storageError](err); ok {
		return c.Driver.FailWith(driver.StorageError(failed.error))
	}
	return err
}

func (c *Cascade) statement(key *referrers.Key, step referrers.Step, search checksql.Search) driver.Statement {
	switch step {
	case referrers.Null:
		return driver.Statement{SQL: key.SQL.NullSQL(search, key.Nulled), OnCount: c.counter(key.Child, false)}
	case referrers.Delete:
		return driver.Statement{
			SQL: key.SQL.DeleteSQL(search, key.Child.Returning()) + c.Graph.Version(), Binary: true,
			OnRow:   func(row [][]byte) { c.collect(key.Child, row) },
			OnCount: c.counter(key.Child, true),
		}
	}
	return driver.Statement{SQL: key.SQL.ProbeSQL(search), OnRow: func([][]byte) { c.found = cmp.Or(c.found, key) }}
}

// allowScans undoes the steps' own planner settings, or brings them back.
func (c *Cascade) allowScans(allow bool) error {
	if c.scanning == allow {
		return nil
	}
	c.scanning = allow
	value := map[bool]string{false: "off", true: "on"}[allow]
	return c.steps.Queue(driver.Statement{SQL: "SELECT " + rewrite.SetCall("enable_seqscan", value) + ", " + rewrite.SetCall("enable_bitmapscan", value)})
}
