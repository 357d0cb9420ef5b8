package statement

import (
	"bytes"
	"strconv"

	"pgsluice/internal/sqlscan"
)

// ConstantKind is how a Constant was written.
type ConstantKind uint8

// The kinds of Constant.
const (
	NullConstant ConstantKind = iota
	BoolConstant
	NumberConstant
	StringConstant
)

// Constant is one value of a VALUES list. A boolean's Text is its binary form, and a string's has no quotes.
type Constant struct {
	Kind ConstantKind
	Text []byte
}

// Values is the VALUES list of a plain INSERT.
type Values struct {
	Columns []string // that the values of a row go to
	// Target is the table and its column list as the client spelt them, or "" if there is an alias.
	Target string
	Listed bool // Target has a column list

	row Cursor
}

// Values returns nil unless s begins as a plain INSERT … VALUES into a table with these columns.
func (s *Statement) Values(names []string, standardStrings bool) *Values {
	if head := NewCursor(s.SQL, standardStrings); !head.Is("insert") || s.Rows == UnknownRows || s.Returning {
		return nil
	}
	row := NewCursor(s.SQL[s.body:s.End], standardStrings)
	listed := row.Mark() == '('
	if listed {
		names = row.NameList()
	}
	if !row.Accept("values") || row.Mark() != '(' {
		return nil
	}
	width, c := 1, row
	for c.Advance(); !c.Done() && c.Depth > 0; c.Advance() {
		if c.Depth == 1 && c.Mark() == ',' {
			width++
		}
	}
	if width > len(names) || listed && width < len(names) {
		return nil
	}
	v := &Values{Columns: names[:width], Listed: listed, row: row}
	if s.body == s.name[s.nameParts-1].End {
		v.Target = string(s.SQL[s.TableStart() : s.body+row.previous.Start])
	}
	return v
}

// AreParameters reports whether all that is left of the statement is ($1, $2, …).
func (v *Values) AreParameters() bool {
	row := v.row
	row.Accept("(")
	for i := range v.Columns {
		if row.Token.Kind != sqlscan.Param || string(row.text()) != "$"+strconv.Itoa(i+1) {
			return false
		}
		row.Advance()
		row.Accept(",") // the server has parsed the statement, so its grammar is sound
	}
	return row.Accept(")") && row.Done()
}

// Each calls f with each row. It reports false if f does, or if anything but rows of constants is left of the statement.
func (v *Values) Each(f func(row []Constant) bool) bool {
	c, row := v.row, make([]Constant, len(v.Columns))
	for more := true; more; more = c.Accept(",") {
		before := "("
		for i := range row {
			if !c.Accept(before) || !c.readConstant(&row[i]) {
				return false
			}
			before = ","
		}
		if !c.Accept(")") || !f(row) {
			return false
		}
	}
	return c.Token.Kind == sqlscan.EOF
}

var trueAndFalse = []byte{1, 0}

func (c *Cursor) readConstant(into *Constant) (ok bool) {
	defer c.Advance()
	switch text := c.text(); {
	case c.Token.Kind == sqlscan.Number:
		*into = Constant{NumberConstant, text}
	case c.Token.Kind == sqlscan.String && text[0] == '\'':
		if *into = (Constant{StringConstant, text[1 : len(text)-1]}); bytes.IndexByte(into.Text, '\'') >= 0 {
			value, ok := c.Token.Text(c.sql, true)
			into.Text = []byte(value)
			return ok
		}
	case c.Is("null"):
		*into = Constant{Kind: NullConstant}
	case c.Is("true"):
		*into = Constant{BoolConstant, trueAndFalse[:1]}
	case c.Is("false"):
		*into = Constant{BoolConstant, trueAndFalse[1:]}
	case c.Accept("-"): // the grammar folds this into the number, and looks up no operator
		*into = Constant{NumberConstant, c.sql[c.previous.Start:c.Token.End]}
		return c.Token.Kind == sqlscan.Number && c.Token.Start == c.previous.End
	default:
		return false
	}
	return true
}
