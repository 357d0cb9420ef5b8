package check

import (
	"hash/maphash"
	"slices"
)

const filterBits = 1 << 21

// filter is a Bloom filter of keys, so its size is fixed however many there
// are. A row that it names wrongly only gets looked at twice.
type filter struct {
	bits []uint64 // nil while it is empty
	seed maphash.Seed
}

func (f *filter) add(key [][]byte) {
	if f.bits == nil {
		f.bits, f.seed = make([]uint64, filterBits/64), maphash.MakeSeed()
	}
	for _, bit := range f.positions(key) {
		f.bits[bit/64] |= 1 << (bit % 64)
	}
}

func (f *filter) mayHave(key [][]byte) bool {
	return f.bits != nil && !slices.ContainsFunc(f.positions(key), func(bit uint64) bool { return f.bits[bit/64]&(1<<(bit%64)) == 0 })
}

func (f *filter) positions(key [][]byte) []uint64 {
	const odd = 0x9e3779b97f4a7c15
	var hash uint64
	for _, value := range key {
		hash = hash*odd + maphash.Bytes(f.seed, value)
	}
	return []uint64{hash % filterBits, hash >> 32 % filterBits}
}
