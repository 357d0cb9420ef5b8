// Package upsert decides whether a one-row upsert can go straight to its partition, and writes that statement.
package upsert

import (
	"slices"

	"pgsluice/internal/sqlscan"
	"pgsluice/rewrite/statement"
)

// maxUpsertSize bounds the text that is copied for each leaf.
const maxUpsertSize = 32 << 10

// Statement is a statement of this form, which the server has already accepted:
//
//	INSERT INTO [schema.]table [AS alias] [(columns)] VALUES (one row) ON CONFLICT ...
type Statement struct {
	Schema, Table string // Schema is empty if the name is unqualified
	Constraint    string // from ON CONSTRAINT

	comments        []byte // what precedes INSERT
	alias           string
	sql             []byte // what follows the target and its alias; the tokens below refer to it
	standardStrings bool
	columns         []string // nil without a column list
	overridesUser   bool
	values          [][]sqlscan.Token // the row's expressions
	constraint      sqlscan.Token     // the name after ON CONSTRAINT
	clauses         []sqlscan.Token   // everything after ON CONFLICT and that name
	targeted        bool              // there is a conflict target
}

// Parse returns nil unless sql is a one-row upsert. The result refers to sql.
func Parse(sql []byte, standardStrings bool) *Statement {
	if len(sql) > maxUpsertSize {
		return nil
	}
	o, first := statement.NextOutline(sql, standardStrings), statement.NewCursor(sql, standardStrings)
	if o.Verb != statement.Insert || o.Rows != 1 || !first.Is("insert") {
		return nil
	}
	target, ok := o.Target(sql)
	u := &Statement{
		Schema: target.Schema, Table: target.Table, alias: target.Alias,
		comments: sql[:first.Token.Start], sql: sql[target.End:], standardStrings: standardStrings,
	}
	c := statement.NewCursor(u.sql, standardStrings)
	if ok && u.readRow(&c) && u.readConflict(&c) {
		return u
	}
	return nil
}

// readRow refuses a column list with a subscript or a field, where several values fill one column.
func (u *Statement) readRow(c *statement.Cursor) bool {
	if c.Mark() == '(' {
		if u.columns = c.NameList(); u.columns == nil {
			return false
		}
	}
	if c.Accept("overriding") {
		u.overridesUser = c.Is("user")
		c.Advance()
		c.Accept("value")
	}
	if !c.Accept("values") || !c.Accept("(") {
		return false
	}
	var value []sqlscan.Token
	for ; !c.Done() && c.Depth > 0; c.Advance() {
		if c.Depth == 1 && c.Mark() == ',' {
			u.values, value = append(u.values, value), nil
		} else {
			value = append(value, c.Token)
		}
	}
	u.values = append(u.values, value)
	return c.Accept(")")
}

func (u *Statement) readConflict(c *statement.Cursor) bool {
	if !c.Accept("on") || !c.Accept("conflict") {
		return false
	}
	u.targeted = c.Is("on") || c.Mark() == '('
	if c.Accept("on") && c.Accept("constraint") {
		name, ok := c.Token.Name(u.sql)
		if !ok {
			return false
		}
		u.Constraint, u.constraint = name, c.Token
		c.Advance()
	}
	for ; !c.Done(); c.Advance() {
		u.clauses = append(u.clauses, c.Token)
	}
	return true
}

// expressions returns the tokens of the row and of the clauses after it.
func (u *Statement) expressions() []sqlscan.Token {
	return slices.Concat(slices.Concat(u.values...), u.clauses)
}

// tokenAt is tokens[i], or the zero token beyond either end.
func tokenAt(tokens []sqlscan.Token, i int) sqlscan.Token {
	if i < 0 || i >= len(tokens) {
		return sqlscan.Token{}
	}
	return tokens[i]
}
