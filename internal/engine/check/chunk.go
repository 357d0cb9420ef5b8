package check

import (
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/checksql"
)

const (
	chunkKeys = 1 << 15

	// A walk over a range of integers reads rows that no key names. It beats a descent per key up
	// to this many values per key, or more where each partition would make that descent.
	sparseness, partitionedSparseness = 2, 8
)

// chunk is some keys of one foreign key, as one array per column, and the server's answer about them.
type chunk struct {
	set     *keySet
	columns [][]byte // each column's length-prefixed values
	count   int
	bytes   int
	// dense holds the arguments of rewrite's RangeSQL, if the keys are integers that lie close enough together.
	dense []byte

	missing []int // the positions, from 0, of keys with no parent
}

func newChunk(set *keySet) *chunk {
	return &chunk{set: set, columns: make([][]byte, len(set.key.Columns))}
}

// add appends a key. It has no NULLs: a nil value is an empty one.
func (c *chunk) add(values [][]byte) {
	for i, value := range values {
		c.columns[i] = append(binary.BigEndian.AppendUint32(c.columns[i], uint32(len(value))), value...)
		c.bytes += 4 + len(value)
	}
	c.count++
}

func (c *chunk) addInts(keys []int64, width int) {
	elements := slices.Grow(c.columns[0], len(keys)*(4+width))
	var value [8]byte
	for _, key := range keys {
		binary.BigEndian.PutUint64(value[:], uint64(key))
		elements = append(append(elements, 0, 0, 0, byte(width)), value[8-width:]...)
	}
	c.columns[0] = elements
	c.count, c.bytes = c.count+len(keys), len(elements)
}

// denseArguments returns the bounds and the bitmap of sorted keys, or nil if
// their range holds more than sparseness values for each key.
func denseArguments(keys []int64, sparseness uint64) []byte {
	if len(keys) == 0 {
		return nil
	}
	low, high := uint64(keys[0]), uint64(keys[len(keys)-1])
	if high-low >= sparseness*uint64(len(keys)) {
		return nil
	}
	bitmap := make([]byte, (high-low)/8+1)
	for _, key := range keys {
		bit := uint64(key) - low
		bitmap[bit/8] |= 1 << (bit % 8)
	}
	return driver.Arguments(binary.BigEndian.AppendUint64(nil, low), binary.BigEndian.AppendUint64(nil, high), bitmap)
}

// each calls f with the position and the values of each key.
func (c *chunk) each(f func(position int, values [][]byte)) {
	rest, values := slices.Clone(c.columns), make([][]byte, len(c.columns))
	for position := range c.count {
		for i := range rest {
			values[i], rest[i], _ = wire.CutValue(rest[i])
		}
		f(position, values)
	}
}

// noteMissing makes suspects of the missing keys.
func (c *chunk) noteMissing() error {
	if slices.Sort(c.missing); len(c.missing) > 0 {
		c.each(func(position int, values [][]byte) {
			if _, missed := slices.BinarySearch(c.missing, position); missed {
				c.set.suspects.add(values)
			}
		})
	}
	return nil
}

// arguments returns the chunk as the binary array parameters of a Bind. used indexes the plan's Columns.
func (c *chunk) arguments(plan *rewrite.Plan, used []int, form checksql.Form) []byte {
	arrays := make([][]byte, len(c.columns))
	for i, elements := range c.columns {
		column := &plan.Columns[used[i]]
		element := column.ElementOID()
		if form == checksql.CopyText && column.Class == checksql.Opaque {
			element = pgtype.TextOID
		}
		arrays[i] = driver.Array(element, c.count, elements)
	}
	return driver.Arguments(arrays...)
}
