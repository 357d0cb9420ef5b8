package statement

import (
	"slices"

	"pgsluice/internal/sqlscan"
)

// readAssignments reads up to RETURNING rather than to the end of the SET list,
// which only a grammar could find. Extra names can only cause a decline.
func (l *Load) readAssignments(sql []byte) {
	if l.Assigned == nil {
		l.Assigned = map[string]bool{}
	}
	starts, inList := true, false
	for c := NewCursor(sql, l.Dialect.StandardStrings); !c.Done() && !c.clause("returning"); c.Advance() {
		if c.Depth == 0 {
			inList = starts && c.Mark() == '('
		}
		if name, ok := c.Token.Name(sql); ok && (starts || inList) {
			l.Assigned[name] = true
		}
		starts = c.Depth == 0 && c.Mark() == ','
	}
}

// readRestated finds the columns that an upsert matches on, and only ever sets to what they matched.
func (l *Load) readRestated(s *Statement) {
	c := NewCursor(s.SQL[:s.assignment], l.Dialect.StandardStrings)
	var arbiter []string
	for ; !c.Done(); c.Advance() {
		if c.Depth == 0 && c.Is("conflict") && c.after("on") {
			c.Advance()
			arbiter = c.NameList()
		}
	}
	l.Restated = map[string]bool{}
	for c = NewCursor(s.SQL[s.assignment:s.End], l.Dialect.StandardStrings); !c.Done(); c.Advance() {
		if c.Depth > 0 || c.previous.End != 0 && !c.after(",") {
			if c.clause("where") || c.clause("returning") {
				return
			}
			continue
		}
		name, _ := c.Token.Name(c.sql)
		rest := c
		rest.Advance()
		if rest.Accept("=") && rest.acceptName("excluded") && rest.Accept(".") && rest.acceptName(name) &&
			(rest.Done() || rest.isAny(",", "where", "returning")) {
			l.Restated[name] = slices.Contains(arbiter, name)
		}
	}
}

// hidesOldRow reports whether "old" could mean anything but the old row in the statement's RETURNING.
func hidesOldRow(s *Statement, standardStrings bool) bool {
	if !sqlscan.ContainsFold(s.SQL[:s.End], "old") {
		return false
	}
	for c := NewCursor(s.SQL[:s.End], standardStrings); !c.Done(); c.Advance() {
		peek := c.scanner
		if name, _ := c.Token.Name(c.sql); name == "old" && !peek.Next().Is(c.sql, ".") {
			return true
		}
	}
	return false
}
