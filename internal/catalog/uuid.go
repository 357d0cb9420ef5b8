package catalog

import "encoding/hex"

// ParseUUID accepts exactly what Postgres does: a hyphen may follow any four digits but the last, and braces may surround all.
func ParseUUID(text []byte) (uuid [16]byte, ok bool) {
	if last := len(text) - 1; last > 0 && text[0] == '{' && text[last] == '}' {
		text = text[1:last]
	}
	for i := 0; i < len(uuid); i += 2 {
		if i > 0 && len(text) > 0 && text[0] == '-' {
			text = text[1:]
		}
		if len(text) < 4 {
			return uuid, false
		}
		if _, err := hex.Decode(uuid[i:], text[:4]); err != nil {
			return uuid, false
		}
		text = text[4:]
	}
	return uuid, len(text) == 0
}
