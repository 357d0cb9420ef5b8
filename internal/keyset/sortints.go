package keyset

import (
	"math/bits"
	"slices"
)

const maxDigitBits = 11 // the counters and the write positions stay in cache

// sortInts sorts keys in place and drops repeats. It asks for scratch space of
// at most len(keys), and only for as much as it needs.
func sortInts(keys []int64, scratch func(n int) []int64) []int64 {
	if len(keys) < 256 {
		slices.Sort(keys)
	}
	if slices.IsSorted(keys) {
		return slices.Compact(keys)
	}
	low := slices.Min(keys)
	span := uint64(slices.Max(keys) - low)
	if span/64 < uint64(len(keys)) {
		return bitmapSort(keys, low, scratch(int(span/64)+1))
	}
	radixSort(keys, low, bits.Len64(span), scratch(len(keys)))
	return slices.Compact(keys)
}

// bitmapSort suits keys that lie close together, as those from a sequence do.
func bitmapSort(keys []int64, low int64, bitmap []int64) []int64 {
	clear(bitmap)
	for _, key := range keys {
		offset := uint64(key - low)
		bitmap[offset/64] |= 1 << (offset % 64)
	}
	keys = keys[:0]
	for i, word := range bitmap {
		for ; word != 0; word &= word - 1 {
			keys = append(keys, low+int64(i*64+bits.TrailingZeros64(uint64(word))))
		}
	}
	return keys
}

// radixSort orders keys by the width lowest bits of their distance from low,
// least significant digit first.
func radixSort(keys []int64, low int64, width int, scratch []int64) {
	const mask = 1<<maxDigitBits - 1
	from, to := keys, scratch
	for shift := 0; shift < width; shift += maxDigitBits {
		var next [mask + 1]int
		for _, key := range from {
			next[uint64(key-low)>>(shift&63)&mask]++
		}
		countsToOffsets(next[:])
		for _, key := range from {
			digit := uint64(key-low) >> (shift & 63) & mask
			to[next[digit]] = key
			next[digit]++
		}
		from, to = to, from
	}
	if &from[0] != &keys[0] {
		copy(keys, from)
	}
}

func countsToOffsets(counts []int) {
	total := 0
	for i, n := range counts {
		counts[i] = total
		total += n
	}
}
