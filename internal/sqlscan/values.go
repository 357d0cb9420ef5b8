package sqlscan

// Plausible is false for text in which a value may stand outside quotes: it has a token that the
// server refuses, a word that touches a string's end, or a password in double quotes.
func Plausible(sql []byte, standardStrings bool) bool {
	scanner := New(sql, standardStrings)
	var previous Token
	for t := scanner.Next(); t.Kind != EOF; previous, t = t, scanner.Next() {
		if t.Kind == Invalid && !isLiteral(sql, t) ||
			t.Kind == Ident && previous.Kind == String && previous.End == t.Start ||
			t.Kind == QuotedIdent && previous.Is(sql, "password") {
			return false
		}
	}
	return true
}

// setClause finds the values of settings, which need no quotes: in SET, and in
// the SET clauses of ALTER and CREATE.
type setClause uint8

const (
	atStart      setClause = iota
	inOther                // a statement that can have no such clause
	inDefinition           // ALTER or CREATE, outside the clause
	inName
	inValues
)

// isValue must see every token in turn.
func (c *setClause) isValue(sql []byte, previous, t Token) bool {
	word := t.Kind == Ident || t.Kind == QuotedIdent
	switch {
	case t.Kind == Punct && sql[t.Start] == ';':
		*c = atStart
	case *c == inOther:
	case *c == inValues && (previous.Is(sql, "=") || previous.Is(sql, "to") || previous.Is(sql, ",")):
		return word
	case *c == inValues && t.Is(sql, ","):
	case *c == inName && (t.Is(sql, "=") || t.Is(sql, "to")):
		*c = inValues
	case *c == inName && word && (previous.Is(sql, "role") || previous.Is(sql, "authorization") || previous.Is(sql, "zone")):
		*c = inDefinition
		return true
	case t.Is(sql, "set"):
		*c = inName
	case *c == inName && (word || t.Is(sql, ".")):
	case *c == atStart && !t.Is(sql, "alter") && !t.Is(sql, "create"):
		*c = inOther
	default:
		*c = inDefinition
	}
	return false
}
