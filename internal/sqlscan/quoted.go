package sqlscan

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

// style says what is special between single quotes.
type style uint8

const (
	standard style = iota // a doubled quote
	escaped               // a doubled quote and backslashes
	bits                  // nothing: the first quote ends it
)

func plainStyle(standardStrings bool) style {
	if standardStrings {
		return standard
	}
	return escaped
}

// scanString scans from just after an opening quote.
func scanString(sql []byte, i int, st style) (Kind, int) {
	kind := String
	for i < len(sql) {
		switch c := sql[i]; {
		case c == '\\' && st == escaped:
			value, _, end := scanEscape(sql, i)
			if value == refusedEscape {
				kind = Invalid
			}
			i = end
		case c != '\'':
			i++
		case at(sql, i+1) == '\'' && st != bits:
			i += 2
		default:
			resume, ok := continuation(sql, i+1)
			if !ok {
				return kind, i + 1
			}
			i = resume
		}
	}
	return Invalid, len(sql)
}

// continuation finds where a string that closed just before i goes on. It does so when only space
// and line comments, with at least one newline, lie between it and another quote.
func continuation(sql []byte, i int) (resume int, ok bool) {
	sawNewline := false
	for {
		switch c := at(sql, i); {
		case classes[c]&space != 0:
			sawNewline = sawNewline || c == '\n' || c == '\r'
			i++
		case c == '-' && at(sql, i+1) == '-':
			i = lineEnd(sql, i)
		default:
			return i + 1, sawNewline && c == '\''
		}
	}
}

// refusedEscape is the value of an escape that the server refuses, as it does every zero byte.
const refusedEscape = 0

// scanEscape decodes the backslash sequence at i. verbatim says that the value is the very byte
// after the backslash, and so still in the client's encoding.
func scanEscape(sql []byte, i int) (value rune, verbatim bool, end int) {
	c := at(sql, i+1)
	switch c {
	case 'b':
		return '\b', false, i + 2
	case 'f':
		return '\f', false, i + 2
	case 'n':
		return '\n', false, i + 2
	case 'r':
		return '\r', false, i + 2
	case 't':
		return '\t', false, i + 2
	case '0', '1', '2', '3', '4', '5', '6', '7':
		value, end = scanDigits(sql, i+1, 8, 3)
		return value & 0xff, false, end
	case 'x':
		if value, end = scanDigits(sql, i+2, 16, 2); end > i+2 {
			return value, false, end
		}
	case 'u', 'U':
		value, end = scanCodeUnit(sql, i)
		if utf16.IsSurrogate(value) {
			var second rune
			second, end = scanCodeUnit(sql, end)
			if value = utf16.DecodeRune(value, second); value == utf8.RuneError {
				value = refusedEscape
			}
		}
		return value, false, end
	}
	return rune(c), true, i + 2
}

// scanCodeUnit decodes \uXXXX or \UXXXXXXXX at i.
func scanCodeUnit(sql []byte, i int) (value rune, end int) {
	if at(sql, i) != '\\' || lower(at(sql, i+1)) != 'u' {
		return refusedEscape, i
	}
	width := 4
	if sql[i+1] == 'U' {
		width = 8
	}
	value, end = scanDigits(sql, i+2, 16, width)
	if end < i+2+width || value < 0 || value > utf8.MaxRune {
		return refusedEscape, end
	}
	return value, end
}

func scanDigits(sql []byte, start int, base rune, most int) (value rune, end int) {
	for end = start; end < start+most; end++ {
		n := base
		switch c := lower(at(sql, end)); {
		case c >= '0' && c <= '9':
			n = rune(c - '0')
		case c >= 'a' && c <= 'f':
			n = rune(c-'a') + 10
		}
		if n >= base {
			break
		}
		value = value*base + n
	}
	return value, end
}

// scanQuotedIdent scans from just after an opening double quote.
func scanQuotedIdent(sql []byte, start int) (Kind, int) {
	for i := start; i < len(sql); i++ {
		switch {
		case sql[i] != '"':
		case at(sql, i+1) == '"':
			i++
		case i == start:
			return Invalid, i + 1
		default:
			return QuotedIdent, i + 1
		}
	}
	return Invalid, len(sql)
}

func scanDollarString(sql []byte, start int) (Kind, int) {
	body := skip(sql, start+1, letter|digit) + 1
	if at(sql, body-1) != '$' {
		return Invalid, start + 1
	}
	delimiter := sql[start:body]
	length := bytes.Index(sql[body:], delimiter)
	if length < 0 {
		return Invalid, len(sql)
	}
	return String, body + length + len(delimiter)
}
