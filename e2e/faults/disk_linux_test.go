package faults

import (
	"testing"

	"golang.org/x/sys/unix"
)

// A limit on file size makes writes fail part-way, as a full disk does.
func TestFullDiskFailsTheLoadCleanly(t *testing.T) {
	t.Parallel()
	r, _ := newSpillRig(t)
	var usual unix.Rlimit
	if err := unix.Prlimit(r.proxy.PID(), unix.RLIMIT_FSIZE, nil, &usual); err != nil {
		t.Fatal(err)
	}
	if err := unix.Prlimit(r.proxy.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100_000, Max: usual.Max}, nil); err != nil {
		t.Fatal(err)
	}
	r.expectCleanFailure(func() error { return unix.Prlimit(r.proxy.PID(), unix.RLIMIT_FSIZE, &usual, nil) })
}
