package bulk

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"pgsluice/internal/catalog"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/statement"
)

// A row is copied only if the server cannot refuse its values, because it words
// that differently for a parameter, a constant and a field of COPY data.

var integerWidths = map[uint32]int{pgtype.Int2OID: 2, pgtype.Int4OID: 4, pgtype.Int8OID: 8}

// anyBytesWidths holds the types that take any bytes of the right length in binary.
var anyBytesWidths = map[uint32]int{pgtype.BoolOID: 1, pgtype.Float4OID: 4, pgtype.Float8OID: 8, pgtype.UUIDOID: 16}

// maxDays is about two thousand years from Postgres's epoch, well inside its range either way.
const (
	maxDays         = 700_000
	maxMicroseconds = maxDays * 86_400_000_000
)

// appendRow appends a Bind's parameters as a row of binary COPY data, or reports false.
func appendRow(dst []byte, bind wire.BindView, types []byte, fields []rewrite.RowField) ([]byte, bool) {
	formats := int(binary.BigEndian.Uint16(bind.Arguments))
	if bind.Count != len(fields) || formats > 1 && formats != bind.Count {
		return dst, false
	}
	row, values := binary.BigEndian.AppendUint16(dst, uint16(len(fields))), bind.Arguments[2+2*formats+2:]
	for i, field := range fields {
		var format uint16
		if formats > 0 {
			format = binary.BigEndian.Uint16(bind.Arguments[2+2*min(i, formats-1):])
		}
		var value []byte
		var ok bool
		value, values, _ = wire.CutValue(values)
		if row, ok = appendField(row, value, binary.BigEndian.Uint32(types[4*i:]), format == 1, field); !ok || format > 1 {
			return dst, false
		}
	}
	return row, true
}

// appendConstant appends a constant as a field of binary COPY data, or reports false.
func appendConstant(dst []byte, value statement.Constant, to rewrite.RowField) ([]byte, bool) {
	switch {
	case value.Kind == statement.NumberConstant:
		return appendField(dst, value.Text, pgtype.Int8OID, false, to)
	case value.Kind == statement.BoolConstant:
		return appendField(dst, value.Text, pgtype.BoolOID, true, to)
	case value.Kind == statement.StringConstant && to.Type == pgtype.UUIDOID:
		uuid, ok := catalog.ParseUUID(value.Text)
		return wire.AppendValue(dst, uuid[:]), ok
	}
	return appendField(dst, value.Text, to.Type, false, to) // a string or a NULL takes the column's type
}

func appendField(dst, value []byte, from uint32, isBinary bool, to rewrite.RowField) ([]byte, bool) {
	isText := func(oid uint32) bool { return oid == pgtype.TextOID || oid == pgtype.VarcharOID }
	fromWidth, toWidth := integerWidths[from], integerWidths[to.Type]
	switch {
	case fromWidth > 0 && toWidth > 0 && value != nil:
		n, ok := readInteger(value, fromWidth, isBinary)
		var stored [8]byte
		binary.BigEndian.PutUint64(stored[:], uint64(n))
		return wire.AppendValue(dst, stored[8-toWidth:]), ok && fits(n, toWidth)
	case isText(from) && isText(to.Type):
		ok := utf8.Valid(value) && bytes.IndexByte(value, 0) < 0 && (to.MaxLength == 0 || utf8.RuneCount(value) <= to.MaxLength)
		return wire.AppendValue(dst, value), ok
	case value == nil: // COPY refuses a column whose type has no binary form, whatever it holds
		return wire.AppendValue(dst, nil), from == to.Type && hasBinaryInput(from) || fromWidth > 0 && toWidth > 0
	}
	return wire.AppendValue(dst, value), from == to.Type && isBinary && surelyValid(value, from)
}

func hasBinaryInput(typ uint32) bool {
	switch typ {
	case pgtype.ByteaOID, pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.NumericOID, pgtype.JSONOID, pgtype.JSONBOID:
		return true
	}
	return anyBytesWidths[typ] > 0
}

func readInteger(value []byte, width int, isBinary bool) (n int64, ok bool) {
	if !isBinary {
		n, err := strconv.ParseInt(string(value), 10, 8*width)
		return n, err == nil
	}
	if len(value) != width {
		return 0, false
	}
	n = int64(int8(value[0]))
	for _, b := range value[1:] {
		n = n<<8 | int64(b)
	}
	return n, true
}

func fits(n int64, width int) bool { return n<<(64-8*width)>>(64-8*width) == n }

func surelyValid(value []byte, typ uint32) bool {
	switch typ {
	case pgtype.ByteaOID:
		return true
	case pgtype.DateOID:
		days, ok := readInteger(value, 4, true)
		return ok && -maxDays < days && days < maxDays
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		microseconds, ok := readInteger(value, 8, true)
		return ok && -maxMicroseconds < microseconds && microseconds < maxMicroseconds
	}
	width, known := anyBytesWidths[typ]
	return known && len(value) == width
}
