package statement

import "pgsluice/internal/sqlscan"

func (o *Outline) readDelete(c *Cursor) {
	c.Accept("*")
	if (c.Accept("as") || !c.isAny("using", "where", "returning")) && c.isName() {
		o.alias = c.Token
		c.Advance()
	}
	joins := false
	for ; !c.Done() && !c.clause("where") && !c.clause("returning"); c.Advance() {
		joins = joins || c.clause("using")
	}
	o.readWhere(c, joins)
}

// readWhere reads an UPDATE's or a DELETE's condition, if it has one.
func (o *Outline) readWhere(c *Cursor, joins bool) {
	o.Pointed = c.Accept("where") && !joins
	o.malformed = o.malformed || c.Is("current") // the cursor's query would run inside the bracket
	for ; !c.Done() && !c.clause("returning"); c.Advance() {
		if c.Token.Kind == sqlscan.Operator && !c.Is("=") || c.isAny("in", "any", "or", "is", "not", "select", "between", "like", "ilike", "true") {
			o.Pointed = false
		}
	}
}
