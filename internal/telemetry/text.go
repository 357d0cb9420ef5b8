package telemetry

import (
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
)

const (
	maxNameBytes      = 256
	maxStatementBytes = 1024
	maxDetailBytes    = 2048
)

// printable bounds text that a client chose and makes it UTF-8: one LATIN1
// name would otherwise make the exporter drop a whole batch of spans.
func printable(s string, limit int) string {
	if len(s) > limit {
		s = s[:limit] + "…"
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])|([A-Z])([A-Z][a-z])`)

// errorName is PostgreSQL's name for a SQLSTATE, such as unique_violation, or empty.
func errorName(sqlState string) string {
	return strings.ToLower(wordStart.ReplaceAllString(pgerrcode.Name(sqlState), "${1}${3}_${2}${4}"))
}

func milliseconds(d time.Duration) float64 {
	return float64(d.Microseconds()) / 1000
}
