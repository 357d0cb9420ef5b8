package keyset

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

const benchBudget = 64 << 20

var benchSizes = []int{1000, 1_000_000, 10_000_000}

// The benchmarks make their keys as they go, so that the process's peak memory
// is the set's.
func BenchmarkInts(b *testing.B) {
	for _, name := range []string{"dense", "sparse", "any", "few", "ascending"} {
		for _, n := range benchSizes {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				b.ReportAllocs()
				budget, shape, r := NewBudget(benchBudget, b.TempDir()), intShapes[name], rand.New(rand.NewPCG(1, 1))
				dst := make([]int64, 1<<15)
				for b.Loop() {
					s := NewInts(budget)
					for i := range n {
						_ = s.Add(shape(r, i)) // Sort repeats any error.
					}
					err := s.Sort()
					for more := true; more && err == nil; more = len(dst) > 0 {
						dst, err = s.Next(dst)
					}
					check(b, err)
					s.Close()
				}
			})
		}
	}
}

func BenchmarkBytes(b *testing.B) {
	for _, name := range []string{"uuid", "text", "few"} {
		for _, n := range benchSizes {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				b.ReportAllocs()
				budget, shape, r := NewBudget(benchBudget, b.TempDir()), byteShapes[name], rand.New(rand.NewPCG(1, 1))
				var key []byte
				for b.Loop() {
					s := NewBytes(budget)
					for range n {
						key = shape(key[:0], r)
						_ = s.Add(key) // Sort repeats any error.
					}
					err := s.Sort()
					for more := true; more && err == nil; {
						_, more, err = s.Next()
					}
					check(b, err)
					s.Close()
				}
			})
		}
	}
}
