package keyset

import (
	"bufio"
	"encoding/binary"
	"slices"
)

const (
	intCost = 16 // a key and its scratch space
	signBit = 1 << 63
)

// Ints is a set of integer keys: Add them all, Sort, then read them with Next.
// It is not safe for concurrent use. After a failure every call fails.
type Ints struct {
	store
	keys    []int64
	scratch []int64
}

// NewInts returns an empty set, which the caller must Close.
func NewInts(b *Budget) *Ints { return &Ints{store: newStore(b)} }

// Add puts a key in the set.
func (s *Ints) Add(key int64) error {
	if s.sorted || s.err != nil {
		return s.addError()
	}
	if len(s.keys) == cap(s.keys) {
		if s.makeRoom(); s.err != nil {
			return s.err
		}
	}
	if s.filter != nil {
		slot := uint16(uint64(key) * 0x9E3779B97F4A7C15 >> (64 - filterBits))
		for ; s.filter[slot] != 0; slot++ {
			if s.keys[s.filter[slot]-1] == key {
				return nil
			}
		}
		s.filter[slot] = uint16(len(s.keys) + 1)
	}
	s.keys = append(s.keys, key)
	s.adjustFilter(len(s.keys))
	return nil
}

func (s *Ints) makeRoom() {
	if size := max(2*cap(s.keys), 256); s.account.cover(size * intCost) {
		s.keys, s.scratch = append(make([]int64, 0, size), s.keys...), nil
		return
	}
	if s.compact(); len(s.keys) > cap(s.keys)/2 {
		s.spill()
	}
}

func (s *Ints) compact() {
	s.dropFilter()
	s.keys = sortInts(s.keys, func(n int) []int64 {
		if cap(s.scratch) < n {
			s.scratch = make([]int64, n)
		}
		return s.scratch[:n]
	})
}

func (s *Ints) spill() {
	s.err = s.runs.add(func(w *bufio.Writer) {
		var encoded [8]byte
		for _, key := range s.keys {
			binary.BigEndian.PutUint64(encoded[:], uint64(key)^signBit)
			put(w, encoded[:])
		}
	})
	s.keys = s.keys[:0]
}

// Rest makes the set cheap to keep until more keys come: it keeps at most
// 32 KiB, and spills if that is too little. Sort repeats any error.
func (s *Ints) Rest() error {
	if s.sorted || s.err != nil || s.account.reserved <= minimum {
		return s.err
	}
	if s.compact(); len(s.keys)*intCost > restingSize {
		s.spill()
	}
	s.keys, s.scratch = append(make([]int64, 0, len(s.keys)), s.keys...), nil
	s.account.charge(cap(s.keys) * intCost)
	return s.err
}

// Sort ends the adding. Calling it again makes Next start over.
func (s *Ints) Sort() error {
	if !s.sorted && s.err == nil {
		if s.compact(); len(s.runs.list) > 0 {
			s.spill()
			s.keys = nil
		}
		s.scratch = nil
		s.account.charge(cap(s.keys) * intCost / 2)
	}
	return s.rewind()
}

// Next overwrites dst with up to cap(dst) further keys, ascending and
// distinct. The result is empty at the end.
func (s *Ints) Next(dst []int64) ([]int64, error) {
	if err := s.readError(); err != nil {
		return nil, err
	}
	// An empty result must only ever mean the end.
	dst = slices.Grow(dst[:0], 1)
	if s.merger == nil {
		n := copy(dst[:cap(dst)], s.keys[s.read:])
		s.read += n
		return dst[:n], nil
	}
	for len(dst) < cap(dst) {
		key, ok := s.merger.next()
		if !ok {
			break
		}
		dst = append(dst, int64(binary.BigEndian.Uint64(key)^signBit))
	}
	if s.err = s.merger.err; s.err != nil {
		return nil, s.err
	}
	return dst, nil
}

// Close frees the set's memory and file. It may be called more than once.
func (s *Ints) Close() {
	s.close()
	s.keys, s.scratch = nil, nil
}
