package statement

import "pgsluice/internal/sqlscan"

// Cursor walks the tokens of one statement.
type Cursor struct {
	sql      []byte
	scanner  sqlscan.Scanner
	Token    sqlscan.Token
	previous sqlscan.Token
	Depth    int // of brackets around Token; a bracket counts as outside itself
	deepest  int
	invalid  bool
}

// NewCursor returns a Cursor at the first token.
func NewCursor(sql []byte, standardStrings bool) Cursor {
	c := Cursor{sql: sql, scanner: sqlscan.New(sql, standardStrings)}
	c.Advance()
	return c
}

func (c *Cursor) Advance() {
	if mark := c.Mark(); mark == '(' || mark == '[' {
		c.Depth++
		c.deepest = max(c.deepest, c.Depth)
	}
	c.previous, c.Token = c.Token, c.scanner.Next()
	if mark := c.Mark(); mark == ')' || mark == ']' {
		c.Depth--
	}
	c.invalid = c.invalid || c.Token.Kind == sqlscan.Invalid || c.Depth < 0
}

// Mark returns the token if it is one character of punctuation, else 0.
func (c *Cursor) Mark() byte {
	if c.Token.Kind == sqlscan.Punct && c.Token.End-c.Token.Start == 1 {
		return c.sql[c.Token.Start]
	}
	return 0
}

func (c *Cursor) text() []byte           { return c.sql[c.Token.Start:c.Token.End] }
func (c *Cursor) Done() bool             { return c.Token.Kind == sqlscan.EOF || c.Mark() == ';' || c.invalid }
func (c *Cursor) Is(word string) bool    { return c.Token.Is(c.sql, word) }
func (c *Cursor) after(word string) bool { return c.previous.Is(c.sql, word) }
func (c *Cursor) isName() bool {
	return c.Token.Kind == sqlscan.Ident || c.Token.Kind == sqlscan.QuotedIdent
}

func (c *Cursor) isAny(words ...string) bool {
	for _, word := range words {
		if c.Is(word) {
			return true
		}
	}
	return false
}

// isConstant reports a literal, or punctuation that cannot call anything as a dot can.
func (c *Cursor) isConstant() bool {
	kind := c.Token.Kind
	return kind == sqlscan.Number || kind == sqlscan.String || kind == sqlscan.Punct && c.Mark() != '.' || c.Is("null")
}

// clause reports whether the token is that reserved word, at the top level and not used as a label.
func (c *Cursor) clause(word string) bool {
	return c.Depth == 0 && c.Is(word) && !c.after(".") && !c.after("as")
}

func (c *Cursor) Accept(word string) bool {
	found := c.Is(word)
	if found {
		c.Advance()
	}
	return found
}

func (c *Cursor) skipGroup() {
	if c.Mark() != '(' {
		return
	}
	for c.Advance(); !c.Done() && c.Depth > 0; {
		c.Advance()
	}
	c.Accept(")")
}

// NameList reads (a, b, …), and returns nil if the brackets hold anything else.
func (c *Cursor) NameList() []string {
	if !c.Accept("(") {
		return nil
	}
	names := c.names()
	if !c.Accept(")") {
		return nil
	}
	return names
}

func (c *Cursor) names() []string {
	var names []string
	for more := true; more; more = c.Accept(",") {
		name, ok := c.Token.Name(c.sql)
		if !ok || c.Is("select") {
			return nil
		}
		names = append(names, name)
		c.Advance()
	}
	return names
}

func (c *Cursor) acceptName(want string) bool {
	name, ok := c.Token.Name(c.sql)
	if ok = ok && name == want; ok {
		c.Advance()
	}
	return ok
}
