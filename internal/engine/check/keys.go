package check

import (
	"encoding/binary"
	"slices"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/keyset"
	"pgsluice/rewrite"
	"pgsluice/rewrite/checksql"
)

// Keys collects a load's keys: a set for each foreign key, for the check, and
// a log of the rows in order, to find the first bad one if the check has misses.
type Keys struct {
	plan   *rewrite.Plan
	budget *keyset.Budget
	sets   []*keySet
	log    *rowLog // nil if they are Kept
	rows   int64
	checks int64 // rows times the keys that each needs
	err    error
	flags  int // how many of a row's stored columns say that a key is unchanged

	form checksql.Form
	// doubtful says that the keys read from COPY data may not be the stored ones.
	doubtful bool
}

// NewKeys returns an empty collection, which the caller must Close.
func NewKeys(plan *rewrite.Plan, budget *keyset.Budget) *Keys {
	k := &Keys{plan: plan, budget: budget, flags: plan.Returning().UnchangedFlags(), log: newRowLog(budget, len(plan.Columns))}
	for i, key := range plan.Keys {
		k.sets = append(k.sets, newKeySet(plan, key, budget))
		k.sets[i].flag = 1 << i
	}
	return k
}

// Close gives back the memory and the files.
func (k *Keys) Close() {
	if k.log != nil {
		k.log.close()
	}
	for _, set := range k.sets {
		set.close()
	}
}

func (k *Keys) reset() {
	k.Close()
	*k = *NewKeys(k.plan, k.budget)
}

// Plan returns the plan as last revised.
func (k *Keys) Plan() *rewrite.Plan { return k.plan }

// Checks returns how many checks Postgres would have made.
func (k *Keys) Checks() int64 { return k.checks }

// UsePlan follows a revision.
func (k *Keys) UsePlan(plan *rewrite.Plan) {
	k.plan = plan
	for i, set := range k.sets {
		set.plan, set.key = plan, plan.Keys[i]
	}
}

// liveSets leaves out those of keys that have been dropped, or that no stored row is under.
func (k *Keys) liveSets() []*keySet {
	return slices.DeleteFunc(slices.Clone(k.sets), func(s *keySet) bool { return s.key.Gone() })
}

func (k *Keys) forgetMisses() {
	for _, set := range k.sets {
		set.suspects = filter{}
	}
}

// accountFor reports whether these are the keys of all the rows that the server counted.
func (k *Keys) accountFor(rows int64) bool { return k.rows == rows && (!k.doubtful || rows == 0) }

// AddSent takes the values of the plan's Columns, for a row that the proxy has sent as COPY data.
func (k *Keys) AddSent(mark driver.Mark, values [][]byte) { k.add(&row{values: values, mark: mark}) }

// AddStored takes the plan's stored columns, in binary. A Failure for that row will carry the mark.
func (k *Keys) AddStored(mark driver.Mark, stored [][]byte) {
	r := k.storedRow(mark, stored)
	for i, flag := range stored[len(stored)-k.flags:] {
		if len(flag) == 1 && flag[0] == 1 {
			r.unchanged |= 1 << i
		}
	}
	k.add(&r)
}

func (k *Keys) storedRow(mark driver.Mark, stored [][]byte) row {
	n := len(k.plan.Columns)
	r := row{values: stored[:n], mark: mark, leaf: k.plan.Target.OID, place: place(stored[n])}
	if k.plan.Target.Partitioned() {
		r.leaf = binary.BigEndian.Uint32(stored[n+1])
	}
	return r
}

func (k *Keys) add(r *row) {
	if k.rows++; k.err != nil {
		return
	}
	k.err = k.log.add(r)
	for _, set := range k.sets {
		switch set.demand(r) {
		case needsParent:
			k.checks++
			set.needed = true
			if err := set.add(r.values); err != nil {
				k.err = err
			}
		case mixedNulls:
			set.mixedNulls, set.needed = true, true
		case needsNothing:
		}
	}
}

// arguments returns a chunk as the array parameters of a Bind.
func (k *Keys) arguments(c *chunk) []byte { return c.arguments(k.plan, c.set.key.Columns, k.form) }

// oneOf is arguments for a single value of each used column.
func (k *Keys) oneOf(used []int, values [][]byte, form checksql.Form) []byte {
	c := &chunk{columns: make([][]byte, len(used))}
	c.add(values)
	return c.arguments(k.plan, used, form)
}
