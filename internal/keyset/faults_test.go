package keyset

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// holder lets one test cover both sets and the spool.
type holder struct {
	add     func(i int) error
	readAll func() error
	close   func()
	file    *tempFile
}

func eachHolder(t *testing.T, dir string, test func(t *testing.T, h holder)) {
	b := NewBudget(0, dir)
	ints, strs, spool := NewInts(b), NewBytes(b), NewSpool(b)
	encode := func(i int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(i)) }
	for name, h := range map[string]holder{
		"ints": {
			func(i int) error { return ints.Add(int64(i)) },
			func() error { _ = ints.Sort(); _, err := drainInts(ints, 100); return err },
			ints.Close, &ints.runs.file,
		},
		"bytes": {
			func(i int) error { return strs.Add(encode(i)) },
			func() error { _ = strs.Sort(); _, err := drainBytes(strs); return err },
			strs.Close, &strs.runs.file,
		},
		"spool": {
			func(i int) error { _, err := spool.Write(encode(i)); return err },
			func() error { _, err := io.ReadAll(spool.Reader(0, spool.Len())); return err },
			spool.Close, &spool.file,
		},
	} {
		t.Run(name, func(t *testing.T) {
			defer h.close()
			test(t, h)
		})
	}
}

// overflow adds more than fits in the allowance.
func (h holder) overflow() error {
	for i := range allowance / 6 {
		if err := h.add(i); err != nil {
			return err
		}
	}
	return nil
}

func TestMissingDirectoryIsNamedAndTheErrorSticks(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	eachHolder(t, dir, func(t *testing.T, h holder) {
		for _, err := range []error{h.overflow(), h.add(0), h.readAll()} {
			if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), dir) {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestFailedWriteNeverLooksLikeSuccess(t *testing.T) {
	eachHolder(t, t.TempDir(), func(t *testing.T, h holder) {
		readOnly, err := os.Open(os.DevNull)
		check(t, err)
		h.file.file = readOnly
		for _, err := range []error{h.overflow(), h.readAll()} {
			if err == nil || !strings.Contains(err.Error(), "cannot write a temporary file") {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestShortFileNeverLooksLikeTheEnd(t *testing.T) {
	eachHolder(t, t.TempDir(), func(t *testing.T, h holder) {
		check(t, h.overflow())
		check(t, h.readAll())
		check(t, h.file.file.Truncate(h.file.size-9))
		if err := h.readAll(); err == nil || !strings.Contains(err.Error(), "cannot read a temporary file") {
			t.Errorf("got %v", err)
		}
	})
}

func TestFilesHaveNoNameAndCloseWithTheirOwner(t *testing.T) {
	dir := t.TempDir()
	eachHolder(t, dir, func(t *testing.T, h holder) {
		check(t, h.overflow())
		if names, err := os.ReadDir(dir); err != nil || len(names) > 0 {
			t.Errorf("the directory holds %v: %v", names, err)
		}
		file := h.file.file
		h.close()
		if _, err := file.Stat(); !errors.Is(err, os.ErrClosed) {
			t.Errorf("the file is still open: %v", err)
		}
		if !errors.Is(h.add(0), errClosed) || !errors.Is(h.readAll(), errClosed) {
			t.Error("still usable after Close")
		}
	})
}

func TestCallsOutOfOrderFail(t *testing.T) {
	s := NewInts(NewBudget(0, t.TempDir()))
	defer s.Close()
	if _, err := s.Next(nil); !errors.Is(err, errUnsorted) {
		t.Errorf("Next before Sort: %v", err)
	}
	check(t, s.Sort())
	if err := s.Add(1); !errors.Is(err, errSorted) {
		t.Errorf("Add after Sort: %v", err)
	}
}

func TestBudgetGrantsExactlyItsLimitUnderContention(t *testing.T) {
	b := NewBudget(3000, "")
	var granted atomic.Int64
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for b.Reserve(3) {
				granted.Add(3)
			}
		})
	}
	wg.Wait()
	if granted.Load() != 3000 || b.Used() != 3000 {
		t.Errorf("granted %d, used %d", granted.Load(), b.Used())
	}
}
