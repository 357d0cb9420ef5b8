package rewrite

import "pgsluice/rewrite/statement"

// LockSQL is a statement whose Bind takes the load's lock on the target. It is never
// executed, and plans none of the table's defaults. LOCK TABLE would be refused outside a transaction block.
// A pooler may reuse an
// old parse of the same text, so a name with several meanings is qualified.
func (p *Plan) LockSQL(s *statement.Statement) string {
	if len(p.facts.Hidden) > 0 {
		return lockSQL(p.Target.SQL())
	}
	return lockSQL(string(s.Table(s.SQL)))
}

func lockSQL(table string) string { return "DELETE FROM ONLY " + table + " WHERE false" }
