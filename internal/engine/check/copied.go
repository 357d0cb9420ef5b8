package check

import (
	"bytes"
	"encoding/binary"

	"pgsluice/internal/catalog"
	"pgsluice/internal/copyscan"
	"pgsluice/internal/engine/driver"
	"pgsluice/rewrite/checksql"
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
	k.doubtful = plan.Uneven // the data does not say which partition, so which keys, a row gets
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
		value, sure := copiedValue(&k.plan.Columns[i], fields[i], k.form == checksql.Binary, &d.scratch[i])
		d.values[i], k.doubtful = value, !sure
	}
	if !k.doubtful {
		k.add(&row{values: d.values, mark: driver.LastResult})
	}
}

// copiedValue returns a field of COPY data as the value that the server stores,
// in the form that arrays of the column take, or false if that is not certain.
// Text that the server would refuse may give anything. The result may be built in scratch.
func copiedValue(column *checksql.Column, field []byte, isBinary bool, scratch *[16]byte) ([]byte, bool) {
	switch {
	case field == nil:
		return nil, true
	case column.Class == checksql.Text:
		mayBeTrimmed := column.MaxLength > 0 && len(field) > column.MaxLength && field[len(field)-1] == ' '
		return field, !mayBeTrimmed
	case column.Class == checksql.Integer && isBinary:
		return field, len(field) == column.Width
	case column.Class == checksql.Integer:
		n, ok := parseDecimal(field)
		binary.BigEndian.PutUint64(scratch[:], uint64(n))
		return scratch[8-column.Width : 8], ok
	case column.Class == checksql.UUID && !isBinary:
		uuid, ok := catalog.ParseUUID(field)
		*scratch = uuid
		return scratch[:], ok
	}
	return field, true
}

// parseDecimal reads plain decimal integers only: 0x2 and 1_000 differ between majors.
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
