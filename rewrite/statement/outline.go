// Package statement reads the text of a statement, as far as safety needs. It has no grammar, and knows no table.
package statement

import (
	"strings"

	"pgsluice/internal/sqlscan"
)

// Verb is the kind of statement that a load is.
type Verb uint8

// The verbs. NotALoad is every other statement.
const (
	NotALoad Verb = iota
	Insert
	Update
	Copy
	Merge
	Delete
)

// UnknownRows is the size of a statement whose text does not tell it.
const UnknownRows = -1

const maxNesting = 200

// Outline is what one pass over a statement shows. Making it allocates
// nothing, because every small INSERT and UPDATE pays for it. Offsets count
// from the start of the text given to NextOutline.
type Outline struct {
	Verb Verb
	Rows int // or UnknownRows
	// End is just after the last token; Next is just after the semicolon, or the text's length.
	End, Next int
	Returning bool

	empty      bool
	malformed  bool
	tooDeep    bool
	name       [3]sqlscan.Token // the target's dotted name
	nameParts  int
	alias      sqlscan.Token
	body       int    // where the text after the target starts
	constants  [2]int // the span of a VALUES list with nothing in it to look up, or zeros
	assignment int    // where a SET list starts, or 0
	returning  int    // where RETURNING starts, or 0
	// with is set for an INSERT in a WITH. Of its own offsets only the name's then count from the whole text.
	with enclosure
}

// Empty reports whether there was nothing but space, comments and semicolons.
func (o *Outline) Empty() bool { return o.empty }

// TableStart is the offset of the target's name.
func (o *Outline) TableStart() int { return o.name[0].Start }

// Table returns the target's name as written.
func (o *Outline) Table(sql []byte) []byte { return sql[o.name[0].Start:o.name[o.nameParts-1].End] }

// NextOutline outlines the first statement in sql. If that is NotALoad, only Empty is meaningful.
func NextOutline(sql []byte, standardStrings bool) Outline {
	c := NewCursor(sql, standardStrings)
	for c.Mark() == ';' {
		c.Advance()
	}
	if c.Token.Kind == sqlscan.EOF {
		return Outline{Rows: UnknownRows, empty: true}
	}
	if c.Is("with") {
		if with, writers := c.skipWith(); writers == 1 && c.isAny("select", "table", "values") {
			return outlineEnclosed(&c, with, standardStrings)
		}
	}
	return c.outline()
}

// outline reads from a statement's verb to its end.
func (c *Cursor) outline() Outline {
	o := Outline{Rows: UnknownRows}
	switch {
	case c.Accept("insert"):
		if c.Accept("into") && o.readTarget(c) {
			o.Verb = Insert
			o.readInsert(c)
		}
	case c.Accept("update"):
		c.Accept("only")
		if o.readTarget(c) {
			o.Verb = Update
			o.readUpdate(c)
		}
	case c.Accept("delete"):
		from := c.Accept("from")
		if c.Accept("only"); from && o.readTarget(c) {
			o.Verb = Delete
			o.readDelete(c)
		}
	case c.Accept("merge"):
		into := c.Accept("into")
		if c.Accept("only"); into && o.readTarget(c) {
			o.Verb = Merge
			o.readMerge(c)
		}
	case c.Accept("copy"):
		c.Accept("binary")
		if o.readTarget(c) && copiesFromClient(c) {
			o.Verb = Copy
		}
	}
	if o.Verb != NotALoad {
		o.readTail(c)
	}
	return o
}

func (o *Outline) readTarget(c *Cursor) bool {
	for c.isName() && o.nameParts < len(o.name) {
		o.name[o.nameParts], o.alias = c.Token, c.Token
		o.nameParts++
		if c.Advance(); !c.Accept(".") {
			o.body = c.previous.End
			return true
		}
	}
	return false
}

func copiesFromClient(c *Cursor) bool {
	c.skipGroup()
	return c.Accept("from") && c.Accept("stdin")
}

func (o *Outline) readInsert(c *Cursor) {
	if c.Accept("as") && c.isName() {
		o.alias = c.Token
		c.Advance()
		o.body = c.previous.End
	}
	c.skipGroup()
	if c.Accept("overriding") {
		_ = (c.Accept("system") || c.Accept("user")) && c.Accept("value")
	}
	if c.Accept("default") {
		o.Rows = 1
		return
	}
	if !c.Accept("values") {
		return
	}
	rows, expands, constant, start := 0, false, true, c.Token.Start
	for more := true; more && c.Mark() == '('; more = c.Accept(",") {
		rows++
		for c.Advance(); !c.Done() && c.Depth > 0; c.Advance() {
			if !c.isConstant() {
				constant = false
				expands = expands || rows == 1 && c.isAny("unnest", "generate_series")
			}
		}
		if c.Mark() == ')' {
			rows += c.scanner.SkipPlainRows()
			c.Token = c.scanner.Last()
			c.Advance()
		}
	}
	if constant && rows > 0 {
		o.constants = [2]int{start, c.previous.End}
	}
	if (c.Done() || c.isAny("on", "returning")) && !expands {
		o.Rows = rows
	}
}

// readAlias reads what may stand between the target and the keyword that must come next.
func (o *Outline) readAlias(c *Cursor, next string) {
	c.Accept("*")
	if (c.Accept("as") || !c.Is(next)) && c.isName() {
		o.alias = c.Token
		c.Advance()
	}
}

func (o *Outline) readUpdate(c *Cursor) {
	o.readAlias(c, "set")
	o.malformed = !c.Accept("set")
	o.assignment = c.previous.End
	o.readWhere(c)
}

func (o *Outline) readTail(c *Cursor) {
	for ; !c.Done(); c.Advance() {
		if c.Depth > 0 || c.Token.Kind != sqlscan.Ident {
			continue
		}
		if !o.Returning && c.clause("returning") {
			o.Returning, o.returning = true, c.Token.Start
		}
		// DO SELECT returns rows that it did not store, and is an error without the client's own RETURNING.
		o.malformed = o.malformed || c.Is("select") && c.after("do")
		if o.Verb == Insert && c.Is("set") && c.after("update") {
			o.assignment = c.Token.End
		}
	}
	o.End, o.Next = c.previous.End, len(c.sql)
	if c.Mark() == ';' {
		o.Next = c.Token.End
	}
	o.malformed = o.malformed || c.invalid || c.Depth != 0
	o.tooDeep = c.deepest > maxNesting
}

// tableName returns the target's name without quotes, or any comment between its parts.
func (o *Outline) tableName(sql []byte) string {
	parts := make([]string, o.nameParts)
	for i := range parts {
		parts[i], _ = o.name[i].Name(sql)
	}
	return strings.Join(parts, ".")
}

// Target is how a statement names its table.
type Target struct {
	Schema, Table string // Schema is "" if the search_path decides
	Alias         string // the table's name if there is none
	Aliased       bool
	End           int // of the name in the text, or of an INSERT's alias
}

// Target reports false if the statement is malformed, or a name is one that the proxy cannot read.
func (o *Outline) Target(sql []byte) (t Target, ok bool) {
	last := o.name[o.nameParts-1]
	t.Aliased, t.End = o.alias != last, o.body
	schemaOK := o.nameParts == 1
	var tableOK, aliasOK bool
	if o.nameParts == 2 {
		t.Schema, schemaOK = o.name[0].Name(sql)
	}
	t.Table, tableOK = last.Name(sql)
	t.Alias, aliasOK = o.alias.Name(sql)
	return t, !o.malformed && schemaOK && tableOK && aliasOK
}
