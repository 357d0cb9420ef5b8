package statement

import "pgsluice/rewrite/reason"

// mergeReturns is the first major whose MERGE has RETURNING.
const mergeReturns = 17

func (o *Outline) readMerge(c *Cursor) {
	o.readAlias(c, "using")
	o.malformed = !c.Is("using")
}

// readActions makes a MERGE the load that fires the same triggers: an INSERT, an UPDATE or an upsert.
// A CASE that yields a column named like an action counts too, which can only cause a decline.
func (l *Load) readActions(s *Statement) *reason.Decline {
	if l.Dialect.Major < mergeReturns {
		return reason.MergeStatement.Because("before PostgreSQL 17 it cannot return the rows that it stores")
	}
	l.Verb, l.Merges = Update, true
	inserts, list := false, 0
	for c := NewCursor(s.SQL[:s.End], l.Dialect.StandardStrings); !c.Done(); c.Advance() {
		switch {
		case c.Depth > 0:
		case c.Is("delete") && c.after("then"):
			l.deletes = true
		case c.Is("insert") && c.after("then"):
			inserts = true
		case c.Is("set") && c.after("update"):
			if list > 0 {
				l.readAssignments(s.SQL[list:c.Token.Start])
			}
			list = c.Token.End
		}
	}
	if list > 0 {
		l.readAssignments(s.SQL[list:s.End])
	}
	if inserts || list == 0 {
		l.Verb = Insert
	}
	if l.deletes { // the rules would decline it too, but only after reading the catalogs
		return reason.MergeStatement.Because("it has a DELETE action")
	}
	return nil
}
