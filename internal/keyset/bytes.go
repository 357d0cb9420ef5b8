package keyset

import (
	"bufio"
	"bytes"
	"errors"
	"hash/maphash"
)

const (
	entryCost = 32      // an entry and its scratch space
	maxArena  = 1 << 30 // keeps offsets within an entry; also Postgres's limit for a value
)

var (
	filterSeed    = maphash.MakeSeed()
	errKeyTooLong = errors.New("a key is longer than 1 GiB")
)

// Bytes is a set of byte-string keys: Add them all, Sort, then read them with
// Next. It is not safe for concurrent use. After a failure every call fails.
type Bytes struct {
	store
	arena   arena
	entries []entry
	scratch []entry
}

// NewBytes returns an empty set, which the caller must Close.
func NewBytes(b *Budget) *Bytes { return &Bytes{store: newStore(b)} }

// Add puts a copy of key in the set.
func (s *Bytes) Add(key []byte) error {
	if s.sorted || s.err != nil {
		return s.addError()
	}
	if len(s.entries) == cap(s.entries) || len(key) > cap(s.arena)-len(s.arena) {
		if s.makeRoom(len(key)); s.err != nil {
			return s.err
		}
	}
	if s.filter != nil {
		slot := uint16(maphash.Bytes(filterSeed, key))
		for ; s.filter[slot] != 0; slot++ {
			if bytes.Equal(s.arena.key(s.entries[s.filter[slot]-1]), key) {
				return nil
			}
		}
		s.filter[slot] = uint16(len(s.entries) + 1)
	}
	s.entries = append(s.entries, entry{prefix: prefixOf(key), offset: uint32(len(s.arena)), size: uint32(len(key))})
	s.arena = append(s.arena, key...)
	s.adjustFilter(len(s.entries))
	return nil
}

func (s *Bytes) makeRoom(keySize int) {
	if keySize > maxArena {
		s.err = errKeyTooLong
		return
	}
	if s.grow(keySize) {
		return
	}
	if len(s.entries) > 0 {
		s.compact()
		s.spill()
	}
	if !s.grow(keySize) {
		// The caller holds this key already, so one copy beyond the budget is fair.
		s.entries, s.scratch, s.arena = make([]entry, 0, 1), nil, make(arena, 0, keySize)
		s.account.charge(entryCost + keySize)
	}
}

// grow makes room for one more key if the budget allows.
func (s *Bytes) grow(keySize int) bool {
	entries, size := cap(s.entries), cap(s.arena)
	if len(s.entries) == entries {
		entries = max(2*entries, 64)
	}
	if need := len(s.arena) + keySize; need > size {
		size = max(2*size, need, 1024)
	}
	if size > maxArena || !s.account.cover(entries*entryCost+size) {
		return false
	}
	if entries > cap(s.entries) {
		s.entries, s.scratch = append(make([]entry, 0, entries), s.entries...), nil
	}
	if size > cap(s.arena) {
		s.arena = append(make(arena, 0, size), s.arena...)
	}
	return true
}

func (s *Bytes) compact() {
	s.dropFilter()
	if cap(s.scratch) < len(s.entries) {
		s.scratch = make([]entry, len(s.entries))
	}
	s.entries = s.arena.sortDistinct(s.entries, s.scratch[:len(s.entries)])
}

func (s *Bytes) spill() {
	s.err = s.runs.add(func(w *bufio.Writer) {
		for _, e := range s.entries {
			put(w, s.arena.key(e))
		}
	})
	s.entries, s.arena = s.entries[:0], s.arena[:0]
}

// Rest makes the set cheap to keep until more keys come: it keeps at most
// 32 KiB, and spills if that is too little. Sort repeats any error.
func (s *Bytes) Rest() error {
	if s.sorted || s.err != nil || s.account.reserved <= minimum {
		return s.err
	}
	s.compact()
	size := 0
	for _, e := range s.entries {
		size += int(e.size)
	}
	if len(s.entries)*entryCost+size > restingSize {
		s.spill()
		size = 0
	}
	entries, keys := make([]entry, len(s.entries)), make(arena, 0, size)
	for i, e := range s.entries {
		key := s.arena.key(e)
		entries[i] = entry{prefix: prefixOf(key), offset: uint32(len(keys)), size: e.size}
		keys = append(keys, key...)
	}
	s.entries, s.scratch, s.arena = entries, nil, keys
	s.account.charge(len(entries)*entryCost + size)
	return s.err
}

// Sort ends the adding. Calling it again makes Next start over.
func (s *Bytes) Sort() error {
	if !s.sorted && s.err == nil {
		if s.compact(); len(s.runs.list) > 0 {
			s.spill()
			s.entries, s.arena = nil, nil
		}
		s.scratch = nil
		s.account.charge(cap(s.entries)*entryCost/2 + cap(s.arena))
	}
	return s.rewind()
}

// Next returns the next distinct key in the order of bytes.Compare. The key is
// valid until the next call, and may be nil if it is empty.
func (s *Bytes) Next() (key []byte, ok bool, err error) {
	if err := s.readError(); err != nil {
		return nil, false, err
	}
	if s.merger != nil {
		key, ok = s.merger.next()
		s.err = s.merger.err
		return key, ok, s.err
	}
	if s.read == len(s.entries) {
		return nil, false, nil
	}
	s.read++
	return s.arena.key(s.entries[s.read-1]), true, nil
}

// Close frees the set's memory and file. It may be called more than once.
func (s *Bytes) Close() {
	s.close()
	s.entries, s.scratch, s.arena = nil, nil, nil
}
