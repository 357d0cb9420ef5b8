package statement

import (
	"bytes"

	"pgsluice/internal/catalog"
	"pgsluice/internal/sqlscan"
	"pgsluice/rewrite/reason"
)

// Write is a way in which a statement can change rows, as far as a verdict needs to know.
type Write struct {
	Kind  string // insert, update, delete, merge, copy, do, call or execute
	Table TableRef
	// Nested is inside a WITH, so the statement's tag does not count its rows.
	Nested bool
	// Reason is why this form is not accelerated, or nil if it could be on its own.
	Reason *reason.Reason
}

// TableRef is a table as a statement names it. The zero TableRef is none.
type TableRef struct {
	Text      string // without quotes
	SQL       string
	Qualified bool
}

// TableRef returns the target's name.
func (o *Outline) TableRef(sql []byte) TableRef {
	var parts []string
	for _, token := range o.name[max(0, o.nameParts-2):o.nameParts] { // a third can only be this database
		part, _ := token.Name(sql)
		parts = append(parts, part)
	}
	return TableRef{Text: o.tableName(sql), SQL: catalog.Identifier(parts...), Qualified: o.nameParts == 2}
}

// IsScript reports whether anything follows a semicolon. It does not lex, so may err towards yes.
func IsScript(sql []byte) bool {
	i := bytes.IndexByte(sql, ';')
	return i >= 0 && len(bytes.TrimRight(sql[i:], "; \t\r\n")) > 0
}

// MayHideWrite reports whether a statement can change rows although it is not plainly a load.
func MayHideWrite(sql []byte) bool {
	scanner := sqlscan.New(sql, true)
	c := Cursor{sql: sql, Token: scanner.Next()}
	return c.Token.Kind == sqlscan.Ident && c.isAny("delete", "with", "merge", "copy", "do", "call", "execute")
}

// ReadWrites calls visit for each Write in a script, with the number of its statement
// and the rows that the text lists, or UnknownRows. It returns the number of statements.
func ReadWrites(sql []byte, standardStrings bool, visit func(statement int, w Write, rows int)) (statements int) {
	for c := NewCursor(sql, standardStrings); c.Token.Kind != sqlscan.EOF && !c.invalid; {
		if c.Accept(";") {
			continue
		}
		with := c.Is("with")
		for starts := true; !c.Done(); c.Advance() {
			if starts && c.Token.Kind == sqlscan.Ident {
				if w, rows := readWrite(c, with); w.Kind != "" {
					visit(statements, w, rows)
				}
			}
			// In a WITH, a statement starts inside "AS (" or after the last of those brackets.
			starts = with && c.Depth == 0 && (c.Mark() == ')' || c.Mark() == '(' && (c.after("as") || c.after("materialized")))
		}
		statements++
	}
	return statements
}

// readWrite takes a copy of the cursor, at a statement's first word.
func readWrite(c Cursor, with bool) (w Write, rows int) {
	o, nested := Outline{Rows: UnknownRows}, c.Depth > 0
	c.Depth = 0
	switch {
	case c.Accept("insert"):
		if c.Accept("into") && o.readTarget(&c) {
			w.Kind = "insert"
			o.readInsert(&c)
		}
	case c.Accept("update"):
		if c.Accept("only"); o.readTarget(&c) {
			w.Kind = "update"
		}
	case c.Accept("delete"):
		from := c.Accept("from")
		if c.Accept("only"); from && o.readTarget(&c) {
			w.Kind = "delete"
		}
	case c.Accept("merge"):
		into := c.Accept("into")
		if c.Accept("only"); into && o.readTarget(&c) {
			w.Kind = "merge"
		}
	case with:
	case c.Accept("copy"):
		if c.Accept("binary"); !o.readTarget(&c) {
			break
		}
		if c.skipGroup(); c.Accept("from") {
			if w.Kind = "copy"; !c.Is("stdin") {
				w.Reason = reason.ServerSideCopy
			}
		}
	case c.Is("do"):
		w.Kind = "do"
	case c.Is("call"):
		w.Kind = "call"
	case c.Is("execute"):
		w.Kind, w.Reason = "execute", reason.SqlExecute
	}
	if w.Kind != "" && o.nameParts > 0 {
		w.Table = o.TableRef(c.sql)
	}
	if w.Nested = nested; nested {
		w.Reason = reason.ModifyingCTE
	}
	return w, o.Rows
}
