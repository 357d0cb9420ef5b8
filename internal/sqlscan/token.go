package sqlscan

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// Kind is a token's lexical category.
type Kind uint8

// The kinds of token.
const (
	EOF         Kind = iota
	Ident            // an unquoted name or a keyword
	QuotedIdent      // "name" or U&"name"
	String           // any quoted constant, with its prefix and continuations
	Number           // without its sign
	Param            // $1
	Operator         // as written: != is not turned into <>, and => counts
	Punct            // ( ) [ ] , ; . : :: := ..
	Invalid          // the server refuses it, or majors disagree on it

	comment // never leaves Next
)

// Token is the span sql[Start:End] of the scanned text.
type Token struct {
	Kind       Kind
	Start, End int
}

// Is reports whether t is the keyword word, given in lower case, or that punctuation or operator.
func (t Token) Is(sql []byte, word string) bool {
	if t.End-t.Start != len(word) || t.Kind != Ident && t.Kind != Punct && t.Kind != Operator {
		return false
	}
	for i := range len(word) {
		if lower(sql[t.Start+i]) != word[i] {
			return false
		}
	}
	return true
}

// Name returns an identifier as the catalog stores it. It is false for other kinds, for U&"", and
// for a name that the server would truncate. Only ASCII letters are folded, whereas a database with
// a single-byte encoding may fold others too.
func (t Token) Name(sql []byte) (string, bool) {
	text := sql[t.Start:t.End]
	switch {
	case t.Kind == Ident && len(text) <= MaxNameLength:
		var folded [MaxNameLength]byte
		for i, c := range text {
			folded[i] = lower(c)
		}
		return string(folded[:len(text)]), true
	case t.Kind == QuotedIdent && text[0] == '"':
		if name := strings.ReplaceAll(string(text[1:len(text)-1]), `""`, `"`); len(name) <= MaxNameLength {
			return name, true
		}
	}
	return "", false
}

// Text returns the value of a plain, E or dollar-quoted string. It is false for every other token,
// and for escapes whose value depends on the server's encoding or major.
func (t Token) Text(sql []byte, standardStrings bool) (string, bool) {
	if t.Kind != String {
		return "", false
	}
	switch text := sql[t.Start:t.End]; lower(text[0]) {
	case '\'':
		return unquote(text[1:], plainStyle(standardStrings))
	case 'e':
		return unquote(text[2:], escaped)
	case '$':
		delimiter := bytes.IndexByte(text[1:], '$') + 2
		return string(text[delimiter : len(text)-delimiter]), true
	}
	return "", false
}

// unquote decodes a valid string from just after its opening quote.
func unquote(text []byte, st style) (string, bool) {
	value := make([]byte, 0, len(text))
	for i := 0; i < len(text)-1; {
		switch c := text[i]; {
		case c == '\\' && st == escaped:
			decoded, verbatim, end := scanEscape(text, i)
			// \v is a vertical tab on the newer majors and a "v" on the older ones.
			if verbatim && decoded == 'v' || !verbatim && decoded >= utf8.RuneSelf {
				return "", false
			}
			value, i = append(value, byte(decoded)), end
		case c != '\'':
			value, i = append(value, c), i+1
		case text[i+1] == '\'':
			value, i = append(value, c), i+2
		default:
			i, _ = continuation(text, i+1)
		}
	}
	return string(value), true
}
