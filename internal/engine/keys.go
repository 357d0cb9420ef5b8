package engine

import (
	"encoding/binary"
	"errors"
	"slices"

	"pgsluice/internal/keyset"
	"pgsluice/rewrite"
	"pgsluice/rewrite/checksql"
)

// keys collects a load's keys: a set for each foreign key, for the check, and
// a log of the rows in order, to find the first bad one if the check has misses.
type keys struct {
	plan   *rewrite.Plan
	budget *keyset.Budget
	sets   []*keySet
	log    *rowLog // nil in the ledger
	rows   int64
	checks int64 // rows times the keys that each needs
	err    error

	form checksql.Form
	// doubtful says that the keys read from COPY data may not be the stored ones.
	doubtful bool
}

func newKeys(plan *rewrite.Plan, budget *keyset.Budget) *keys {
	k := &keys{plan: plan, budget: budget, log: newRowLog(budget, len(plan.Columns))}
	for i, key := range plan.Keys {
		k.sets = append(k.sets, newKeySet(plan, key, budget))
		k.sets[i].flag = 1 << i
	}
	return k
}

func (k *keys) close() {
	if k.log != nil {
		k.log.close()
	}
	for _, set := range k.sets {
		set.close()
	}
}

func (k *keys) reset() {
	k.close()
	*k = *newKeys(k.plan, k.budget)
}

// skipProved leaves out of the sets the keys that are proved already. Those of a deferred key never are.
func (k *keys) skipProved(proved []*provedKeys, defers func(*checksql.Key) bool) {
	for i, set := range k.sets {
		if !defers(set.Key) {
			set.proved = proved[i]
		}
	}
}

// usePlan follows a revision.
func (k *keys) usePlan(plan *rewrite.Plan) {
	k.plan = plan
	for i, set := range k.sets {
		set.plan, set.Key = plan, plan.Keys[i]
	}
}

// liveSets leaves out those of keys that have been dropped, or that no stored row is under.
func (k *keys) liveSets() []*keySet {
	return slices.DeleteFunc(slices.Clone(k.sets), func(s *keySet) bool { return s.Gone() })
}

func (k *keys) forgetMisses() {
	for _, set := range k.sets {
		if set.missing != nil {
			set.missing.close()
			set.missing, set.suspects = nil, nil
		}
	}
}

// takeOver moves some of a load's sets, one for each of k's keys, into k.
func (k *keys) takeOver(loaded *keys, sets []*keySet) (err error) {
	k.rows += loaded.rows
	if k.sets == nil {
		k.sets = sets
		loaded.sets = slices.DeleteFunc(loaded.sets, func(s *keySet) bool { return slices.Contains(sets, s) })
		k.usePlan(k.plan)
	}
	for i, set := range k.sets {
		if set != sets[i] {
			err = errors.Join(err, set.absorb(sets[i], loaded.rows))
		}
		err = errors.Join(err, set.rest())
	}
	return err
}

// accountFor reports whether these are the keys of all the rows that the server counted.
func (k *keys) accountFor(rows int64) bool { return k.rows == rows && (!k.doubtful || rows == 0) }

// addStored takes the plan's stored columns, in binary.
func (k *keys) addStored(mark Mark, stored [][]byte) {
	r := k.storedRow(mark, stored)
	for i, flag := range stored[len(stored)-k.plan.Returning().UnchangedFlags():] {
		if len(flag) == 1 && flag[0] == 1 {
			r.unchanged |= 1 << i
		}
	}
	k.add(&r)
}

func (k *keys) storedRow(mark Mark, stored [][]byte) row {
	n := len(k.plan.Columns)
	r := row{values: stored[:n], mark: mark, leaf: k.plan.Target.OID, place: place(stored[n])}
	if k.plan.Target.Partitioned() {
		r.leaf = binary.BigEndian.Uint32(stored[n+1])
	}
	return r
}

func (k *keys) add(r *row) {
	if k.rows++; k.err != nil {
		return
	}
	k.err = k.log.add(r)
	for _, set := range k.sets {
		demand := set.demand(r)
		set.events = set.events || demand != needsNothing || k.plan.Returning().UnchangedFlags() == 0 // an update to null queues none
		switch demand {
		case needsParent:
			k.checks++
			if err := set.add(r.values); err != nil {
				k.err = err
			}
		case mixedNulls:
			set.mixedNulls = true
		case needsNothing:
		}
	}
}

// arguments returns a chunk as the array parameters of a Bind.
func (k *keys) arguments(c *chunk) []byte { return c.arguments(k.plan, c.set.Columns, k.form) }

// oneOf is arguments for a single value of each used column.
func (k *keys) oneOf(used []int, values [][]byte, form checksql.Form) []byte {
	c := &chunk{columns: make([][]byte, len(used))}
	c.add(values)
	return c.arguments(k.plan, used, form)
}
