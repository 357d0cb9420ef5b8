package keyset

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"slices"
	"sync"
)

const (
	// fanIn is the most runs merged at once. Their read buffers fill the
	// allowance, which the set no longer needs for keys by then.
	fanIn      = 16
	bufferSize = allowance / fanIn
)

// run is a stretch of the file that holds ascending distinct keys, each after
// its length as a uvarint.
type run struct {
	offset, size int64
	merges       int // how often its keys have been merged
}

// runs is the spilled part of a set. All runs share one file.
type runs struct {
	file tempFile
	list []run // by descending merges
}

// writers keeps a set that must spill little and often from making more garbage than keys.
var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 4*bufferSize) }}

// put adds a key to a run. An error sticks in w until its Flush.
func put(w *bufio.Writer, key []byte) {
	_, _ = w.Write(append(binary.AppendUvarint(w.AvailableBuffer(), uint64(len(key))), key...))
}

// add stores the keys that fill puts, which must be ascending and distinct.
// Like a counter carrying, fanIn runs of one size become one of the next, so
// the list grows with the logarithm of the number of keys.
func (r *runs) add(fill func(*bufio.Writer)) error {
	err := r.write(0, fill)
	for n := len(r.list); err == nil && n >= fanIn && r.list[n-fanIn].merges == r.list[n-1].merges; n = len(r.list) {
		err = r.mergeLast(fanIn)
	}
	return err
}

func (r *runs) write(merges int, fill func(*bufio.Writer)) error {
	start := r.file.size
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	w.Reset(&r.file)
	fill(w)
	err := w.Flush()
	r.list = append(r.list, run{offset: start, size: r.file.size - start, merges: merges})
	return err
}

func (r *runs) mergeLast(n int) error {
	first := len(r.list) - n
	m := newMerger(&r.file, r.list[first:], bufferSize)
	merges := r.list[first].merges + 1
	r.list = r.list[:first]
	writeErr := r.write(merges, func(w *bufio.Writer) {
		for key, ok := m.next(); ok; key, ok = m.next() {
			put(w, key)
		}
	})
	return cmp.Or(writeErr, m.err)
}

// merge returns a reader of all keys, from the smallest, that buffers so many bytes of each run.
func (r *runs) merge(buffer int) (*merger, error) {
	for len(r.list) > fanIn {
		if err := r.mergeLast(min(fanIn, len(r.list)-fanIn+1)); err != nil {
			return nil, err
		}
	}
	m := newMerger(&r.file, r.list, buffer)
	return m, m.err
}

// cursor stands on one key of a run.
type cursor struct {
	in     *bufio.Reader
	key    []byte
	prefix uint64 // decides most comparisons without reading key
}

// advance returns io.EOF after the run's last key.
func (c *cursor) advance() error {
	size, err := binary.ReadUvarint(c.in)
	if err != nil {
		return err
	}
	c.key = slices.Grow(c.key[:0], int(size))[:size]
	_, err = io.ReadFull(c.in, c.key)
	c.prefix = prefixOf(c.key)
	return err
}

func (c *cursor) before(other *cursor) bool {
	if c.prefix != other.prefix {
		return c.prefix < other.prefix
	}
	return bytes.Compare(c.key, other.key) < 0
}

// merger reads several runs as one. With so few, a sorted list beats a heap.
type merger struct {
	cursors []*cursor // by ascending key
	last    []byte
	err     error // leaves no cursors, so that it ends the reading
}

func newMerger(file *tempFile, list []run, buffer int) *merger {
	m := &merger{}
	for i := 0; i < len(list) && m.err == nil; i++ {
		c := &cursor{in: bufio.NewReaderSize(io.NewSectionReader(file, list[i].offset, list[i].size), buffer)}
		m.cursors = slices.Insert(m.cursors, 0, c)
		m.advanceFirst()
	}
	return m
}

func (m *merger) advanceFirst() {
	c := m.cursors[0]
	switch err := c.advance(); err {
	case nil:
		i := 1
		for ; i < len(m.cursors) && m.cursors[i].before(c); i++ {
			m.cursors[i-1] = m.cursors[i]
		}
		m.cursors[i-1] = c
	case io.EOF: //nolint:errorlint // A wrapped EOF is a file cut short, not the end of a run.
		m.cursors = m.cursors[1:]
	default:
		m.cursors, m.err = nil, err
	}
}

// next returns the next distinct key, valid until the next call. It reports false at the end, or once err is set.
func (m *merger) next() (key []byte, ok bool) {
	if len(m.cursors) == 0 {
		return nil, false
	}
	first := m.cursors[0]
	m.last, first.key = first.key, m.last
	for {
		m.advanceFirst()
		if len(m.cursors) == 0 || !bytes.Equal(m.cursors[0].key, m.last) {
			return m.last, m.err == nil
		}
	}
}
