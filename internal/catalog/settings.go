package catalog

import "strings"

// Preferences is what a client has asked of the proxy through pgsluice.* settings.
type Preferences struct{ OptOut, Notice bool }

// readPreferences takes the values of pgsluice.mode and pgsluice.notice. The
// server checks neither, so a value that is not a boolean counts as unset.
func readPreferences(mode, notice string) Preferences {
	return Preferences{
		OptOut: abbreviates(mode, "false", "no", "off", "0"),
		Notice: abbreviates(notice, "true", "yes", "on", "1"),
	}
}

// abbreviates follows Postgres, which takes any unambiguous prefix of a boolean, in any case.
func abbreviates(value string, words ...string) bool {
	value = strings.ToLower(value)
	if value == "" || value == "o" {
		return false
	}
	for _, word := range words {
		if strings.HasPrefix(word, value) {
			return true
		}
	}
	return false
}
