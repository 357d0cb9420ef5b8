package bulk

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"slices"

	"pgsluice/internal/keyset"
)

// place is a ctid in its binary form, which sorts as the server sorts it.
type place [6]byte

// row is what the check knows of a stored row.
type row struct {
	values [][]byte // of the plan's Columns; nil is NULL
	leaf   uint32   // 0 for a row read from COPY data, which has no mark or place either
	mark   int64    // of its statement
	place  place
}

// rowLog keeps a load's rows in order. It is read only when the check has misses.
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

// add appends: leaf, [mark, place,] and each value after its length plus one, 0 being NULL.
func (l *rowLog) add(r *row) error {
	b := binary.AppendUvarint(l.pending, uint64(r.leaf))
	if r.leaf != 0 {
		b = append(binary.AppendUvarint(b, uint64(r.mark)), r.place[:]...)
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
	if r.row.leaf = uint32(r.number()); r.row.leaf != 0 {
		r.row.mark = int64(r.number())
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

// suspects is a Bloom filter of the keys that the check did not find, so its
// size is fixed however many there are. A row that it names wrongly only gets checked twice.
type suspects struct {
	bits       []uint64
	seed       maphash.Seed
	mixedNulls bool
}

const suspectBits = 1 << 24

func (s *suspects) any() bool { return s.bits != nil || s.mixedNulls }

func (s *suspects) add(key int, values [][]byte) {
	if s.bits == nil {
		s.bits, s.seed = make([]uint64, suspectBits/64), maphash.MakeSeed()
	}
	for _, bit := range s.positions(key, values) {
		s.bits[bit/64] |= 1 << (bit % 64)
	}
}

func (s *suspects) mayHave(key int, values [][]byte) bool {
	if s.bits == nil {
		return false
	}
	for _, bit := range s.positions(key, values) {
		if s.bits[bit/64]&(1<<(bit%64)) == 0 {
			return false
		}
	}
	return true
}

func (s *suspects) positions(key int, values [][]byte) [2]uint64 {
	const odd = 0x9e3779b97f4a7c15
	hash := uint64(key)
	for _, value := range values {
		hash = hash*odd + maphash.Bytes(s.seed, value)
	}
	return [2]uint64{hash % suspectBits, hash >> 32 % suspectBits}
}
