package statement

import (
	"fmt"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/internal/sqlscan"
	"pgsluice/rewrite/reason"
)

// enclosure is where the parts are of a query whose WITH holds an INSERT:
//
//	WITH …, name [(columns)] AS ( insert ), … query
type enclosure struct {
	name   sqlscan.Token
	insert [2]int // what is inside its brackets
	query  int
}

// InWith reports an INSERT inside a query's WITH. Its tag counts the query's rows, not the stored ones.
func (o *Outline) InWith() bool { return o.with.query > 0 }

// skipWith moves past a WITH clause. It returns the last of its queries that writes, and how many do.
func (c *Cursor) skipWith() (last enclosure, writers int) {
	var name sqlscan.Token
	inWriter, recursive := false, false
	for ; c.inWithClause(0); c.Advance() {
		switch {
		case c.Depth > 0:
		case c.after("with") || c.after(","):
			name, recursive = c.Token, recursive || c.Is("recursive")
		case c.Mark() == '(' && (c.after("as") || c.after("materialized")):
			body := *c
			if body.Advance(); body.Is("with") {
				body.skipInnerWith()
			}
			if inWriter = body.isAny("insert", "update", "delete", "merge"); inWriter {
				last, writers = enclosure{name: name, insert: [2]int{c.Token.End}}, writers+1
			}
		case c.Mark() == ')' && inWriter:
			last.insert[1], inWriter = c.Token.Start, false
		}
	}
	if recursive || last.insert[1] == 0 { // recursive queries may refer to later ones, so cannot be described apart
		return enclosure{}, 0
	}
	return last, writers
}

func (c *Cursor) skipInnerWith() {
	for depth := c.Depth; c.inWithClause(depth); {
		c.Advance()
	}
}

func (c *Cursor) inWithClause(depth int) bool {
	return !c.Done() && (c.Depth > depth || c.Depth == depth && (!c.after(")") || c.isAny(",", "as", ")")))
}

// outlineEnclosed outlines a query by the one INSERT in its WITH. The cursor is at the query's first word.
func outlineEnclosed(c *Cursor, with enclosure, standardStrings bool) Outline {
	o := with.outlineInsert(c.sql, standardStrings)
	if o.Verb != Insert {
		return Outline{Rows: UnknownRows}
	}
	for i := range o.nameParts {
		o.name[i].Start += with.insert[0]
		o.name[i].End += with.insert[0]
	}
	with.query = c.Token.Start
	for ; !c.Done(); c.Advance() { // a subquery cannot have INTO, nor a UNION a locking clause
		o.malformed = o.malformed || c.clause("into") || c.clause("for")
	}
	o.readTail(c)
	o.with, o.Returning = with, true
	return o
}

func (e *enclosure) outlineInsert(sql []byte, standardStrings bool) Outline {
	c := NewCursor(sql[e.insert[0]:e.insert[1]], standardStrings)
	if c.Is("with") {
		c.skipInnerWith()
	}
	return c.outline()
}

// Enclosed returns the INSERT in the WITH of s as a statement of its own.
func (s *Statement) Enclosed(standardStrings bool) *Statement {
	return &Statement{SQL: s.SQL[s.with.insert[0]:s.with.insert[1]], Outline: s.with.outlineInsert(s.SQL, standardStrings)}
}

// readAround reads all of a statement but the INSERT in its WITH.
func (w *words) readAround(s *Statement) *reason.Decline {
	switch dialect := w.load.Dialect; {
	case s.tooDeep || s.malformed:
		return w.read(s)
	case sqlscan.ContainsFold(s.SQL[:s.End], storedQuery):
		return reason.ModifyingCTE.Because("the statement uses the name " + storedQuery)
	case dialect.ClientEncoding != dialect.ServerEncoding:
		return reason.UnsafeEncoding.Because("the names of the INSERT's columns would be converted")
	}
	if decline := w.readTokens(s.SQL[:s.with.insert[0]], 0, 0); decline != nil {
		return decline
	}
	return w.readTokens(s.SQL[s.with.insert[1]+1:s.End], 0, 0)
}

// EnclosedColumnsSQL is a query with the columns that the INSERT in a WITH gives the
// rest of the statement, or "" if it gives none. It is to be described, never run, so it has no rows to parse.
//
//	WITH name AS (INSERT INTO t DEFAULT VALUES RETURNING …) TABLE name
func (s *Statement) EnclosedColumnsSQL(standardStrings bool) string {
	insert := s.Enclosed(standardStrings)
	if !insert.Returning {
		return ""
	}
	return fmt.Sprintf("%s DEFAULT VALUES %s) TABLE %s", s.SQL[:s.with.insert[0]+insert.body], insert.SQL[insert.returning:insert.End],
		s.SQL[s.with.name.Start:s.with.name.End])
}

const storedQuery = "pgsluice_stored"

// EnclosedSQL rewrites a query whose WITH holds an INSERT, given the names of the INSERT's
// columns and the number of the query's. The query sees only those names, whatever it does with *.
// Its rows come first. Every stored row follows, whether or not the query read it, as the hidden columns of suffix.
//
//	WITH pgsluice_stored (c0, …, k0, …) AS (INSERT … RETURNING own, stored), name AS (SELECT c0 AS a, … FROM pgsluice_stored)
//	SELECT *, NULL, … FROM (query) r UNION ALL SELECT NULL, …, k0, … FROM pgsluice_stored
func (s *Statement) EnclosedSQL(standardStrings bool, returned []string, columns int, suffix string, hidden int) string {
	var own, renamed, stored []string
	for i, name := range returned {
		own = append(own, fmt.Sprint("c", i))
		renamed = append(renamed, own[i]+" AS "+catalog.Identifier(name))
	}
	for i := range hidden {
		stored = append(stored, fmt.Sprint("k", i))
	}
	with, insert := &s.with, s.Enclosed(standardStrings)
	var sql strings.Builder
	fmt.Fprintf(&sql, "%s %s (%s) AS (%s%s)", s.SQL[:with.name.Start], storedQuery, strings.Join(append(own, stored...), ", "),
		insert.SQL[:insert.End], suffix)
	if insert.Returning {
		fmt.Fprintf(&sql, ", %s AS NOT MATERIALIZED (SELECT %s FROM %s)", s.SQL[with.name.Start:with.name.End], strings.Join(renamed, ", "), storedQuery)
	}
	fmt.Fprintf(&sql, "%s SELECT *%s FROM (%s) AS pgsluice_result UNION ALL SELECT %s%s FROM %s",
		s.SQL[with.insert[1]+1:with.query], strings.Repeat(", NULL", len(stored)), s.SQL[with.query:s.End],
		strings.Repeat("NULL, ", columns), strings.Join(stored, ", "), storedQuery)
	return sql.String()
}
