package upsert

// A leaf's statement is a copy of the client's, parsed later and against
// another table. This file finds what could mean something else in that copy.

import (
	"regexp"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/internal/sqlscan"
	"pgsluice/rewrite/reason"
)

// Dates and times are converted when the statement is parsed, by the clock and the settings of that moment.
var (
	relativeTime = regexp.MustCompile(`(?i)\b(now|today|tomorrow|yesterday)\b`)
	localTime    = regexp.MustCompile(`(?i)\b\d{1,4}[-/. ]\d{1,2}[-/. ]\d{1,4}(\b|T)|\d:\d|^\s*(\d{6}|\d{8}|\d{4}\.\d{3}|j\d+)(\s|T|$)|` +
		`\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d|\d\W*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|` +
		`^\s*-\s*\d.*\s\d`) // IntervalStyle says how far a leading sign reaches
	absoluteTime = regexp.MustCompile(`^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)|Z)$`)
)

// findUnsupported names the first thing that rules out routing, given the root's columns.
func (u *Statement) findUnsupported(columns []string) string {
	if u.overridesUser {
		return "OVERRIDING USER VALUE"
	}
	tokens := u.expressions()
	for i, t := range tokens {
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
		default:
			if u.expandsComposite(tokens, i) {
				return "a composite value expanded with .*"
			}
		}
	}
	return u.findRowReference(columns)
}

// expandsComposite finds a .* other than the row's own. It stands for as many
// values as its type has fields when it is parsed, so later values change columns.
func (u *Statement) expandsComposite(tokens []sqlscan.Token, i int) bool {
	if !tokens[i].Is(u.sql, "*") || !tokenAt(tokens, i-1).Is(u.sql, ".") {
		return false
	}
	owner, _ := tokenAt(tokens, i-2).Name(u.sql)
	return !u.namesRow(owner) || tokenAt(tokens, i-3).Is(u.sql, ".")
}

func (u *Statement) namesRow(name string) bool {
	return name == u.alias || name == "excluded" || name == "old" || name == "new"
}

// findRowReference looks for a use of the row itself, whose type would be the
// leaf's. That includes row.function, and schema.table.column, which an alias breaks.
func (u *Statement) findRowReference(columns []string) string {
	at := func(i int) sqlscan.Token { return tokenAt(u.clauses, i) }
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
		if !u.namesRow(name) {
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
				(after.Kind == sqlscan.EOF || after.Is(u.sql, ","))
		default:
			plain = !before.Is(u.sql, ".") && (field == "tableoid" || slices.Contains(columns, field))
		}
		if !plain {
			return "a whole-row or schema-qualified reference to " + name
		}
	}
	return ""
}

// JudgeLiterals declines a literal that TimeZone, DateStyle or IntervalStyle could
// change. Keys are exempt: their type is known, and only fixed spellings are routed.
func (u *Statement) JudgeLiterals(keys []KeySource) *reason.Decline {
	for _, t := range u.expressions() {
		text, _ := t.Text(u.sql, u.standardStrings)
		isKey := func(key KeySource) bool { return key.token == t }
		if localTime.MatchString(text) && !absoluteTime.MatchString(text) && !slices.ContainsFunc(keys, isKey) {
			return reason.UpsertShape.Because("a literal that may be a date or time, whose meaning depends on settings")
		}
	}
	return nil
}

// Lookups returns the names that parsing may look up, besides the target and its
// columns. Having no grammar, it errs on the side of listing one.
func (u *Statement) Lookups() (l catalog.Lookups) {
	tokens := u.expressions()
	for i, t := range tokens {
		if text, ok := t.Text(u.sql, u.standardStrings); ok { // as in nextval('name')
			scanner := sqlscan.New([]byte(text), true)
			if name, ok := scanner.Next().Name([]byte(text)); ok && scanner.Next().Kind == sqlscan.EOF {
				l.OnPath = append(l.OnPath, name)
			}
		}
		name, ok := t.Name(u.sql)
		if !ok {
			continue
		}
		before, after := tokenAt(tokens, i-1), tokenAt(tokens, i+1)
		qualifier := tokenAt(tokens, i-2)
		dotted := before.Is(u.sql, ".")
		qualified := dotted && (qualifier.Kind == sqlscan.Ident || qualifier.Kind == sqlscan.QuotedIdent)
		called := after.Is(u.sql, "(") || dotted && !qualified // (x).f can call f(x)
		if called {
			l.Functions = append(l.Functions, name)
		}
		if !qualified && (called || after.Kind == sqlscan.String ||
			before.Is(u.sql, "::") || before.Is(u.sql, "as") || before.Is(u.sql, "collate")) {
			l.OnPath = append(l.OnPath, name)
		}
	}
	return l
}
