package check

import "hash/maphash"

const filterBits = 1 << 21

// filter is a Bloom filter of keys, so its size is fixed however many there
// are. A row that it names wrongly only gets looked at twice.
type filter struct {
	bits [filterBits / 64]uint64
	seed maphash.Seed
}

func newFilter() *filter { return &filter{seed: maphash.MakeSeed()} }

func (f *filter) add(key [][]byte) {
	for _, bit := range f.positions(key) {
		f.bits[bit/64] |= 1 << (bit % 64)
	}
}

func (f *filter) mayHave(key [][]byte) bool {
	for _, bit := range f.positions(key) {
		if f.bits[bit/64]&(1<<(bit%64)) == 0 {
			return false
		}
	}
	return true
}

func (f *filter) positions(key [][]byte) [2]uint64 {
	const odd = 0x9e3779b97f4a7c15
	var hash uint64
	for _, value := range key {
		hash = hash*odd + maphash.Bytes(f.seed, value)
	}
	return [2]uint64{hash % filterBits, hash >> 32 % filterBits}
}
