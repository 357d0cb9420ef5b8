package partcache

import (
	"math"
	"strconv"

	"pgsluice/internal/catalog"
)

// Column is a column that a tree is partitioned by.
type Column struct {
	Name     string
	Type     catalog.KeyType
	modifier int32
}

// Decode sets d to what the server would store in the column, given a value
// (nil for NULL) of type from, which must be of the column's family. It reports
// false for a spelling that depends on a setting or is unusual, and for a value
// that the column would refuse, round or cut. d may go on to refer to value; it
// belongs to this column alone, which lets a uuid reuse its bytes.
func (c Column) Decode(d *catalog.Datum, value []byte, from catalog.KeyType, binary bool) bool {
	if value == nil {
		d.Kind, d.Int, d.Bytes = catalog.DatumNull, 0, d.Bytes[:0]
		return true
	}
	d.Kind = catalog.DatumValue
	switch c.Type.Family {
	case catalog.TextKey:
		d.Bytes = value
		return c.modifier < 0 || len(value) <= int(c.modifier)-4 || value[len(value)-1] != ' '
	case catalog.UUIDKey:
		return decodeUUID(d, value, binary)
	}
	var ok bool
	switch {
	case binary:
		d.Int, ok = bigEndian(value), len(value) == from.Width
	case c.Type.Family == catalog.IntegerKey:
		n, err := strconv.ParseInt(string(value), 10, 64)
		d.Int, ok = n, err == nil
	default:
		d.Int, ok = parseTime(string(value), c.Type.Family)
	}
	return ok && c.holds(d.Int)
}

// holds reports whether the column stores n unchanged.
func (c Column) holds(n int64) bool {
	if unused := 64 - 8*c.Type.Width; n<<unused>>unused != n {
		return false
	}
	if c.modifier < 0 || c.modifier >= 6 || n == math.MaxInt64 || n == math.MinInt64 {
		return true
	}
	return n%int64(math.Pow10(6-int(c.modifier))) == 0
}

func bigEndian(value []byte) int64 {
	if len(value) == 0 {
		return 0
	}
	n := int64(int8(value[0]))
	for _, b := range value[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

func decodeUUID(d *catalog.Datum, value []byte, binary bool) bool {
	if binary {
		d.Bytes = append(d.Bytes[:0], value...)
		return len(value) == 16
	}
	uuid, ok := catalog.ParseUUID(value)
	d.Bytes = append(d.Bytes[:0], uuid[:]...)
	return ok
}
