package check

import (
	"encoding/binary"
	"errors"

	"pgsluice/internal/keyset"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/checksql"
)

// demand is what a foreign key asks of a row.
type demand uint8

const (
	needsNothing demand = iota
	needsParent
	mixedNulls // which MATCH FULL forbids
)

// keySet is the distinct values of one foreign key.
type keySet struct {
	key    *checksql.Key
	plan   *rewrite.Plan
	flag   uint64 // its bit in a row's unchanged
	budget *keyset.Budget

	width  int // of the values in ints, which holds a key of one integer column
	ints   *keyset.Ints
	others *keyset.Bytes

	proved     *provedKeys // by the run's earlier batches; nil outside a run
	seen       provedKeys
	needed     bool // some row has needed a parent
	sorted     bool // it takes no more keys
	mixedNulls bool
	suspects   filter // the keys that a lookup has missed

	picked  [][]byte
	encoded []byte
	batch   []int64
}

func newKeySet(plan *rewrite.Plan, key *checksql.Key, budget *keyset.Budget) *keySet {
	s := &keySet{key: key, plan: plan, budget: budget, seen: provedKeys{budget: budget}}
	if column := plan.Columns[key.Columns[0]]; len(key.Columns) == 1 && column.Class == checksql.Integer {
		s.width, s.ints = column.Width, keyset.NewInts(budget)
	} else {
		s.others = keyset.NewBytes(budget)
	}
	return s
}

func (s *keySet) hasMisses() bool { return s.suspects.bits != nil || s.mixedNulls }

// suspect reports whether the lookups have failed to prove a row. It errs towards yes.
func (s *keySet) suspect(r *row) bool {
	demand := s.demand(r)
	return demand == mixedNulls || demand == needsParent && s.suspects.mayHave(s.pick(r.values))
}

// unseen reports whether a row needs a lookup that no earlier one has made. It errs towards yes.
func (s *keySet) unseen(r *row) bool {
	demand, key := s.demand(r), s.pick(r.values)
	return demand == mixedNulls || demand == needsParent && !s.proved.has(key) && s.seen.add(key)
}

func (s *keySet) demand(r *row) demand {
	if r.unchanged&s.flag != 0 {
		return needsNothing
	}
	if s.plan.Uneven {
		if _, applies := s.key.Leaves[r.leaf]; !applies {
			return needsNothing
		}
	}
	nulls := 0
	for _, column := range s.key.Columns {
		if r.values[column] == nil {
			nulls++
		}
	}
	switch {
	case nulls == 0:
		return needsParent
	case nulls < len(s.key.Columns) && s.key.MatchFull:
		return mixedNulls
	}
	return needsNothing
}

// pick returns this key's values out of a row's, until the next call.
func (s *keySet) pick(values [][]byte) [][]byte {
	s.picked = s.picked[:0]
	for _, column := range s.key.Columns {
		s.picked = append(s.picked, values[column])
	}
	return s.picked
}

// add takes a row's values.
func (s *keySet) add(values [][]byte) error {
	key := values[s.key.Columns[0]:][:1]
	if len(s.key.Columns) > 1 {
		key = s.pick(values)
	}
	if s.proved.has(key) {
		return nil
	}
	return s.addKey(key)
}

func (s *keySet) addKey(key [][]byte) error {
	value := key[0]
	switch {
	case s.width == 2:
		return s.ints.Add(int64(int16(binary.BigEndian.Uint16(value))))
	case s.width == 4:
		return s.ints.Add(int64(int32(binary.BigEndian.Uint32(value))))
	case s.width == 8:
		return s.ints.Add(int64(binary.BigEndian.Uint64(value)))
	case len(s.key.Columns) == 1:
		return s.others.Add(value) // bare, so that the order is close to the index's
	}
	s.encoded = appendKey(s.encoded[:0], key)
	return s.others.Add(s.encoded)
}

func appendKey(dst []byte, key [][]byte) []byte {
	for _, value := range key {
		dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
	}
	return dst
}

func (s *keySet) sort() error {
	s.sorted = true
	if s.ints != nil {
		return s.ints.Sort()
	}
	return s.others.Sort()
}

// next returns the next keys in order, up to about maxBytes of them. None are left if it is empty.
func (s *keySet) next(maxBytes int, rows int64) (c *chunk, err error) {
	c = newChunk(s)
	if s.ints != nil {
		if size := min(chunkKeys, maxBytes/(4+s.width), int(rows)+1); cap(s.batch) != size {
			s.batch = make([]int64, size)
		}
		s.batch, err = s.ints.Next(s.batch)
		c.addInts(s.batch, s.width)
		if s.key.Parent.Partitioned() {
			c.dense = denseArguments(s.batch, partitionedSparseness)
		} else {
			c.dense = denseArguments(s.batch, sparseness)
		}
		return c, err
	}
	for c.count < chunkKeys && c.bytes < maxBytes {
		key, ok, err := s.others.Next()
		if !ok {
			return c, err
		}
		s.picked = s.picked[:0]
		if len(s.key.Columns) == 1 {
			s.picked = append(s.picked, key)
		}
		for len(s.picked) < len(s.key.Columns) {
			var value []byte
			value, key, _ = wire.CutValue(key)
			s.picked = append(s.picked, value)
		}
		c.add(s.picked)
	}
	return c, nil
}

// absorb adds all of another set's keys.
func (s *keySet) absorb(other *keySet, rows int64) error {
	s.mixedNulls = s.mixedNulls || other.mixedNulls
	err := other.sort()
	for err == nil {
		var keys *chunk
		if keys, err = other.next(smallWindow, rows); keys.count == 0 {
			break
		}
		keys.each(func(_ int, values [][]byte) { err = errors.Join(err, s.addKey(values)) })
	}
	return err
}

// rest gives back most of the set's memory while it waits.
func (s *keySet) rest() error {
	s.batch = nil
	if s.ints != nil {
		return s.ints.Rest()
	}
	return s.others.Rest()
}

func (s *keySet) close() {
	Proved{&s.seen}.Close()
	if s.ints != nil {
		s.ints.Close()
	} else {
		s.others.Close()
	}
}
