package keyset

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
)

func TestSpoolReturnsAnyRangeBetweenWrites(t *testing.T) {
	for seed, limit := range []int64{0, 1 << 20, 64 << 20} {
		source := rand.NewChaCha8([32]byte{byte(seed)})
		r := rand.New(source)
		b := NewBudget(limit, t.TempDir())
		s := NewSpool(b)
		var all, want []byte
		reader := s.Reader(0, 0)
		for len(all) < 2*spoolMemoryLimit {
			chunk := make([]byte, r.IntN(1<<r.IntN(20)))
			_, _ = source.Read(chunk)
			if n, err := s.Write(chunk); n != len(chunk) || err != nil {
				t.Fatalf("wrote %d of %d bytes: %v", n, len(chunk), err)
			}
			all = append(all, chunk...)
			if s.Len() != int64(len(all)) || b.Used() > spoolMemoryLimit {
				t.Fatalf("length %d, want %d; %d bytes reserved", s.Len(), len(all), b.Used())
			}
			// This reader dates from before the write.
			got, err := io.ReadAll(reader)
			if err != nil || !bytes.Equal(got, want) {
				t.Fatalf("budget %d: read %d bytes, not the %d written: %v", limit, len(got), len(want), err)
			}
			to := max(len(all)-r.IntN(1<<r.IntN(24)), 0)
			from := max(to-r.IntN(1<<18), 0)
			reader, want = s.Reader(int64(from), int64(to)), all[from:to]
		}
		if _, err := io.ReadAll(s.Reader(0, s.Len()+1)); err == nil {
			t.Error("read past the end")
		}
		if s.Close(); b.Used() != 0 {
			t.Errorf("%d bytes still reserved", b.Used())
		}
	}
}
