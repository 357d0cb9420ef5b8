package keyset

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

const (
	prefixBytes    = 7
	insertionLimit = 32
	maxLevels      = 48             // bounds the stack on keys that differ late
	repeated       = math.MaxUint32 // as an entry's size, marks it for removal
)

// arena holds keys back to back, which leaves the collector nothing to scan.
type arena []byte

// entry locates a key. Sorting moves entries, and mostly reads only prefixes.
type entry struct {
	prefix       uint64
	offset, size uint32
}

func (a arena) key(e entry) []byte { return a[e.offset : e.offset+e.size : e.offset+e.size] }

// prefixOf packs a key's first seven bytes and its length, up to eight.
// Prefixes order as their keys do, and two keys with the same prefix are
// equal unless that length is eight.
func prefixOf(key []byte) uint64 {
	if len(key) > prefixBytes {
		return binary.BigEndian.Uint64(key)&^0xFF | (prefixBytes + 1)
	}
	prefix := uint64(len(key))
	for i, b := range key {
		prefix |= uint64(b) << (56 - 8*i)
	}
	return prefix
}

// sortDistinct sorts entries in place and drops repeats. It spoils the prefixes.
func (a arena) sortDistinct(entries, scratch []entry) []entry {
	a.sort(entries, scratch, 0, 0)
	return slices.DeleteFunc(entries, func(e entry) bool { return e.size == repeated })
}

// sort is a radix sort, most significant digit first, that marks repeats. The
// keys agree in their first depth bytes, and the prefixes start after those.
func (a arena) sort(entries, scratch []entry, depth uint32, level int) {
	if len(entries) < 2 {
		return
	}
	if level > maxLevels {
		a.sortByComparing(entries)
		return
	}
	var differing uint64
	for _, e := range entries {
		differing |= e.prefix ^ entries[0].prefix
	}
	switch {
	case differing == 0 && byte(entries[0].prefix) <= prefixBytes:
		for i := 1; i < len(entries); i++ {
			entries[i].size = repeated
		}
	case differing == 0:
		depth += prefixBytes
		for i, e := range entries {
			entries[i].prefix = prefixOf(a.key(e)[depth:])
		}
		a.sort(entries, scratch, depth, level+1)
	case len(entries) <= insertionLimit:
		insertionSort(entries)
		a.sortGroups(entries, scratch, 0, depth, level)
	default:
		shift := max(bits.Len64(differing)-8, 0)
		distribute(entries, scratch, shift)
		a.sortGroups(entries, scratch, shift, depth, level)
	}
}

// sortGroups sorts each stretch whose prefixes agree above shift.
func (a arena) sortGroups(entries, scratch []entry, shift int, depth uint32, level int) {
	for len(entries) > 0 {
		n := 1
		for n < len(entries) && (entries[n].prefix^entries[0].prefix)>>(shift&63) == 0 {
			n++
		}
		if n > 1 {
			a.sort(entries[:n], scratch, depth, level+1)
		}
		entries = entries[n:]
	}
}

// distribute orders entries by the eight bits of their prefixes above shift.
func distribute(entries, scratch []entry, shift int) {
	var next [256]int
	for _, e := range entries {
		next[byte(e.prefix>>(shift&63))]++
	}
	countsToOffsets(next[:])
	for _, e := range entries {
		digit := byte(e.prefix >> (shift & 63))
		scratch[next[digit]] = e
		next[digit]++
	}
	copy(entries, scratch)
}

func insertionSort(entries []entry) {
	for i, e := range entries {
		for ; i > 0 && entries[i-1].prefix > e.prefix; i-- {
			entries[i] = entries[i-1]
		}
		entries[i] = e
	}
}

func (a arena) sortByComparing(entries []entry) {
	slices.SortFunc(entries, func(x, y entry) int { return bytes.Compare(a.key(x), a.key(y)) })
	for i := len(entries) - 1; i > 0; i-- {
		if bytes.Equal(a.key(entries[i]), a.key(entries[i-1])) {
			entries[i].size = repeated
		}
	}
}
