// Package printable keeps a name from steering a terminal, or from forging a line of a report.
package printable

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

func steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escape(text, prefix string) string {
	var out strings.Builder
	for _, r := range text {
		if steers(r) {
			fmt.Fprintf(&out, "%s%04x", prefix, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Text returns one line, with escapes that are also JSON's.
func Text(text string) string { return escape(text, `\u`) }

// Lines is Text for what has line breaks of its own.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return strings.Join(lines, "\n")
}

var quotedName = regexp.MustCompile(`"(?:[^"]|"")*"`)

// SQL respells quoted names as U&"…", which means the same to the server. No literal in sql may hold a double quote.
func SQL(sql string) string {
	return quotedName.ReplaceAllStringFunc(sql, func(name string) string {
		if !strings.ContainsFunc(name, steers) {
			return name
		}
		return "U&" + escape(strings.ReplaceAll(name, `\`, `\\`), `\`)
	})
}
