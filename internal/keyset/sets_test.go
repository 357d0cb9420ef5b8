package keyset

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func drainInts(s *Ints, chunk int) (all []int64, err error) {
	dst := make([]int64, chunk)
	for {
		if dst, err = s.Next(dst); len(dst) == 0 {
			return all, err
		}
		all = append(all, dst...)
	}
}

func drainBytes(s *Bytes) (all [][]byte, err error) {
	for {
		key, ok, err := s.Next()
		if !ok {
			return all, err
		}
		all = append(all, bytes.Clone(key))
	}
}

// eachCase runs a property over sizes around every change of method, and
// budgets that force many runs, a few, and none.
func eachCase(t *testing.T, property func(t *testing.T, r *rand.Rand, b *Budget, n int)) {
	for _, limit := range []int64{0, 600 << 10, 64 << 20} {
		for _, n := range []int{0, 1, 2, 33, 255, 256, filterFrom + 1, allowance / intCost, 50_000} {
			t.Run(fmt.Sprintf("budget=%d/keys=%d", limit, n), func(t *testing.T) {
				b := NewBudget(limit, t.TempDir())
				property(t, rand.New(rand.NewPCG(uint64(limit), uint64(n))), b, n)
				if b.Used() != 0 {
					t.Errorf("%d bytes still reserved", b.Used())
				}
			})
		}
	}
}

var intShapes = map[string]func(r *rand.Rand, i int) int64{
	"any":        func(r *rand.Rand, _ int) int64 { return int64(r.Uint64()) },
	"dense":      func(r *rand.Rand, _ int) int64 { return r.Int64N(1_000_000) - 500 },
	"sparse":     func(r *rand.Rand, _ int) int64 { return r.Int64N(1 << 31) },
	"few":        func(r *rand.Rand, _ int) int64 { return r.Int64N(10_000) * 1_000_003 },
	"ascending":  func(_ *rand.Rand, i int) int64 { return int64(i / 2) },
	"descending": func(_ *rand.Rand, i int) int64 { return math.MaxInt64 - int64(i) },
	"extremes":   func(r *rand.Rand, _ int) int64 { return []int64{math.MinInt64, -1, 0, math.MaxInt64}[r.IntN(4)] },
}

var byteShapes = map[string]func(dst []byte, r *rand.Rand) []byte{
	"uuid": func(dst []byte, r *rand.Rand) []byte {
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, r.Uint64()), r.Uint64())
	},
	"text": func(dst []byte, r *rand.Rand) []byte {
		return strconv.AppendInt(append(dst, "customer-"...), r.Int64N(1e6), 10)
	},
	"few": func(dst []byte, r *rand.Rand) []byte {
		return strconv.AppendInt(append(dst, "sku"...), r.Int64N(1e4), 10)
	},
	"zeros": func(dst []byte, r *rand.Rand) []byte {
		for range r.IntN(18) {
			dst = append(dst, []byte{0, 0, 0, 0xFF}[r.IntN(4)])
		}
		return dst
	},
	"nested": func(dst []byte, r *rand.Rand) []byte {
		return append(append(dst, make([]byte, r.IntN(400))...), byte(r.IntN(3)))
	},
}

func checkInts(t *testing.T, r *rand.Rand, b *Budget, n int, shape func(*rand.Rand, int) int64) {
	s := NewInts(b)
	defer s.Close()
	want := make([]int64, n)
	for i := range want {
		want[i] = shape(r, i)
		if err := s.Add(want[i]); err != nil {
			t.Fatal(err)
		}
		if held := 8 * int64(cap(s.keys)+cap(s.scratch)); held > b.Used() {
			t.Fatalf("holds %d bytes, reserved %d", held, b.Used())
		}
	}
	slices.Sort(want)
	want = slices.Compact(want)
	for _, chunk := range []int{1 + r.IntN(5000), 0} {
		check(t, s.Sort())
		got, err := drainInts(s, chunk)
		check(t, err)
		if !slices.Equal(got, want) {
			t.Fatalf("got %d keys, not the %d sorted distinct ones", len(got), len(want))
		}
	}
}

func checkBytes(t *testing.T, b *Budget, n int, next func(dst []byte) []byte) {
	s := NewBytes(b)
	defer s.Close()
	want := make([][]byte, n)
	var key []byte
	for i := range want {
		key = next(key[:0])
		want[i] = bytes.Clone(key)
		if err := s.Add(key); err != nil {
			t.Fatal(err)
		}
		if held := int64(16*(cap(s.entries)+cap(s.scratch)) + cap(s.arena)); held > b.Used() {
			t.Fatalf("holds %d bytes, reserved %d", held, b.Used())
		}
	}
	slices.SortFunc(want, bytes.Compare)
	want = slices.CompactFunc(want, bytes.Equal)
	for range 2 {
		check(t, s.Sort())
		got, err := drainBytes(s)
		check(t, err)
		if !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %d keys, not the %d sorted distinct ones", len(got), len(want))
		}
	}
}

func TestIntsComeBackSortedAndDistinct(t *testing.T) {
	for name, shape := range intShapes {
		t.Run(name, func(t *testing.T) {
			eachCase(t, func(t *testing.T, r *rand.Rand, b *Budget, n int) { checkInts(t, r, b, n, shape) })
		})
	}
}

func TestBytesComeBackSortedAndDistinct(t *testing.T) {
	for name, shape := range byteShapes {
		t.Run(name, func(t *testing.T) {
			eachCase(t, func(t *testing.T, r *rand.Rand, b *Budget, n int) {
				checkBytes(t, b, n, func(dst []byte) []byte { return shape(dst, r) })
			})
		})
	}
}

func TestKeysLargerThanTheBudget(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	checkBytes(t, NewBudget(0, t.TempDir()), 200, func(dst []byte) []byte {
		size := []int{0, 10, allowance - 10, 2 * allowance}[r.IntN(4)]
		return append(append(dst, make([]byte, size)...), byte(r.IntN(4)))
	})
}

func TestManyRunsMergeAFewAtATime(t *testing.T) {
	r := runs{file: tempFile{dir: t.TempDir()}}
	defer r.file.close()
	const count = 2*fanIn*fanIn - 1 // leaves the most runs unmerged
	for i := range uint16(count) {
		check(t, r.add(func(w *bufio.Writer) {
			put(w, binary.BigEndian.AppendUint16(nil, i))
			put(w, binary.BigEndian.AppendUint16(nil, i+1))
		}))
		if len(r.list) >= 2*fanIn {
			t.Fatalf("%d runs are listed", len(r.list))
		}
	}
	m, err := r.merge(bufferSize)
	check(t, err)
	if len(m.cursors) > fanIn {
		t.Errorf("merging %d runs at once", len(m.cursors))
	}
	for i := range uint16(count + 2) {
		key, ok := m.next()
		check(t, m.err)
		if ok != (i <= count) || ok && binary.BigEndian.Uint16(key) != i {
			t.Fatalf("key %d is %x, %v", i, key, ok)
		}
	}
}

func TestFewDistinctKeysNeedNoDisk(t *testing.T) {
	b := NewBudget(1<<20, "/nonexistent")
	r := rand.New(rand.NewPCG(3, 4))
	checkInts(t, r, b, 200_000, intShapes["few"])
	checkBytes(t, b, 200_000, func(dst []byte) []byte { return byteShapes["few"](dst, r) })
}
