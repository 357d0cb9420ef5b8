package rewrite

import (
	"regexp"
	"slices"

	"pgsluice/internal/sqlscan"
)

// maxUpsertSize bounds the text that is copied for each leaf.
const maxUpsertSize = 32 << 10

// Upsert is a statement of this form, which the server has already accepted:
//
//	INSERT INTO [schema.]table [AS alias] [(columns)] VALUES (one row) ON CONFLICT ...
type Upsert struct {
	Schema, Table string // Schema is empty if the name is unqualified
	Constraint    string // from ON CONSTRAINT

	sql             []byte
	standardStrings bool
	alias           string
	start, afterTop int               // offsets of INSERT, and of what follows the target and its alias
	constraint      sqlscan.Token     // the name after ON CONSTRAINT
	columns         []string          // nil without a column list
	values          [][]sqlscan.Token // the row's expressions
	clauses         []sqlscan.Token   // everything after ON CONFLICT
	targeted        bool              // there is a conflict target
	oddity          string            // the first thing seen that rules out routing
}

// ParseUpsert returns nil unless sql is a one-row upsert. The result refers to sql.
func ParseUpsert(sql []byte, standardStrings bool) *Upsert {
	if len(sql) > maxUpsertSize {
		return nil
	}
	p := upsertParser{Upsert: &Upsert{sql: sql, standardStrings: standardStrings}}
	scanner := sqlscan.New(sql, standardStrings)
	for t := scanner.Next(); t.Kind != sqlscan.EOF; t = scanner.Next() {
		if t.Kind == sqlscan.Invalid {
			return nil
		}
		p.rest = append(p.rest, t)
	}
	if len(p.rest) == 0 {
		return nil
	}
	p.start = p.rest[0].Start
	if p.take("insert", "into") && p.target() && p.columnList() && p.row() && p.take("on", "conflict") && p.conflictTarget() {
		return p.Upsert
	}
	return nil
}

type upsertParser struct {
	*Upsert
	rest []sqlscan.Token
	last sqlscan.Token // the name read last
}

// take consumes the words if they all come next.
func (p *upsertParser) take(words ...string) bool {
	if len(p.rest) < len(words) || !p.spells(p.rest[:len(words)], words) {
		return false
	}
	p.rest = p.rest[len(words):]
	return true
}

func (u *Upsert) spells(tokens []sqlscan.Token, words []string) bool {
	return slices.EqualFunc(tokens, words, func(t sqlscan.Token, word string) bool { return t.Is(u.sql, word) })
}

func (p *upsertParser) name(into *string) (ok bool) {
	if len(p.rest) > 0 {
		p.last, p.rest = p.rest[0], p.rest[1:]
		*into, ok = p.last.Name(p.sql)
	}
	return ok
}

func (p *upsertParser) target() bool {
	ok := p.name(&p.Table)
	if ok && p.take(".") {
		p.Schema = p.Table
		ok = p.name(&p.Table)
	}
	p.alias = p.Table
	if ok && p.take("as") {
		ok = p.name(&p.alias)
	}
	p.afterTop = p.last.End
	return ok
}

func (p *upsertParser) columnList() bool {
	if !p.take("(") {
		return true
	}
	for {
		var column string
		if !p.name(&column) {
			return false
		}
		p.columns = append(p.columns, column)
		if !p.take(",") {
			return p.take(")")
		}
	}
}

func (p *upsertParser) row() bool {
	p.take("overriding", "system", "value")
	if p.take("overriding", "user", "value") {
		p.oddity = "OVERRIDING USER VALUE"
	}
	if !p.take("values", "(") {
		return false
	}
	depth, from := 0, 0
	for i, t := range p.rest {
		switch closing := t.Is(p.sql, ")") || t.Is(p.sql, "]"); {
		case depth == 0 && (closing || t.Is(p.sql, ",")):
			p.values, from = append(p.values, p.rest[from:i]), i+1
			if closing {
				p.rest = p.rest[from:]
				return true
			}
		case closing:
			depth--
		case t.Is(p.sql, "(") || t.Is(p.sql, "["):
			depth++
		}
	}
	return false
}

func (p *upsertParser) conflictTarget() bool {
	if p.take("on", "constraint") {
		if !p.name(&p.Constraint) {
			return false
		}
		p.constraint = p.last
	}
	p.clauses = p.rest
	p.targeted = p.Constraint != "" || p.take("(")
	return true
}

// relativeTime finds the words that a date or time literal resolves when it is
// parsed, which for a leaf's statement would be at another moment.
var relativeTime = regexp.MustCompile(`(?i)\b(now|today|tomorrow|yesterday)\b`)

// findOddity names the first thing that could mean something else on a leaf, given the root's columns.
func (u *Upsert) findOddity(columns []string) string {
	if u.oddity != "" {
		return u.oddity
	}
	for _, t := range slices.Concat(slices.Concat(u.values...), u.clauses) {
		switch t.Kind {
		case sqlscan.String:
			if text, sure := t.Text(u.sql, u.standardStrings); !sure || relativeTime.MatchString(text) {
				return "a literal that may depend on when it is parsed"
			}
		case sqlscan.Ident, sqlscan.QuotedIdent:
			name, ok := t.Name(u.sql)
			switch {
			case !ok:
				return "a name that is too long or uses Unicode escapes"
			case t.Is(u.sql, "select") || t.Is(u.sql, "table") || t.Is(u.sql, "values"):
				return "a subquery"
			case slices.Contains([]string{"xmin", "xmax", "cmin", "cmax", "ctid", "current_query"}, name):
				return name
			}
		}
	}
	return u.findRowReference(columns)
}

// findRowReference looks for a use of the row itself, whose type would be the
// leaf's. That includes row.function, and schema.table.column, which an alias breaks.
func (u *Upsert) findRowReference(columns []string) string {
	at := func(i int) sqlscan.Token {
		if i < 0 || i >= len(u.clauses) {
			return sqlscan.Token{}
		}
		return u.clauses[i]
	}
	depth := 0
	for i, t := range u.clauses {
		switch {
		case t.Is(u.sql, "(") || t.Is(u.sql, "["):
			depth++
		case t.Is(u.sql, ")") || t.Is(u.sql, "]"):
			depth--
		case t.Is(u.sql, "returning") && at(i+1).Is(u.sql, "with"):
			return "RETURNING WITH"
		}
		name, _ := t.Name(u.sql)
		if name != u.alias && name != "excluded" && name != "old" && name != "new" {
			continue
		}
		before := at(i - 1)
		field, _ := at(i + 2).Name(u.sql)
		var plain bool
		switch {
		case !at(i+1).Is(u.sql, "."):
			plain = slices.Contains(columns, name) // a column wins over a row of the same name
		case at(i+2).Is(u.sql, "*"):
			after := at(i + 3)
			plain = depth == 0 && (before.Is(u.sql, "returning") || before.Is(u.sql, ",")) &&
				(after.Kind == sqlscan.EOF || after.Is(u.sql, ",") || after.Is(u.sql, ";"))
		default:
			plain = !before.Is(u.sql, ".") && (field == "tableoid" || slices.Contains(columns, field))
		}
		if !plain {
			return "a whole-row or schema-qualified reference to " + name
		}
	}
	return ""
}
