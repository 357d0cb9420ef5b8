package check

import (
	"errors"
	"slices"
	"strings"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/checksql"
)

const orderedLookups = 4096

// proveInRowOrder makes Postgres's lookups in Postgres's order, less the repeats, and none after a miss. Under SERIALIZABLE
// each takes read locks, which outlast a rollback to a savepoint, and their order decides when they become one lock on the table.
func (c *Check) proveInRowOrder(sets []*keySet) error {
	var keys []*checksql.Key
	var seen Proved
	for _, set := range sets {
		keys, seen = append(keys, set.key), append(seen, &provedKeys{budget: c.Keys.budget})
	}
	defer seen.Close()

	reader, firing := c.Keys.log.reader(), slices.Clone(sets)
	next := func() (lookups []violation) {
		for r, size := &reader.row, 0; len(sets) > 0 && len(lookups) < orderedLookups && size < judgedBytes && reader.next(); {
			slices.SortFunc(firing, func(a, b *keySet) int { return strings.Compare(a.key.Leaves[r.leaf].Name, b.key.Leaves[r.leaf].Name) })
			for _, set := range firing {
				demand, key, earlier := set.demand(r), set.pick(r.values), seen[slices.Index(sets, set)]
				if demand == mixedNulls || demand == needsParent && !set.proved.has(key) && !earlier.has(key) {
					earlier.add(key)
					lookups, size = append(lookups, violation{row: r.clone(), set: set}), size+r.size()
				}
			}
		}
		return lookups
	}

	var miss *violation // set on the server's goroutine
	for {
		lookups := next()
		if len(lookups) == 0 {
			break
		}
		if err := c.Driver.Drain(); err != nil {
			return err
		}
		if miss != nil {
			break
		}
		c.Trace.Phase("check", lookups[0].set.key.Name)
		c.Trace.Keys(int64(len(lookups)))
		err := c.step(driver.Statement{
			SQL: checksql.FirstMissSQL(keys), Arguments: c.Keys.inTurn(sets, lookups), Binary: true,
			OnRow: func(row [][]byte) { miss = &lookups[positionIn(row)] },
		})
		if err != nil {
			return err
		}
	}
	if err := c.confirmRules(); err != nil {
		return err
	}
	if err := errors.Join(c.Keys.err, reader.err); err != nil {
		return c.Driver.FailWith(driver.StorageError(err))
	}
	if miss == nil {
		return nil
	}
	return c.raise(miss)
}

// inTurn returns the arguments of FirstMissSQL.
func (k *Keys) inTurn(sets []*keySet, lookups []violation) []byte {
	var used []int
	all := &chunk{count: len(lookups)}
	for _, set := range sets {
		for _, column := range set.key.Columns {
			var elements []byte
			for _, l := range lookups {
				var value []byte
				if l.set == set && set.demand(l.row) == needsParent {
					value = l.row.values[column]
				}
				elements = wire.AppendValue(elements, value)
			}
			used, all.columns = append(used, column), append(all.columns, elements)
		}
	}
	return all.arguments(k.plan, used, checksql.Binary)
}
