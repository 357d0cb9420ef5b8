package check

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"
	"unicode/utf8"

	"pgsluice/internal/catalog"
	"pgsluice/internal/copyscan"
	"pgsluice/internal/engine/driver"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/statement"
)

// CopyData reads the keys out of a COPY's data as it passes.
type CopyData struct {
	Reader  *copyscan.Reader
	keys    *Keys
	values  [][]byte
	scratch [][16]byte
}

// CopyData returns the reader for the load's data. The caller must Close it at the end.
func (k *Keys) CopyData() *CopyData {
	plan := k.plan
	if plan.Copy.Options.Format != copyscan.Binary {
		k.form = checksql.CopyText
	}
	d := &CopyData{keys: k, values: make([][]byte, len(plan.Columns)), scratch: make([][16]byte, len(plan.Columns))}
	d.Reader = copyscan.New(plan.Copy.Options, plan.Copy.Fields, d.addRow)
	return d
}

// Close ends the data.
func (d *CopyData) Close() {
	if _, sure := d.Reader.Close(); !sure {
		d.keys.doubtful = true
	}
}

func (d *CopyData) addRow(fields [][]byte) {
	k := d.keys
	for i := 0; i < len(fields) && !k.doubtful; i++ {
		value, sure := d.value(&k.plan.Columns[i], fields[i], &d.scratch[i])
		d.values[i], k.doubtful = value, !sure
	}
	if !k.doubtful {
		k.add(&row{values: d.values, mark: driver.LastResult})
	}
}

// value returns a field of COPY data as the value that the server stores,
// in the form that arrays of the column take, or false if that is not certain.
// Text that the server would refuse may give anything. The result may be built in scratch.
func (d *CopyData) value(column *checksql.Column, field []byte, scratch *[16]byte) ([]byte, bool) {
	switch isBinary := d.keys.form == checksql.Binary; {
	case field == nil:
		return nil, true
	case column.Class == checksql.Text:
		return trimmed(field, column.MaxLength, d.keys.plan.Copy.UTF8)
	case column.Class == checksql.Integer && isBinary:
		return field, len(field) == column.Width
	case column.Class == checksql.Integer:
		n, ok := parseDecimal(field)
		if !ok {
			n, ok = parseOtherInteger(field)
		}
		binary.BigEndian.PutUint64(scratch[:], uint64(n))
		return scratch[8-column.Width : 8], ok
	case column.Class == checksql.UUID && !isBinary:
		uuid, ok := catalog.ParseUUID(field)
		*scratch = uuid
		return scratch[:], ok
	}
	return field, true
}

// trimmed cuts the spaces past a varchar's limit, as the server does.
func trimmed(text []byte, limit int, isUTF8 bool) ([]byte, bool) {
	if limit == 0 || len(text) <= limit || text[len(text)-1] != ' ' {
		return text, true
	}
	kept := bytes.TrimRight(text, " ")
	spaces := max(0, limit-utf8.RuneCount(kept))
	return text[:min(len(text), len(kept)+spaces)], isUTF8 || statement.IsASCII(kept)
}

// parseOtherInteger reads forms such as 0x2 and 1_000, which the server refuses before 16.
func parseOtherInteger(field []byte) (int64, bool) {
	text, base := strings.ReplaceAll(strings.Trim(string(field), " \t\n\v\f\r"), "_", ""), 10
	if strings.ContainsAny(text, "xXoObB") { // otherwise a leading zero would mean octal
		base = 0
	}
	n, err := strconv.ParseInt(text, base, 64)
	return n, err == nil
}

func parseDecimal(text []byte) (int64, bool) {
	if len(text) > 0 && (text[0] <= ' ' || text[len(text)-1] <= ' ') {
		text = bytes.Trim(text, " ")
	}
	negative := len(text) > 0 && text[0] == '-'
	if negative || len(text) > 0 && text[0] == '+' {
		text = text[1:]
	}
	var n int64
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	if negative {
		n = -n
	}
	return n, len(text) > 0
}
