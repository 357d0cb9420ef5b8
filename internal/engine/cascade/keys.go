package cascade

import (
	"encoding/binary"
	"math"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/keyset"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/referrers"
)

const (
	// An index is given this many bytes of keys at a time, which needs no room in the budget.
	smallChunk = 256 << 10
	// Any other search may read the whole child, so it is given as many as the budget allows, up to this.
	largeChunk = 64 << 20
	// More keys than this wait on disk, so that the budget is free for large chunks.
	spilledFrom = 1 << 19
	// copies is how often a bitmap, or a chunk of several columns, is in memory while it is built and sent.
	copies = 3
)

// keys are the values of one referrers.Set at one level.
type keys struct {
	set    *referrers.Set
	budget *keyset.Budget

	count       int64 // without the rows with a NULL, to which nothing can refer
	size        int64 // as elements of arrays
	ints        *keyset.Ints
	least, most int64
	others      *keyset.Bytes // each is its values, with their lengths
	scratch     []byte
}

func newKeys(set *referrers.Set, budget *keyset.Budget) *keys {
	k := &keys{set: set, budget: budget, least: math.MaxInt64, most: math.MinInt64}
	if len(set.Columns) == 1 && set.Columns[0].Class == checksql.Integer {
		k.ints = keyset.NewInts(budget)
	} else {
		k.others = keyset.NewBytes(budget)
	}
	return k
}

// add drops its errors: a set that has failed fails again when it is read.
func (k *keys) add(row [][]byte) {
	k.scratch = k.scratch[:0]
	for _, place := range k.set.Places {
		if row[place] == nil {
			return
		}
		k.scratch = wire.AppendValue(k.scratch, row[place])
	}
	if k.count, k.size = k.count+1, k.size+int64(len(k.scratch)); k.ints == nil {
		_ = k.others.Add(k.scratch)
		return
	}
	value := row[k.set.Places[0]]
	n := int64(int8(value[0]))
	for _, b := range value[1:] {
		n = n<<8 | int64(b)
	}
	k.least, k.most = min(k.least, n), max(k.most, n)
	_ = k.ints.Add(n)
}

// complete is called once no key can follow. It drops its errors as add does.
func (k *keys) complete() {
	switch {
	case k.count < spilledFrom:
	case k.ints != nil:
		_ = k.ints.Rest()
	default:
		_ = k.others.Rest()
	}
}

func (k *keys) close() {
	if k.ints != nil {
		k.ints.Close()
	} else {
		k.others.Close()
	}
}

// storageError is a temporary file's, as opposed to that of a caller's function.
type storageError struct{ error }

// eachChunk gives send all the keys, as the arguments of as few statements as may be.
func (k *keys) eachChunk(search checksql.Search, send func(checksql.Search, []byte) error) error {
	if search == checksql.ByBitmap {
		size := (uint64(k.most)-uint64(k.least))/8 + 1
		if size <= min(largeChunk, uint64(smallChunk+8*k.count)) && k.budget.Reserve(copies*int(size)) {
			defer k.budget.Release(copies * int(size))
			return k.asBitmap(make([]byte, size), send)
		}
		search = checksql.ByJoin
	}
	c, reserved := k.newChunk(search, send)
	defer k.budget.Release(reserved)
	var err error
	if k.ints != nil {
		var key []byte
		width := k.set.Columns[0].Width
		err = k.eachInt(func(n int64) error {
			key = binary.BigEndian.AppendUint32(key[:0], uint32(width))
			key = binary.BigEndian.AppendUint64(key, uint64(n)<<(64-8*width))
			return c.add(key[:4+width])
		})
	} else {
		err = k.eachOther(c.add)
	}
	if err != nil {
		return err
	}
	return c.flush()
}

func (k *keys) asBitmap(bitmap []byte, send func(checksql.Search, []byte) error) error {
	err := k.eachInt(func(n int64) error {
		bitmap[(n-k.least)/8] |= 1 << ((n - k.least) % 8)
		return nil
	})
	if err != nil {
		return err
	}
	bound := func(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }
	return send(checksql.ByBitmap, driver.Arguments(bound(k.least), bound(k.most), bitmap))
}

func (k *keys) eachInt(visit func(int64) error) error {
	err := k.ints.Sort()
	for batch := make([]int64, min(k.count, 4096)); err == nil; {
		if batch, err = k.ints.Next(batch); err == nil && len(batch) == 0 {
			return nil
		}
		for _, n := range batch {
			if err := visit(n); err != nil {
				return err
			}
		}
	}
	return storageError{err}
}

func (k *keys) eachOther(visit func([]byte) error) error {
	if err := k.others.Sort(); err != nil {
		return storageError{err}
	}
	for {
		key, ok, err := k.others.Next()
		if err != nil {
			return storageError{err}
		}
		if !ok {
			return nil
		}
		if err := visit(key); err != nil {
			return err
		}
	}
}

// chunk builds one array for each column.
type chunk struct {
	keys   *keys
	search checksql.Search
	send   func(checksql.Search, []byte) error

	columns            [][]byte // each starts with room for a head
	count, size, limit int
}

// head is the length of the arguments of one empty array.
var head = len(driver.Arguments(driver.Array(0, 0, nil)))

// newChunk takes as much of the budget as it can use, and returns how much. One column is sent from where it was built.
func (k *keys) newChunk(search checksql.Search, send func(checksql.Search, []byte) error) (c *chunk, reserved int) {
	c = &chunk{keys: k, search: search, send: send, limit: smallChunk, columns: make([][]byte, len(k.set.Columns))}
	factor := 1
	if len(c.columns) > 1 {
		factor = copies
	}
	for size := int(min(k.size, largeChunk)); search != checksql.ByIndex && size > smallChunk && reserved == 0; size -= size / 8 {
		if k.budget.Reserve(factor * size) {
			c.limit, reserved = size, factor*size
		}
	}
	for i := range c.columns {
		c.columns[i] = make([]byte, head, head+int(min(k.size, int64(c.limit)))/len(c.columns))
	}
	return c, reserved
}

func (c *chunk) add(key []byte) error {
	if c.size+len(key) > c.limit {
		if err := c.flush(); err != nil {
			return err
		}
	}
	c.count, c.size = c.count+1, c.size+len(key)
	for i := range c.columns {
		end := 4 + binary.BigEndian.Uint32(key)
		c.columns[i], key = append(c.columns[i], key[:end]...), key[end:]
	}
	return nil
}

func (c *chunk) flush() error {
	if c.count == 0 {
		return nil
	}
	arrays, arguments := make([][]byte, len(c.columns)), c.columns[0]
	for i, column := range c.columns {
		empty := driver.Array(c.keys.set.Columns[i].ElementOID(), c.count, nil)
		arrays[i], c.columns[i] = column[head-len(empty):], column[:head]
		copy(arrays[i], empty)
	}
	if len(arrays) > 1 {
		arguments = driver.Arguments(arrays...)
	} else {
		start := driver.Arguments([]byte{})
		binary.BigEndian.PutUint32(start[len(start)-4:], uint32(len(arrays[0])))
		copy(arguments, start)
	}
	c.count, c.size = 0, 0
	return c.send(c.search, arguments)
}
