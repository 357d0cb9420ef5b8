package check

import (
	"errors"
	"slices"
	"strings"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/checksql"
)

const (
	judgedKeys  = 4096
	judgedBytes = smallWindow
)

// suspect is one key of one row, which has yet to be proved.
type suspect struct {
	row *row
	set *keySet
}

func withMisses(sets []*keySet) []*keySet {
	return slices.DeleteFunc(slices.Clone(sets), func(s *keySet) bool { return !s.hasMisses() })
}

// judgeInRowOrder looks the doubted keys up in Postgres's order, and fails the load at the first that has no parent.
// It returns nil only if each has one, or the Check is Undecided.
func (c *Check) judgeInRowOrder(sets []*keySet, doubted func(*keySet, *row) bool, wholeTransaction bool) error {
	reader, accepted := c.Keys.log.reader(), suspect{}
	for batch := []suspect(nil); len(sets) > 0; {
		if len(batch) == 0 {
			if batch = reader.suspects(sets, doubted); len(batch) == 0 {
				break
			}
		}
		asked, miss := len(batch), len(batch)
		if err := c.step(c.Keys.firstMiss(sets, batch, &miss)); err != nil {
			return err
		}
		if c.Keys.plan.Serializable { // all its keys come this way, so the next are gathered while the server works
			c.Trace.Keys(int64(asked))
			c.Singly += int64(asked)
			c.Driver.Flush()
			batch = append(batch, reader.suspects(sets, doubted)...)
		}
		if err := c.Driver.Wait(); err != nil {
			return err
		}
		if batch = batch[miss:]; miss == asked {
			continue
		}
		if batch[0] == accepted {
			return c.Driver.FailWith(driver.ErrRulesChanged) // Postgres sees a parent that we cannot
		}
		if err := c.raise(batch[0]); err != nil {
			return err
		}
		if accepted = batch[0]; accepted.set.key.Deferrable && !wholeTransaction { // a function may have deferred it
			c.Undecided = true
			sets = slices.DeleteFunc(sets, func(s *keySet) bool { return s == accepted.set })
			batch = slices.DeleteFunc(batch, func(s suspect) bool { return s.set == accepted.set })
		}
	}
	if err := errors.Join(c.Keys.err, reader.err); err != nil {
		return c.Driver.FailWith(driver.StorageError(err))
	}
	return nil
}

// suspects returns the next doubted keys, by row and then by the name of the key's trigger, or none at the end.
func (r *rowReader) suspects(sets []*keySet, doubted func(*keySet, *row) bool) (batch []suspect) {
	byTrigger := func(a, b suspect) int {
		return strings.Compare(a.set.key.Leaves[r.row.leaf].Name, b.set.key.Leaves[r.row.leaf].Name)
	}
	for size := 0; len(batch) < judgedKeys && size < judgedBytes && r.next(); {
		earlier := len(batch)
		for _, set := range sets {
			if doubted(set, &r.row) {
				batch, size = append(batch, suspect{r.row.clone(), set}), size+r.row.size()
			}
		}
		slices.SortStableFunc(batch[earlier:], byTrigger)
	}
	return batch
}

// firstMiss is the statement that sets miss to the position of the first key that breaks its constraint, if any.
func (k *Keys) firstMiss(sets []*keySet, batch []suspect, miss *int) driver.Statement {
	var keys []*checksql.Key
	var used []int
	all := &chunk{count: len(batch)}
	for _, set := range sets {
		keys, used = append(keys, set.key), append(used, set.key.Columns...)
		for _, column := range set.key.Columns {
			var elements []byte
			for _, s := range batch {
				var value []byte
				if s.set == set && set.demand(s.row) != mixedNulls {
					value = s.row.values[column]
				}
				elements = wire.AppendValue(elements, value)
			}
			all.columns = append(all.columns, elements)
		}
	}
	return driver.Statement{
		SQL: checksql.FirstMissSQL(keys, k.form), Arguments: all.arguments(k.plan, used, k.form), Binary: true,
		OnRow: func(row [][]byte) { *miss = positionIn(row) },
	}
}
