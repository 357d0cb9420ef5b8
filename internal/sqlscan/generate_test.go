package sqlscan

import (
	"strings"

	"pgregory.net/rapid"
)

// fragments are the pieces on which lexers go wrong, to be joined in any order.
var fragments = []string{
	" ", " ", "\n", "\r", "\t", "\f", "\v", "--", "/*", "*/", "'", "'", "''", "'a'", "'\n'", `"`, `"q"`, `\`, `\'`,
	"e", "E'", "b'", "X'", "n'", "u&", "U&'", "$", "$$", "$t$", "$1", "0", "12", ".", "..", "1e", "_", "0x", "é",
	`\u`, `\u00e9`, `\ud83d`, `\ude00`, `\U0001F600`, `\x4`, `\101`, `\0`,
	"+", "-", "*", "/", "<", ">", "=", "!", "@", "%", "?", "`", ":", "::", "(", ")", "[", "]", ",", ";", "{",
	"select", "a", "values(", "in(", "array[", "null",
}

func joined(pieces []string, most int) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, most), func(parts []string) string {
		return strings.Join(parts, "")
	})
}
