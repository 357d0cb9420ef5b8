package statement

import (
	"maps"
	"slices"

	"pgsluice/internal/sqlcode"
	"pgsluice/internal/sqlscan"
	"pgsluice/rewrite/reason"
)

const maxNames = 2000

// words collects a load's identifiers and operators. With no grammar it cannot
// tell what each one means, so the catalogs are asked about all that could mean something.
type words struct {
	load                             *Load
	names, tables, qualifiers, calls map[string]bool
	places                           sqlcode.Places
	hasWith, queries                 bool
}

func sorted(set map[string]bool) []string { return slices.Sorted(maps.Keys(set)) }

func (w *words) read(s *Statement) *reason.Decline {
	l := w.load
	switch {
	case s.tooDeep:
		return reason.TooIntricate.Because("brackets nest too deeply")
	case s.malformed || s.nameParts > 2:
		return reason.Unreadable.Because("")
	}
	if s.assignment != 0 {
		l.readAssignments(s.SQL[s.assignment:s.End])
	}
	// From the target's name to here there are only its columns, or COPY's options.
	headEnd := s.body
	if c := NewCursor(s.SQL[s.body:s.End], l.Dialect.StandardStrings); l.Verb == Copy {
		headEnd = s.End
	} else if l.supplied = c.NameList(); l.supplied != nil {
		headEnd += c.previous.End
	}

	if s.constants[1] == 0 {
		return w.readTokens(s.SQL[:s.End], s.TableStart(), headEnd)
	}
	if decline := w.readTokens(s.SQL[:s.constants[0]], s.TableStart(), headEnd); decline != nil {
		return decline
	}
	return w.readTokens(s.SQL[s.constants[1]:s.End], 0, 0)
}

func (w *words) readTokens(sql []byte, headStart, headEnd int) *reason.Decline {
	l := w.load
	w.places = sqlcode.Places{}
	for c := NewCursor(sql, l.Dialect.StandardStrings); c.Token.Kind != sqlscan.EOF; c.Advance() {
		w.places.Step(sql, c.Token)
		switch c.Token.Kind {
		case sqlscan.Param:
			l.Parameterised = true
		case sqlscan.Operator:
			if operator := sql[c.Token.Start:c.Token.End]; c.Is("!=") {
				l.operators["<>"] = true
			} else if !l.operators[string(operator)] { // looking allocates nothing; storing does
				l.operators[string(operator)] = true
			}
		case sqlscan.Ident, sqlscan.QuotedIdent:
			if decline := w.readName(&c, c.Token.Start >= headStart && c.Token.End <= headEnd); decline != nil {
				return decline
			}
		default:
		}
	}
	return nil
}

func (w *words) readName(c *Cursor, inHead bool) *reason.Decline {
	l := w.load
	name, ok := c.Token.Name(c.sql)
	switch {
	case !ok:
		return reason.OddName.Because("")
	case !l.Dialect.Unicode() && !IsASCII(name):
		return reason.UnsafeEncoding.Because("a name is not ASCII")
	case len(w.names) > maxNames:
		return reason.TooIntricate.Because("too many distinct names")
	case name == "ctid" && l.Verb != Delete || name == "cmin" || name == "cmax":
		return reason.SystemColumn.Because(name)
	case w.hasWith && c.Depth > 0 && c.isAny("insert", "update", "delete", "merge") && !c.endsLockingClause():
		return reason.ModifyingCTE.Because("")
	}
	peek := c.scanner
	next := peek.Next()
	if next.Is(c.sql, ".") {
		w.qualifiers[name] = true
	}
	if inHead {
		return nil
	}
	if !c.after(".") && sqlcode.CallsByType(c.sql, c.Token, next) {
		return reason.UserCode.Because("TREAT in the statement")
	}
	if c.Token.Kind == sqlscan.Ident {
		for _, function := range sqlcode.ImplicitCalls(name) {
			w.calls[function] = true
		}
		w.hasWith = w.hasWith || name == "with"
		w.queries = w.queries || c.isAny("select", "table", "update", "order", "union", "intersect", "except")
		l.saysDefault = l.saysDefault || name == "default" || name == "overriding"
		for _, operator := range sqlcode.ImplicitOperators(name) {
			l.operators[operator] = true
		}
	}
	if !w.isSyntax(c) {
		w.names[name] = true
		if w.places.MayNameTable(c.sql, next) {
			w.tables[name] = true
		}
		if c.after(".") || next.Is(c.sql, "(") { // a.f can call f(a)
			w.calls[name] = true
			arguments := c.scanner
			l.AnySetting = l.AnySetting || name == sqlcode.CurrentSetting && !sqlcode.HarmlessArguments(c.sql, arguments.Next)
		}
	}
	return nil
}

// isSyntax reports the words of a plain load where they cannot name anything. A
// load that names nothing else has a cheaper guard.
func (w *words) isSyntax(c *Cursor) bool {
	switch {
	case c.after(".") || c.Token.Kind != sqlscan.Ident:
		return false
	case c.Is("conflict"):
		return c.after("on") && !w.names["join"]
	case c.Is("nothing"):
		return c.after("do")
	}
	opensStatement := c.previous.End == 0 || c.after(";")
	return opensStatement || c.isAny("into", "default", "null", "true", "false", "on", "do", "returning") ||
		c.Is("values") && !w.queries && w.load.Verb == Insert && c.Depth == 0
}

// endsLockingClause reports the UPDATE of FOR UPDATE or FOR NO KEY UPDATE. A
// column named key can come before a real UPDATE, but that one goes on with a table's name.
func (c *Cursor) endsLockingClause() bool {
	peek := c.scanner
	return c.Is("update") && (c.after("for") || c.after("key") && peek.Next().Is(c.sql, ")"))
}
