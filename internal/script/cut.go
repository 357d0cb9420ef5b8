package script

import (
	"bytes"

	"pgsluice/internal/sqlscan"
)

// The server parses a whole Query before it runs any of it. Sent in pieces, the
// early ones run before a syntax error in a later one is known.

// CutLimit returns how many of the leading statements may run before the rest is parsed, since a rollback undoes all that they do.
func CutLimit(sql []byte, statements []Statement) (limit int) {
	for limit < len(statements) && undoneByRollback(sql[statements[limit].Start:statements[limit].End], statements[limit].Kind, limit == 0) {
		limit++
	}
	return limit
}

// IsBareCommit reports text that can have no syntax error.
func IsBareCommit(sql []byte) bool {
	sql = bytes.Trim(sql, "; \t\r\n")
	return bytes.EqualFold(sql, []byte("commit")) || bytes.EqualFold(sql, []byte("end"))
}

func undoneByRollback(sql []byte, kind Kind, first bool) bool {
	t, scanner := firstWord(sql, true)
	switch {
	case kind == Begin:
		return first
	case isAny(sql, t, "select", "values", "table"): // a function is what such a statement is there for
		for previous := t; t.Kind != sqlscan.EOF && t.Kind != sqlscan.Invalid; previous, t = t, scanner.Next() {
			named := previous.Kind == sqlscan.Ident || previous.Kind == sqlscan.QuotedIdent
			if named && t.Is(sql, "(") && !isAny(sql, previous, "set_config", "count", "select", "values", "from", "in", "exists") {
				return false
			}
		}
		return t.Kind == sqlscan.EOF
	case isAny(sql, t, "insert", "update", "delete", "merge", "with", "create", "alter", "drop", "truncate", "comment", "grant", "revoke", "lock", "set", "reset"):
		return !sqlscan.ContainsFold(sql, "setval") && !sqlscan.ContainsFold(sql, "advisory") && !sqlscan.ContainsFold(sql, "seed")
	}
	return false
}

// Separable reports whether the statements would be read the same if they were sent in
// pieces. The server reads a whole Query under the settings that it starts with, as it would the first piece.
func Separable(sql []byte, statements []Statement, firstCut int) bool {
	changesSettings := sqlscan.ContainsFold(sql, "set_config")
	for _, s := range statements {
		if first, _ := firstWord(sql[s.Start:], true); s.Kind == Unreadable || s.longName || first.Is(sql[s.Start:], "copy") {
			return false
		}
		changesSettings = changesSettings || s.Kind == Other || s.Kind == SomeConstraints || s.Kind == TriggersOn || s.Kind == RollbackTo
	}
	return !changesSettings || !bytes.ContainsFunc(sql[firstCut:], func(r rune) bool { return r == '\\' || r >= 0x80 })
}

// Ambiguous reports whether client_encoding or standard_conforming_strings could change which statements a text has.
func Ambiguous(sql []byte) bool {
	for i := 1; i < len(sql); i++ {
		if sql[i-1] >= 0x80 && sql[i] == '\\' { // which can be half of a character
			return true
		}
	}
	for from, escapes := 0, bytes.ContainsRune(sql, '\\'); escapes; {
		standard, more := Next(sql, from, true)
		if old, _ := Next(sql, from, false); !more || standard.End != old.End || standard.Kind != old.Kind {
			return more
		}
		from = standard.End
	}
	return false
}
