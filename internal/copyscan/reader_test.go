package copyscan

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
)

var (
	textOptions   = Options{Format: Text, Delimiter: '\t', Null: `\N`, ServerMajor: 18, Columns: 2}
	csvOptions    = Options{Format: CSV, Delimiter: ',', Quote: '"', Escape: '"', ServerMajor: 18, Columns: 2}
	binaryOptions = Options{Format: Binary, ServerMajor: 18, Columns: 2}
)

const binaryHeader = signature + "\x00\x00\x00\x00\x00\x00\x00\x00"

func binaryRow(fields ...[]byte) []byte {
	row := binary.BigEndian.AppendUint16(nil, uint16(len(fields)))
	for _, field := range fields {
		length := uint32(len(field))
		if field == nil {
			length = nullLength
		}
		row = append(binary.BigEndian.AppendUint32(row, length), field...)
	}
	return row
}

func describe(fields [][]byte) string {
	parts := make([]string, len(fields))
	for i, field := range fields {
		parts[i] = "NULL"
		if field != nil {
			parts[i] = fmt.Sprintf("%q", field)
		}
	}
	return strings.Join(parts, " ")
}

// read feeds data in chunks of the given sizes, over and over, through one reused buffer.
func read(o Options, wanted []int, data []byte, sizes ...int) (rows []string, sure bool) {
	r := New(o, wanted, func(fields [][]byte) { rows = append(rows, describe(fields)) })
	var chunk []byte
	for i := 0; len(data) > 0; i++ {
		chunk = append(chunk[:0], data[:min(len(data), sizes[i%len(sizes)])]...)
		r.Write(chunk)
		clear(chunk)
		data = data[len(chunk):]
	}
	count, sure := r.Close()
	return rows, sure && count == int64(len(rows))
}

func TestDoubt(t *testing.T) {
	huge := strings.Repeat("x", maxFieldBytes+1)
	hexDelimiter, foreignNull := textOptions, textOptions
	hexDelimiter.Delimiter, foreignNull.Null = 'A', "é"
	for name, c := range map[string]struct {
		options    Options
		data       string
		rowsBefore int
	}{
		"octal high byte":        {textOptions, "1\t1\n\\303\\251\t2\n3\t3\n", 1},
		"hexadecimal high byte":  {textOptions, "\\xe9\t2\n", 0},
		"marker after data":      {textOptions, "1\t1\\.\n", 0},
		"marker before data":     {textOptions, "\\.1\t1\n", 0},
		"backslash at the end":   {textOptions, "1\t1\\", 0},
		"too few fields":         {textOptions, "1\t1\n2\n3\t3\n", 1},
		"too many fields":        {csvOptions, "1,1\n2,2,2\n", 1},
		"mixed line endings":     {csvOptions, "1,1\r\n2,2\n", 1},
		"open quote":             {csvOptions, "1,\"1\n", 0},
		"huge key":               {textOptions, "1\t1\n" + huge + "\t2\n", 1},
		"delimiter is a digit":   {hexDelimiter, "1A1\n", 0},
		"NULL is not ASCII":      {foreignNull, "1\t1\n", 0},
		"no binary header":       {binaryOptions, "", 0},
		"binary with OIDs":       {binaryOptions, signature + "\x00\x01\x00\x00\x00\x00\x00\x00", 0},
		"binary cut in a row":    {binaryOptions, binaryHeader + "\x00\x02\x00\x00\x00\x01", 0},
		"data after the trailer": {binaryOptions, binaryHeader + "\xff\xff\x00", 0},
		"huge binary key":        {binaryOptions, binaryHeader + string(binaryRow([]byte(huge), nil)), 0},
	} {
		for _, size := range []int{1, 1 << 20} {
			if rows, sure := read(c.options, []int{0}, []byte(c.data), size); sure || len(rows) != c.rowsBefore {
				t.Errorf("%s in chunks of %d: sure=%v after %d rows", name, size, sure, len(rows))
			}
		}
	}
}

func TestHugeUnwantedFieldIsNotKept(t *testing.T) {
	huge := bytes.Repeat([]byte("x"), 4<<20)
	for data, o := range map[string]Options{
		"7\t" + string(huge) + "\\303\n":                    textOptions,
		"7,\"" + string(huge) + "\"\n":                      csvOptions,
		binaryHeader + string(binaryRow([]byte("7"), huge)): binaryOptions,
	} {
		if rows, sure := read(o, []int{0}, []byte(data), 8192); !sure || len(rows) != 1 || rows[0] != `"7"` {
			t.Errorf("format %d: got %v, sure=%v", o.Format, rows, sure)
		}
	}
}

func TestRowsDoNotAllocate(t *testing.T) {
	for data, o := range map[string]Options{
		"1\t2\n\\N\ta\\tb\n":                textOptions,
		"1,2\r\n,\"a\"\"b\"\r\n":            csvOptions,
		string(binaryRow([]byte("1"), nil)): binaryOptions,
	} {
		r := New(o, []int{1, 0}, func([][]byte) {})
		if o.Format == Binary {
			r.Write([]byte(binaryHeader))
		}
		chunk := []byte(data)
		allocations := testing.AllocsPerRun(100, func() {
			r.Write(chunk)
			r.Write(chunk[:3])
			r.Write(chunk[3:])
		})
		if rows, sure := r.Close(); allocations != 0 || !sure || rows < 200 {
			t.Errorf("format %d: %v allocations, %d rows, sure=%v", o.Format, allocations, rows, sure)
		}
	}
}

func BenchmarkMillionRows(b *testing.B) {
	for name, c := range map[string]struct {
		options Options
		format  string
	}{
		"text":   {textOptions, "%d\t%d\n"},
		"quoted": {csvOptions, "%d,\"%d\"\r\n"},
		"binary": {binaryOptions, "\x00\x02\x00\x00\x00\x06%06d\x00\x00\x00\x06%06d"},
	} {
		b.Run(name, func(b *testing.B) {
			var data []byte
			if c.options.Format == Binary {
				data = []byte(binaryHeader)
			}
			for i := range 1_000_000 {
				data = fmt.Appendf(data, c.format, i, i*7919%1_000_000)
			}
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				r := New(c.options, []int{1}, func([][]byte) {})
				for start := 0; start < len(data); start += 8192 {
					r.Write(data[start:min(start+8192, len(data))])
				}
				if rows, sure := r.Close(); rows != 1_000_000 || !sure {
					b.Fatalf("%d rows, sure=%v", rows, sure)
				}
			}
		})
	}
}
