// Package script cuts a Query into statements, and tells how each bears on its transaction.
package script

import "pgsluice/internal/sqlscan"

// Kind is what a statement can do to its transaction.
type Kind uint8

const (
	// Plain is a query, DML, or a command that touches neither the catalogs nor the transaction.
	Plain Kind = iota
	Begin
	Commit // PREPARE TRANSACTION too
	Rollback
	RollbackTo
	Savepoint    // or RELEASE
	AllDeferred  // SET CONSTRAINTS ALL DEFERRED
	AllImmediate // SET CONSTRAINTS ALL IMMEDIATE
	// SomeConstraints may change the modes of some constraints, as a SET CONSTRAINTS with names does.
	SomeConstraints
	// TriggersOn may switch key triggers on, so the transaction may hold rows that were stored without them.
	TriggersOn
	// Define is DDL on tables and indexes that reaches only what it names.
	Define
	// Execute runs a prepared statement, which a Parse may have made of any kind.
	Execute
	// Other is any statement that is none of the above.
	Other
	// Unreadable may be, or run, any of the above.
	Unreadable
)

// maxNames bounds those of a Define. One with more is Other.
const maxNames = 128

// Statement is one statement of a Query.
type Statement struct {
	Kind Kind
	// The statement runs from Start to End, with the space before it and its semicolon.
	Start, End int
	// Names holds every identifier of a Define, or the one of an Execute.
	Names []string
	// longName says that the parser will give a notice as it cuts a name.
	longName bool
	// RowVersion says that it may name ctid or xmin. A hand-back makes new versions of rows.
	RowVersion bool
}

var firstWords = []struct {
	word string
	kind Kind
}{
	{"select", Plain}, {"insert", Plain}, {"update", Plain}, {"delete", Plain}, {"with", Plain}, {"merge", Plain}, {"values", Plain},
	{"table", Plain}, {"(", Plain}, {"copy", Plain}, {"show", Plain}, {"explain", Plain}, {"fetch", Plain},
	{"move", Plain}, {"close", Plain}, {"deallocate", Plain}, {"lock", Plain}, {"notify", Plain}, {"listen", Plain}, {"unlisten", Plain},
	{"analyze", Plain}, {"analyse", Plain},
	{"begin", Begin}, {"start", Begin}, {"commit", Commit}, {"end", Commit}, {"prepare", Commit}, {"rollback", Rollback}, {"abort", Rollback},
	{"savepoint", Savepoint}, {"release", Savepoint}, {"execute", Execute},
	{"create", Define}, {"alter", Define}, {"drop", Define}, {"truncate", Define},
}

func isAny(sql []byte, t sqlscan.Token, words ...string) bool {
	for _, word := range words {
		if t.Is(sql, word) {
			return true
		}
	}
	return false
}

// firstWord skips empty statements, and returns a scanner of what follows.
func firstWord(sql []byte, standardStrings bool) (sqlscan.Token, sqlscan.Scanner) {
	scanner := sqlscan.New(sql, standardStrings)
	first := scanner.Next()
	for first.Is(sql, ";") {
		first = scanner.Next()
	}
	return first, scanner
}

// Only returns the statement in a text that holds no other, as a Parse's must. It lexes no more of a query or DML than its first word.
func Only(sql []byte, whole, standardStrings bool) Statement {
	scanner := sqlscan.New(sql, standardStrings)
	first := scanner.Next()
	switch {
	case !whole:
		return Statement{Kind: Unreadable, End: len(sql), RowVersion: true}
	case isAny(sql, first, "select", "insert", "update", "delete", "with", "merge") && !sqlscan.ContainsWord(sql, "set_config") && !MayNameRowVersion(sql):
		return Statement{End: len(sql)}
	}
	st, _ := Next(sql, 0, standardStrings)
	return st
}

// MayNameRowVersion does not lex, so it errs towards yes.
func MayNameRowVersion(sql []byte) bool {
	return sqlscan.ContainsWord(sql, "ctid") || sqlscan.ContainsWord(sql, "xmin")
}

// NamesRowVersion takes a string for SQL that a function may run, except in an INSERT, where it is data.
func NamesRowVersion(sql []byte, standardStrings bool) bool {
	if !MayNameRowVersion(sql) {
		return false
	}
	first, scanner := firstWord(sql, standardStrings)
	for t := first; t.Kind != sqlscan.EOF; t = scanner.Next() {
		isData := t.Kind == sqlscan.String && first.Is(sql, "insert")
		if t.Kind == sqlscan.Invalid || !isData && MayNameRowVersion(sql[t.Start:t.End]) {
			return true
		}
	}
	return false
}

