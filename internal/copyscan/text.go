package copyscan

import (
	"bytes"
	"unicode/utf8"
)

// readEscaped reads the byte after a backslash, which is data even if it is a delimiter or a
// newline. The pair is kept as it is, because NULL is matched before escapes are undone.
func (p *lineParser) readEscaped(data []byte) []byte {
	// Beside other data, \. is an error on some majors and the end of the data on others.
	if data[0] == '.' {
		p.doubt = true
	}
	p.keepData([]byte{'\\', data[0]})
	p.state = inField
	return data[1:]
}

// textValue undoes a field's escapes in place.
func (p *lineParser) textValue(raw []byte) []byte {
	if string(raw) == p.options.Null {
		return nil
	}
	first := bytes.IndexByte(raw, '\\')
	if first < 0 {
		return raw
	}
	value, rest := raw[:first], raw[first:]
	for len(rest) > 0 {
		c, length := rest[0], 1
		if c == '\\' {
			c, length = unescape(rest)
			// A byte given by number is in the server's encoding, and the rest in the client's.
			if c == 0 || c >= utf8.RuneSelf && c != rest[1] {
				p.doubt = true
			}
		}
		value, rest = append(value, c), rest[length:]
	}
	return value
}

var controls = [...]byte{'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

// unescape decodes the sequence at the start of s, which is a backslash and at least one more byte.
func unescape(s []byte) (c byte, length int) {
	switch c = s[1]; c {
	case 'b', 'f', 'n', 'r', 't', 'v':
		return controls[c], 2
	case '0', '1', '2', '3', '4', '5', '6', '7':
		return readNumber(s, 1, 8)
	case 'x':
		if len(s) > 2 && digitValue(s[2]) < 16 {
			return readNumber(s, 2, 16)
		}
	}
	return c, 2
}

// readNumber reads digits from s[start] on. Like the server, it keeps the low eight bits.
func readNumber(s []byte, start int, base byte) (c byte, end int) {
	const longestEscape = len(`\123`)
	for end = start; end < min(len(s), longestEscape) && digitValue(s[end]) < base; end++ {
		c = c*base + digitValue(s[end])
	}
	return c, end
}

// digitValue returns 16 for anything but a hexadecimal digit.
func digitValue(c byte) byte {
	switch {
	case c >= '0' && c <= '9':
		return c - '0'
	case c >= 'a' && c <= 'f':
		return c - 'a' + 10
	case c >= 'A' && c <= 'F':
		return c - 'A' + 10
	}
	return 16
}
