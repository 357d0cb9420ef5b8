package engine

import (
	"cmp"
	"encoding/binary"
	"errors"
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
func (c *check) lookUpAll(sets []*keySet) error {
	behindStore := c.behindStore
	if c.behindStore = false; !behindStore {
		c.trace.Phase("sort", "")
	}
	err := c.keys.err
	for _, set := range sets {
		err = errors.Join(err, set.sort())
	}
	if err != nil {
		return c.failWith(StorageError(err), LastResult)
	}
	window := smallWindow
	if budget := c.engine.config.Budget; c.keys.rows > 1000 && budget.Reserve(copiesPerChunk*largeWindow) {
		window = largeWindow
		defer budget.Release(copiesPerChunk * largeWindow)
	}

	inFlight := 0
	for _, set := range sets {
		for first := true; ; first = false {
			keys, err := set.next(window/chunksPerWindow, c.keys.rows)
			if err != nil {
				return c.failWith(StorageError(err), LastResult)
			}
			if keys.count == 0 {
				break
			}
			// Whether time is up is known only once the last lookup is over.
			if inFlight+keys.bytes > window || inFlight > 0 && c.timeout > 0 && !first {
				if err := c.Wait(); err != nil {
					return err
				}
				inFlight = 0
			}
			c.announce(keys, inFlight > 0 || behindStore)
			inFlight += keys.bytes + 1
			if err := c.lookUp(keys); err != nil {
				return err
			}
		}
	}
	return nil
}

// announce starts a lookup's phase when the server comes to it, and so before any wait for a lock.
func (c *check) announce(keys *chunk, queuedBehind bool) {
	name, count := keys.set.Name, int64(keys.count)
	start := func() {
		c.trace.Phase("check", name)
		c.trace.Keys(count)
	}
	if queuedBehind {
		c.whenReached(start)
	} else {
		start()
	}
}

// lookUp counts a chunk's parents where a full count is proof, and asks which are missing only if it falls short.
func (c *check) lookUp(keys *chunk) error {
	key := keys.set.Key
	listMisses := func() error { return c.findMissing(keys, true, func() error { return c.noteMissing(keys) }) }
	sql, arguments := key.RangeSQL(c.skipLocked), keys.dense
	if sql == "" || arguments == nil || key.Parent.Strategy == "h" && key.Grouping(c.keys.form) != nil {
		if sql = key.CountSQL(c.keys.form, c.skipLocked); sql == "" || keys.count*key.Parent.Subpartitions > maxShown {
			return listMisses()
		}
		arguments = c.keys.arguments(keys)
	}
	return c.countOr(sql, arguments, keys.count, listMisses)
}

// countOr runs a query that counts parents, and calls listMisses unless it finds as many as there are keys.
func (c *check) countOr(sql string, arguments []byte, keys int, listMisses func() error) error {
	found := -1
	c.then(func() error {
		if found == keys {
			return nil
		}
		return listMisses()
	})
	return c.step(statement{sql: sql, arguments: arguments, binary: true, onRow: func(row [][]byte) {
		found = int(binary.BigEndian.Uint64(row[0]))
	}})
}

// findMissing fills in a chunk's missing, and then calls next. Unless
// it may take shortcuts, it asks just what Postgres would, and a miss is certain.
func (c *check) findMissing(keys *chunk, shortcuts bool, next func() error) error {
	key, form := keys.set.Key, c.keys.form
	keys.missing = nil
	sql := key.MissingSQL(form, c.skipLocked)
	if shortcuts {
		if grouping := key.Grouping(form); grouping != nil {
			return c.findMissingByGroup(keys, grouping, next)
		}
		sql = cmp.Or(key.PinnedSQL(form, c.skipLocked), sql)
	}
	c.then(next)
	return c.step(statement{sql: sql, arguments: c.keys.arguments(keys), binary: true, onRow: func(row [][]byte) {
		keys.missing = append(keys.missing, positionIn(row))
	}})
}

// lookAgain waits for a second look at a chunk. Its parents may have committed since the first.
func (c *check) lookAgain(keys *chunk) error {
	if err := c.findMissing(keys, false, func() error { return nil }); err != nil {
		return err
	}
	return c.Wait()
}

func (c *check) noteMissing(keys *chunk) error {
	var err error
	keys.eachMissing(func(values [][]byte) { err = errors.Join(err, keys.set.addMissing(values)) })
	if err != nil {
		return c.failWith(StorageError(err), LastResult)
	}
	return nil
}
