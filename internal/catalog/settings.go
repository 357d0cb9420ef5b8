package catalog

import (
	"strconv"
	"strings"
)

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

// PreferenceColumns are the little of the Environment that a load needs when it is left alone.
var PreferenceColumns = Qualified(`@current_setting('pgsluice.mode', true), @current_setting('pgsluice.notice', true), @pg_backend_pid()`)

// ReadPreferences takes PreferenceColumns from the start of a row, and returns the rest.
func (e *Environment) ReadPreferences(row [][]byte) [][]byte {
	pid, _ := strconv.ParseUint(string(row[2]), 10, 32)
	e.Preferences, e.PID = readPreferences(string(row[0]), string(row[1])), uint32(pid)
	return row[3:]
}