// Next returns the first statement at or after an offset, or false if there
// is none. An Unreadable one may stand for all the rest.
func Next(whole []byte, from int, standardStrings bool) (Statement, bool) {
	sql := whole[from:]
	first, scanner := firstWord(sql, standardStrings)
	if first.Kind == sqlscan.EOF {
		return Statement{}, false
	}
	s := Statement{Start: from, End: len(whole)}
	s.readStart(sql, first, scanner)
	creates := first.Is(sql, "create")
	for depth, t := 0, first; t.Kind != sqlscan.EOF && s.End == len(whole); t = scanner.Next() {
		switch {
		case t.Kind == sqlscan.Invalid, creates && t.Is(sql, "atomic"): // such a body has semicolons of its own
			return Statement{Kind: Unreadable, Start: from, End: len(whole), RowVersion: MayNameRowVersion(sql)}, true
		case t.Kind != sqlscan.Punct:
			s.readWord(sql, t)
		case sql[t.Start] == '(':
			depth++
		case sql[t.Start] == ')':
			depth--
		case sql[t.Start] == ';' && depth <= 0:
			s.End = from + t.End
		}
	}
	text := sql[first.Start : s.End-from]
	says := func(word string) bool { return sqlscan.ContainsFold(text, word) }
	s.RowVersion = NamesRowVersion(text, standardStrings)
	freezes := first.Is(sql, "copy") && says("freeze") // which is refused under the tripwire
	if (s.Kind == Plain || s.Kind == Define) && (s.RowVersion || freezes || sqlscan.ContainsWord(text, "set_config")) {
		s.Kind, s.Names = Other, nil
	}
	switch {
	case s.Kind != Other && s.Kind != Define:
	case says("replication_role"), says("enable") && says("trigger"), first.Is(sql, "reset") && says("all"):
		s.Kind = TriggersOn
	case first.Is(sql, "do") && (says("constrain") || says("execute")):
		s.Kind = SomeConstraints
	}
	return s, true
}

// readStart sets Kind from the first words, which it takes from a copy of the scanner.
func (s *Statement) readStart(sql []byte, first sqlscan.Token, scanner sqlscan.Scanner) {
	s.Kind = Other
	for _, k := range firstWords {
		if first.Is(sql, k.word) {
			s.Kind = k.kind
			break
		}
	}
	second := scanner.Next()
	third := second
	if !second.Is(sql, ";") {
		third = scanner.Next()
	}
	switch {
	case first.Is(sql, "prepare") && (!second.Is(sql, "transaction") || third.Kind != sqlscan.String):
		s.Kind = Plain
	case (s.Kind == Commit || s.Kind == Rollback) && second.Is(sql, "prepared"), first.Is(sql, "close") && second.Is(sql, "all"):
		s.Kind = Other
	case s.Kind == Rollback && (second.Is(sql, "to") || third.Is(sql, "to")):
		s.Kind = RollbackTo
	case s.Kind == Execute:
		if name, ok := second.Name(sql); ok {
			s.Names = []string{name}
		} else {
			s.Kind = Unreadable
		}
	case first.Is(sql, "set") && second.Is(sql, "constraints") && !isAny(sql, third, "=", "to", "."):
		s.Kind = SomeConstraints
		if mode := scanner.Next(); third.Is(sql, "all") && mode.Is(sql, "deferred") {
			s.Kind = AllDeferred
		} else if third.Is(sql, "all") && mode.Is(sql, "immediate") {
			s.Kind = AllImmediate
		}
	case s.Kind == Define && !first.Is(sql, "truncate") && !isAny(sql, second, "table", "index") && !isAny(sql, third, "table", "index"),
		first.Is(sql, "drop") && second.Is(sql, "index"): // which does not name its table
		s.Kind = Other
	}
}

// readWord takes each token that is not punctuation.
func (s *Statement) readWord(sql []byte, t sqlscan.Token) {
	if t.End-t.Start > sqlscan.MaxNameLength && (t.Kind == sqlscan.Ident || t.Kind == sqlscan.QuotedIdent) {
		_, fits := t.Name(sql)
		s.longName = s.longName || !fits
	}
	if s.Kind == Define {
		name, ok := t.Name(sql)
		if !ok && t.Kind != sqlscan.Ident && t.Kind != sqlscan.QuotedIdent {
			return
		}
		if s.Names = append(s.Names, name); !ok || len(s.Names) > maxNames || isAny(sql, t, "cascade", "all") {
			s.Kind, s.Names = Other, nil
		}
	}
}
