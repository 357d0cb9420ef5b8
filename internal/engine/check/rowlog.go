package check

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/keyset"
)

// place is a ctid in its binary form, which sorts as the server sorts it.
type place [6]byte

// row is what the check knows of a stored row.
type row struct {
	values [][]byte    // of the plan's Columns; nil is NULL
	leaf   uint32      // 0 for a row read from COPY data, which has no place either
	mark   driver.Mark // of its statement
	place  place
	// unchanged has a bit for each key that an update has left as it was.
	unchanged uint64
}

func (r row) clone() *row {
	r.values = driver.CloneValues(r.values)
	return &r
}

func (r row) size() (bytes int) {
	for _, value := range r.values {
		bytes += len(value)
	}
	return bytes
}

// rowLog keeps a load's rows in order. It is read only when the check has misses, or under SERIALIZABLE.
type rowLog struct {
	spool   *keyset.Spool
	columns int
	pending []byte
}

const rowLogBatch = 16 << 10

func newRowLog(budget *keyset.Budget, columns int) *rowLog {
	return &rowLog{spool: keyset.NewSpool(budget), columns: columns}
}

func (l *rowLog) close() { l.spool.Close() }

// add appends: leaf, mark, [unchanged, place,] and each value after its length plus one, 0 being NULL.
func (l *rowLog) add(r *row) error {
	b := binary.AppendUvarint(binary.AppendUvarint(l.pending, uint64(r.leaf)), uint64(r.mark-driver.AtCommit))
	if r.leaf != 0 {
		b = append(binary.AppendUvarint(b, r.unchanged), r.place[:]...)
	}
	for _, value := range r.values {
		if value == nil {
			b = append(b, 0)
		} else {
			b = append(binary.AppendUvarint(b, uint64(len(value)+1)), value...)
		}
	}
	if l.pending = b; len(b) < rowLogBatch {
		return nil
	}
	return l.flush()
}

func (l *rowLog) flush() error {
	_, err := l.spool.Write(l.pending)
	l.pending = l.pending[:0]
	return err
}

// rowReader reads a rowLog from its start.
type rowReader struct {
	source *bufio.Reader
	// row is the current row, which next overwrites.
	row     row
	buffers [][]byte
	err     error
}

func (l *rowLog) reader() *rowReader {
	r := &rowReader{err: l.flush(), row: row{values: make([][]byte, l.columns)}, buffers: make([][]byte, l.columns)}
	r.source = bufio.NewReaderSize(l.spool.Reader(0, l.spool.Len()), rowLogBatch)
	return r
}

func (r *rowReader) next() bool {
	if _, err := r.source.Peek(1); r.err != nil || errors.Is(err, io.EOF) {
		return false
	}
	r.row.leaf, r.row.mark, r.row.unchanged = uint32(r.number()), driver.Mark(r.number())+driver.AtCommit, 0
	if r.row.leaf != 0 {
		r.row.unchanged = r.number()
		r.read(r.row.place[:])
	}
	for i := range r.row.values {
		r.row.values[i] = nil
		if n := int(r.number()); n > 0 {
			r.buffers[i] = slices.Grow(r.buffers[i][:0], n)
			r.row.values[i] = r.buffers[i][:n-1]
			r.read(r.row.values[i])
		}
	}
	return r.err == nil
}

func (r *rowReader) number() (n uint64) {
	if r.err == nil {
		n, r.err = binary.ReadUvarint(r.source)
	}
	return n
}

func (r *rowReader) read(p []byte) {
	if r.err == nil {
		_, r.err = io.ReadFull(r.source, p)
	}
}
