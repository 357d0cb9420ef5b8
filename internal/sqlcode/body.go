// Package sqlcode reads the bodies of SQL and PL/pgSQL functions with the lexer.
//
// It admits a body only if every statement is of a kind that cannot write, run
// text as SQL, change a setting or touch a cursor. It then lists the names that
// the body uses; the body is harmless if all that they can mean is harmless too.
package sqlcode

import (
	"regexp"
	"slices"
	"strings"

	"pgsluice/internal/sqlscan"
)

const (
	maxSource  = 256 << 10
	maxNames   = 2000
	maxNesting = 100
)

// CatchesCancel finds the names by which PL/pgSQL can catch a cancel, which WHEN OTHERS does not. The server can read it too.
var CatchesCancel = regexp.MustCompile(`(?i)query_canceled|operator_intervention|sqlstate\s*'570`)

// Body is what a function's text shows. Its lists are sorted, and err on the long side.
type Body struct {
	// Refusal says why the body is not admitted, as in "uses INSERT". If it is set, nothing else is.
	Refusal string

	Names     []string // each identifier, since any could name a type
	Tables    []string // those that could name a table or a view
	Calls     []string // those that could name a function
	Operators []string

	// KeepsTypes says that a variable may have a type of the user's. A connection
	// keeps that type with the compiled body, whatever its name comes to mean.
	KeepsTypes bool

	ReadsAnySetting bool // it calls current_setting with other than a harmless constant
	Notices         bool // it can RAISE below the level of an error
	Notifies        bool
	Raises          bool // it can fail on purpose

	// As a row trigger:
	Assigns    []string // the columns of NEW that it sets by name
	AssignsAny bool     // it could change the row in some other way
	MaySkip    bool     // it could return something other than NEW
}

// ReadSQL reads the text of a function in LANGUAGE sql.
func ReadSQL(source string) Body { return read(source, (*reader).script) }

// ReadPLpgSQL reads the text of a function in LANGUAGE plpgsql.
func ReadPLpgSQL(source string) Body { return read(source, (*reader).function) }

// reader walks a body's tokens. After a refusal it sees only the end of the text, which stops every loop.
type reader struct {
	Body
	sql     []byte
	tokens  []sqlscan.Token // those not yet read
	nesting int
}

func read(source string, grammar func(*reader)) Body {
	r := &reader{sql: []byte(source)}
	r.lex()
	grammar(r)
	for _, list := range []*[]string{&r.Names, &r.Tables, &r.Calls, &r.Operators, &r.Assigns} {
		slices.Sort(*list)
		*list = slices.Clone(slices.Compact(*list)) // a Body is cached, so it keeps no room for the repeats
	}
	if len(r.Names) > maxNames {
		r.refuse("has too many names")
	}
	if r.Refusal != "" {
		return Body{Refusal: r.Refusal}
	}
	return r.Body
}

// lex accepts only text whose tokens are the same under any setting and in any server encoding.
// A connection keeps a compiled body, so the settings of the moment do not tell how it was read.
func (r *reader) lex() {
	if len(r.sql) > maxSource {
		r.refuse("is too long")
	}
	if CatchesCancel.Match(r.sql) { // the proxy repeats one until it takes effect
		r.refuse("may catch a cancel")
	}
	standard, legacy := sqlscan.New(r.sql, true), sqlscan.New(r.sql, false)
	for r.Refusal == "" {
		token := standard.Next()
		name, named := token.Name(r.sql)
		switch {
		case token != legacy.Next():
			r.refuse("reads differently without standard_conforming_strings")
		case token.Kind == sqlscan.EOF:
			return
		case token.Kind == sqlscan.Invalid:
			r.refuse("cannot be split into tokens")
		case isName(token) && (!named || !isASCII(name)), !isASCII(r.dollarTag(token)):
			r.refuse("has a name that is over-long or not ASCII")
		default:
			r.tokens = append(r.tokens, token)
		}
	}
}

func (r *reader) dollarTag(token sqlscan.Token) string {
	if token.Kind != sqlscan.String || r.sql[token.Start] != '$' {
		return ""
	}
	tag, _, _ := strings.Cut(string(r.sql[token.Start+1:token.End]), "$")
	return tag
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return c >= 0x80 })
}

func isName(token sqlscan.Token) bool {
	return token.Kind == sqlscan.Ident || token.Kind == sqlscan.QuotedIdent
}

func isAny(sql []byte, token sqlscan.Token, words ...string) bool {
	for _, word := range words {
		if token.Is(sql, word) {
			return true
		}
	}
	return false
}

// at returns a token of a list, or EOF beyond its ends.
func at(tokens []sqlscan.Token, i int) sqlscan.Token {
	if i < 0 || i >= len(tokens) {
		return sqlscan.Token{}
	}
	return tokens[i]
}

func (r *reader) refuse(why string) {
	if r.Refusal == "" {
		r.Refusal = why
	}
	r.tokens = nil
}

// refuseToken names a word, but never a literal.
func (r *reader) refuseToken(token sqlscan.Token) {
	if name, _ := token.Name(r.sql); token.Kind == sqlscan.Ident {
		r.refuse("uses " + strings.ToUpper(name))
	}
	r.refuse("has syntax that the proxy does not read")
}

func (r *reader) done() bool              { return len(r.tokens) == 0 }
func (r *reader) is(words ...string) bool { return isAny(r.sql, at(r.tokens, 0), words...) }

func (r *reader) take() sqlscan.Token {
	token := at(r.tokens, 0)
	r.tokens = r.tokens[min(1, len(r.tokens)):]
	return token
}

func (r *reader) accept(words ...string) bool {
	found := r.is(words...)
	if found {
		r.take()
	}
	return found
}

func (r *reader) expect(words ...string) {
	if !r.accept(words...) {
		r.refuseToken(at(r.tokens, 0))
	}
}

func (r *reader) name() string {
	token := r.take()
	name, ok := token.Name(r.sql)
	if !ok {
		r.refuseToken(token)
	}
	return name
}

// until takes the tokens before the first of some words outside brackets, or before a semicolon.
// That is how PL/pgSQL finds the end of a piece of SQL.
func (r *reader) until(words ...string) []sqlscan.Token {
	all, depth, n := r.tokens, 0, 0
	for ; !r.done() && !r.is(";") && depth >= 0 && (depth > 0 || !r.is(words...)); n++ {
		if r.is("(", "[") {
			depth++
		} else if r.is(")", "]") {
			depth--
		}
		r.take()
	}
	if depth != 0 || at(all, n-1).Is(r.sql, ".") {
		r.refuseToken(sqlscan.Token{})
	}
	return all[:n]
}
