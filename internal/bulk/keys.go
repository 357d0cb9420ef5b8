package bulk

import (
	"encoding/binary"
	"errors"

	"pgsluice/internal/keyset"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// keys collects a load's keys: a set for each foreign key, for the check, and
// a log of the rows in order, to find the first bad one if the check has misses.
type keys struct {
	plan   *rewrite.Plan
	budget *keyset.Budget
	sets   []*keySet
	log    *rowLog
	rows   int64
	err    error

	form rewrite.Form
	// copied says that the rows were read from COPY data, so their places are unknown.
	copied, copiedBinary bool
	// doubtful says that the keys may not be the stored ones, and must be read back.
	doubtful bool
	suspects suspects

	values  [][]byte
	scratch [][16]byte
}

func newKeys(plan *rewrite.Plan, budget *keyset.Budget) *keys {
	k := &keys{plan: plan, budget: budget, log: newRowLog(budget, len(plan.Columns))}
	for _, key := range plan.Keys {
		k.sets = append(k.sets, newKeySet(plan, key, budget))
	}
	return k
}

func (k *keys) close() {
	k.log.close()
	for _, set := range k.sets {
		set.close()
	}
}

func (k *keys) startCopy(isBinary bool) {
	k.copied, k.copiedBinary = true, isBinary
	k.values, k.scratch = make([][]byte, len(k.plan.Columns)), make([][16]byte, len(k.plan.Columns))
	k.doubtful = k.plan.Uneven // the data does not say which partition, so which keys, a row gets
	if !isBinary {
		k.form = rewrite.CopyText
	}
}

func (k *keys) addCopied(fields [][]byte) {
	for i := 0; i < len(fields) && !k.doubtful; i++ {
		value, sure := copiedValue(&k.plan.Columns[i], fields[i], k.copiedBinary, &k.scratch[i])
		k.values[i], k.doubtful = value, !sure
	}
	if !k.doubtful {
		k.add(&row{values: k.values})
	}
}

// addStored takes the plan's stored columns, in binary.
func (k *keys) addStored(mark int64, stored [][]byte) {
	r := storedRow(k.plan, mark, stored)
	k.add(&r)
}

func storedRow(plan *rewrite.Plan, mark int64, stored [][]byte) row {
	n := len(plan.Columns)
	r := row{values: stored[:n], mark: mark, leaf: plan.Target.OID, place: place(stored[n])}
	if len(stored) > n+1 {
		r.leaf = binary.BigEndian.Uint32(stored[n+1])
	}
	return r
}

func (k *keys) add(r *row) {
	if k.err != nil {
		return
	}
	k.rows++
	k.err = k.log.add(r)
	for _, set := range k.sets {
		switch set.demand(r) {
		case needsParent:
			if err := set.add(r.values); err != nil {
				k.err = err
			}
		case mixedNulls:
			k.suspects.mixedNulls = true
		case needsNothing:
		}
	}
}

func (k *keys) sort() error {
	for _, set := range k.sets {
		k.err = errors.Join(k.err, set.sort())
	}
	return k.err
}

// isSuspect reports whether the check has failed to prove a row. It errs towards yes.
func (k *keys) isSuspect(r *row) bool {
	for i, set := range k.sets {
		demand := set.demand(r)
		if demand == mixedNulls || demand == needsParent && k.suspects.mayHave(i, set.pick(r.values)) {
			return true
		}
	}
	return false
}

// demand is what a foreign key asks of a row.
type demand uint8

const (
	needsNothing demand = iota
	needsParent
	mixedNulls // which MATCH FULL forbids
)

// keySet is the distinct values of one foreign key.
type keySet struct {
	*rewrite.Key
	uneven  bool
	width   int // of the values in ints, which holds a key of one integer column
	ints    *keyset.Ints
	others  *keyset.Bytes
	picked  [][]byte
	encoded []byte
	batch   []int64
}

func newKeySet(plan *rewrite.Plan, key *rewrite.Key, budget *keyset.Budget) *keySet {
	s := &keySet{Key: key, uneven: plan.Uneven}
	if column := plan.Columns[key.Columns[0]]; len(key.Columns) == 1 && column.Class == rewrite.Integer {
		s.width, s.ints = column.Width, keyset.NewInts(budget)
	} else {
		s.others = keyset.NewBytes(budget)
	}
	return s
}

func (s *keySet) demand(r *row) demand {
	if s.uneven {
		if _, applies := s.Leaves[r.leaf]; !applies {
			return needsNothing
		}
	}
	nulls := 0
	for _, column := range s.Columns {
		if r.values[column] == nil {
			nulls++
		}
	}
	switch {
	case nulls == 0:
		return needsParent
	case nulls < len(s.Columns) && s.MatchFull:
		return mixedNulls
	}
	return needsNothing
}

// pick returns this key's values out of a row's, until the next call.
func (s *keySet) pick(values [][]byte) [][]byte {
	s.picked = s.picked[:0]
	for _, column := range s.Columns {
		s.picked = append(s.picked, values[column])
	}
	return s.picked
}

func (s *keySet) add(values [][]byte) error {
	value := values[s.Columns[0]]
	switch {
	case s.width == 2:
		return s.ints.Add(int64(int16(binary.BigEndian.Uint16(value))))
	case s.width == 4:
		return s.ints.Add(int64(int32(binary.BigEndian.Uint32(value))))
	case s.width == 8:
		return s.ints.Add(int64(binary.BigEndian.Uint64(value)))
	case len(s.Columns) == 1:
		return s.others.Add(value) // bare, so that the order is close to the index's
	}
	s.encoded = s.encoded[:0]
	for _, column := range s.Columns {
		s.encoded = wire.AppendValue(s.encoded, values[column])
	}
	return s.others.Add(s.encoded)
}

func (s *keySet) sort() error {
	if s.ints != nil {
		return s.ints.Sort()
	}
	return s.others.Sort()
}

// fill adds the next keys in order to c, until it is full or there are no more.
func (s *keySet) fill(c *chunk, rows int64) (err error) {
	if s.ints != nil {
		if s.batch == nil {
			s.batch = make([]int64, min(chunkKeys, rows+1))
		}
		s.batch, err = s.ints.Next(s.batch)
		c.addInts(s.batch, s.width)
		if s.Parent.Partitioned() {
			c.dense = denseArguments(s.batch, partitionedSparseness)
		} else {
			c.dense = denseArguments(s.batch, sparseness)
		}
		return err
	}
	for !c.full() {
		key, ok, err := s.others.Next()
		if !ok {
			return err
		}
		s.picked = s.picked[:0]
		if len(s.Columns) == 1 {
			s.picked = append(s.picked, key)
		}
		for len(s.picked) < len(s.Columns) {
			var value []byte
			value, key, _ = wire.CutValue(key)
			s.picked = append(s.picked, value)
		}
		c.add(s.picked)
	}
	return nil
}

func (s *keySet) close() {
	if s.ints != nil {
		s.ints.Close()
	} else {
		s.others.Close()
	}
}
