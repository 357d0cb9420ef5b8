package sqlscan

// handleClause finds the names of savepoints, cursors and prepared statements, which drivers make up anew each time.
type handleClause struct {
	inStatement bool
	command     bool // every word that is no keyword is such a name
	declares    bool // the next word is
}

var (
	handleCommands = []string{"savepoint", "release", "rollback", "deallocate", "close", "fetch", "move"}
	handleKeywords = []string{
		"savepoint", "to", "work", "transaction", "and", "no", "chain", "prepare", "prepared", "all",
		"next", "prior", "first", "last", "absolute", "relative", "forward", "backward", "from", "in",
	}
)

// isName must see every token.
func (h *handleClause) isName(sql []byte, t Token) bool {
	switch {
	case t.Kind == Punct && sql[t.Start] == ';':
		*h = handleClause{}
	case !h.inStatement:
		*h = handleClause{inStatement: true, command: isOneOf(sql, t, handleCommands), declares: t.Is(sql, "declare")}
	case h.declares:
		h.declares = false
		return t.Kind == Ident || t.Kind == QuotedIdent
	case h.command:
		return t.Kind == QuotedIdent || t.Kind == Ident && !isOneOf(sql, t, handleKeywords)
	}
	return false
}

func isOneOf(sql []byte, t Token, words []string) bool {
	for _, word := range words {
		if t.Is(sql, word) {
			return true
		}
	}
	return false
}
