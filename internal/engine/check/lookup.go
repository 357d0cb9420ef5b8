package check

import (
	"cmp"
	"encoding/binary"
	"errors"

	"pgsluice/internal/engine/driver"
)

// Lookups are sent without waiting until their keys fill a window, which comes
// out of the budget. The small one is what a load may always have.
const (
	largeWindow = 3 << 20
	smallWindow = 128 << 10

	chunksPerWindow = 4
	// copiesPerChunk counts a chunk's keys, their arrays, and the message made of those.
	copiesPerChunk = 3

	// maxShown bounds the keys times the partitions in an array that the planner is shown, at 300 bytes each.
	maxShown = 20_000
)

// lookUpAll locks the parents of the sets' keys, and notes in each set the keys that have none.
// The last answers may still be outstanding.
func (c *Check) lookUpAll(sets []*keySet) error {
	storeUnanswered := c.StoreUnanswered
	if c.StoreUnanswered = false; !storeUnanswered {
		c.Trace.Phase("sort", "")
	}
	err := c.Keys.err
	for _, set := range sets {
		err = errors.Join(err, set.sort())
	}
	if err != nil {
		return c.Driver.FailWith(driver.StorageError(err))
	}
	window := smallWindow
	if budget := c.Keys.budget; c.Keys.rows > 1000 && budget.Reserve(copiesPerChunk*largeWindow) {
		window = largeWindow
		defer budget.Release(copiesPerChunk * largeWindow)
	}

	inFlight := 0
	for _, set := range sets {
		for first := true; ; first = false {
			keys, err := set.next(window/chunksPerWindow, c.Keys.rows)
			if err != nil {
				return c.Driver.FailWith(driver.StorageError(err))
			}
			if keys.count == 0 {
				break
			}
			// Whether time is up is known only once the last lookup is over.
			if inFlight+keys.bytes > window || inFlight > 0 && c.Steps.Timed() && !first {
				if err := c.Driver.Wait(); err != nil {
					return err
				}
				inFlight = 0
			}
			c.announce(keys, inFlight > 0 || storeUnanswered)
			inFlight += keys.bytes + 1
			if err := c.lookUp(keys); err != nil {
				return err
			}
		}
	}
	return nil
}

// announce starts a lookup's phase when the server comes to it, and so before any wait for a lock.
func (c *Check) announce(keys *chunk, queuedBehind bool) {
	name, count := keys.set.key.Name, int64(keys.count)
	start := func() {
		c.Trace.Phase("check", name)
		c.Trace.Keys(count)
	}
	if queuedBehind {
		c.Driver.WhenReached(start)
	} else {
		start()
	}
}

// lookUp counts a chunk's parents where a full count is proof, and asks which are missing only if it falls short.
func (c *Check) lookUp(keys *chunk) error {
	key := keys.set.key
	listMisses := func() error { return c.findMissing(keys) }
	sql, arguments := key.RangeSQL(c.skipLocked), keys.dense
	if sql == "" || arguments == nil || key.Parent.Strategy == "h" && key.Grouping(c.Keys.form) != nil {
		if sql = key.CountSQL(c.Keys.form, c.skipLocked); sql == "" || keys.count*key.Parent.Subpartitions > maxShown {
			return listMisses()
		}
		arguments = c.Keys.arguments(keys)
	}
	return c.countOr(sql, arguments, keys.count, listMisses)
}

// countOr runs a query that counts parents, and calls listMisses unless it finds as many as there are keys.
func (c *Check) countOr(sql string, arguments []byte, keys int, listMisses func() error) error {
	found := -1
	c.Driver.Then(func() error {
		if found == keys {
			return nil
		}
		return listMisses()
	})
	return c.step(driver.Statement{SQL: sql, Arguments: arguments, Binary: true, OnRow: func(row [][]byte) {
		found = int(binary.BigEndian.Uint64(row[0]))
	}})
}

// findMissing notes the keys of a chunk that seem to have no parent.
func (c *Check) findMissing(keys *chunk) error {
	key, form := keys.set.key, c.Keys.form
	if grouping := key.Grouping(form); grouping != nil {
		return c.findMissingByGroup(keys, grouping)
	}
	sql := cmp.Or(key.PinnedSQL(form, c.skipLocked), key.MissingSQL(form, c.skipLocked))
	c.Driver.Then(keys.noteMissing)
	return c.step(driver.Statement{SQL: sql, Arguments: c.Keys.arguments(keys), Binary: true, OnRow: func(row [][]byte) {
		keys.missing = append(keys.missing, positionIn(row))
	}})
}
