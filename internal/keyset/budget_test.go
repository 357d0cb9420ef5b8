package keyset

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAllowancesEndWithTheOverdraft(t *testing.T) {
	b, r := NewBudget(0, t.TempDir()), rand.New(rand.NewPCG(1, 1))
	granted := 0
	for (&account{budget: b}).cover(allowance) {
		granted += allowance
	}
	if granted != overdraft {
		t.Fatalf("granted %d bytes", granted)
	}
	checkInts(t, r, b, 50_000, intShapes["any"])
	checkBytes(t, b, 50_000, func(dst []byte) []byte { return byteShapes["uuid"](dst, r) })
	if b.Used() != overdraft {
		t.Errorf("%d bytes still reserved", b.Used()-overdraft)
	}
}

func TestRestingKeepsEveryKeyInLittleMemory(t *testing.T) {
	for _, distinct := range []int64{1, 600, 1 << 40} {
		b, r := NewBudget(64<<20, t.TempDir()), rand.New(rand.NewPCG(2, 2))
		ints, strs, spool := NewInts(b), NewBytes(b), NewSpool(b)
		var wantInts []int64
		var wantBytes [][]byte
		for range 40 {
			for range r.IntN(1 << r.IntN(15)) {
				key := r.Int64N(distinct)
				text := byteShapes["text"](nil, rand.New(rand.NewPCG(uint64(key), 0)))
				wantInts, wantBytes = append(wantInts, key), append(wantBytes, text)
				check(t, ints.Add(key))
				check(t, strs.Add(text))
				_, err := spool.Write(text)
				check(t, err)
			}
			check(t, ints.Rest())
			check(t, strs.Rest())
			check(t, spool.Rest())
			if b.Used() > 3*restingSize {
				t.Fatalf("%d bytes reserved at rest", b.Used())
			}
		}
		logged, err := io.ReadAll(spool.Reader(0, spool.Len()))
		check(t, err)
		if !bytes.Equal(logged, slices.Concat(wantBytes...)) {
			t.Error("the spool has changed")
		}
		check(t, ints.Sort())
		check(t, strs.Sort())
		gotInts, err := drainInts(ints, 100)
		check(t, err)
		gotBytes, err := drainBytes(strs)
		check(t, err)
		slices.Sort(wantInts)
		slices.SortFunc(wantBytes, bytes.Compare)
		if !slices.Equal(gotInts, slices.Compact(wantInts)) || !slices.EqualFunc(gotBytes, slices.CompactFunc(wantBytes, bytes.Equal), bytes.Equal) {
			t.Errorf("got %d and %d keys, not the sorted distinct ones", len(gotInts), len(gotBytes))
		}
		ints.Close()
		strs.Close()
		if spool.Close(); b.Used() != 0 {
			t.Errorf("%d bytes still reserved", b.Used())
		}
	}
}

func TestTextsLeaveHalfOfTheBudget(t *testing.T) {
	b := NewBudget(8<<20, t.TempDir())
	first, second := NewTextAccount(b), NewTextAccount(b)
	if !first.Take(4<<20) || second.Take(1<<20) || !second.Take(minimum) {
		t.Error("want a text of half the budget kept, and after it only short ones")
	}
	if !first.InTheWay() || second.InTheWay() {
		t.Error("want only the large account in the way")
	}
	first.Close()
	if second.Close(); b.Used() != 0 {
		t.Errorf("%d bytes are still reserved", b.Used())
	}
}
