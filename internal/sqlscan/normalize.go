package sqlscan

import (
	"bytes"
	"unicode/utf8"
)

// Hash names a statement's group. It is equal for statements that differ only in literals,
// parameters, settings' values, names of savepoints and cursors, comments, spacing, letter case, the rows
// of VALUES after the first, and the length of IN and ARRAY lists of constants.
func Hash(sql []byte, standardStrings bool) uint64 {
	// FNV-1a, written out because it folds case as it goes and must not allocate.
	const offsetBasis, prime = 14695981039346656037, 1099511628211
	hash := uint64(offsetBasis)
	s := shape{scanner: New(sql, standardStrings)}
	for kind, text := s.next(); kind != EOF; kind, text = s.next() {
		for _, c := range text {
			if kind == Ident {
				c = lower(c)
			}
			hash = (hash ^ uint64(c)) * prime
		}
		hash *= prime // a zero byte between tokens
	}
	return hash
}

// Normalize returns the text of a statement's group as valid UTF-8 of at most limit bytes. It holds
// no literal and no comment: it ends with "…" at the limit, or at the first token in doubt.
func Normalize(sql []byte, standardStrings bool, limit int) string {
	var out, previous []byte
	var previousKind Kind
	s := shape{scanner: New(sql, standardStrings)}
	for kind, text := s.next(); kind != EOF && len(out) <= limit; kind, text = s.next() {
		if len(out) > 0 && spaced(previousKind, previous, text) {
			out = append(out, ' ')
		}
		start := len(out)
		if len(text) > limit {
			text = text[:limit+1]
		}
		out = append(out, text...)
		if kind == Ident {
			for i, c := range text {
				out[start+i] = lower(c)
			}
		}
		previousKind, previous = kind, out[start:]
	}
	tooLong := len(out) > limit
	out = bytes.ToValidUTF8(out, []byte(string(utf8.RuneError)))
	if !tooLong && len(out) <= limit {
		return string(out)
	}
	if limit < len(cutOff) {
		return ""
	}
	kept := out[:min(len(out), limit-len(cutOff))]
	return string(bytes.ToValidUTF8(kept, nil)) + string(cutOff)
}

// spaced reports whether people would write a space between two pieces.
func spaced(leftKind Kind, left, right []byte) bool {
	switch string(left) {
	case "(", "[", ".", "::":
		return false
	}
	switch string(right) {
	case ")", "[", "]", ",", ";", ".", "::":
		return false
	case "(":
		return leftKind != Ident || spacedKeywords[string(left)]
	}
	return true
}

// spacedKeywords are the common words before a parenthesis that are not a function's name.
var spacedKeywords = map[string]bool{
	"all": true, "and": true, "as": true, "by": true, "conflict": true, "else": true, "exists": true,
	"filter": true, "from": true, "in": true, "join": true, "key": true, "lateral": true, "not": true,
	"on": true, "or": true, "over": true, "select": true, "set": true, "then": true, "union": true,
	"using": true, "values": true, "when": true, "where": true, "with": true,
}
