package keyset

import (
	"cmp"
	"errors"
	"fmt"
	"os"
)

var (
	errClosed   = errors.New("keyset: used after Close")
	errSorted   = errors.New("keyset: Add after Sort")
	errUnsorted = errors.New("keyset: Next before Sort")
)

// tempFile is an append-only file, created on the first write. It has no
// name, so the system reclaims it however the process ends.
type tempFile struct {
	dir  string
	file *os.File
	size int64
}

func (t *tempFile) Write(p []byte) (int, error) {
	if t.file == nil {
		file, err := os.CreateTemp(t.dir, "pgsluice-")
		if err != nil {
			return 0, t.failed("create", err)
		}
		if err := os.Remove(file.Name()); err != nil {
			return 0, t.failed("unlink", errors.Join(err, file.Close()))
		}
		t.file = file
	}
	n, err := t.file.Write(p)
	t.size += int64(n)
	if err != nil {
		return n, t.failed("write", err)
	}
	return n, nil
}

// ReadAt must stay within size: reaching the end of the file is a failure.
func (t *tempFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := t.file.ReadAt(p, offset)
	if err != nil {
		return n, t.failed("read", err)
	}
	return n, nil
}

func (t *tempFile) close() {
	if t.file != nil {
		_ = t.file.Close() // The contents are no longer wanted.
	}
	t.file, t.size = nil, 0
}

func (t *tempFile) failed(action string, err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err // The file's own name is of no use to anyone.
	}
	return fmt.Errorf("cannot %s a temporary file in %s: %w; give pgsluice a writable temporary directory with free space",
		action, cmp.Or(t.dir, os.TempDir()), err)
}
