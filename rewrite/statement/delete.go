package statement

func (o *Outline) readDelete(c *Cursor) {
	c.Accept("*")
	if (c.Accept("as") || !c.isAny("using", "where", "returning")) && c.isName() {
		o.alias = c.Token
		c.Advance()
	}
	o.readWhere(c)
}

// readWhere skips to an UPDATE's or a DELETE's condition, if it has one.
func (o *Outline) readWhere(c *Cursor) {
	for !c.Done() && !c.clause("where") && !c.clause("returning") {
		c.Advance()
	}
	o.malformed = o.malformed || c.Accept("where") && c.Is("current") // the cursor's query would run inside the bracket
}
