package telemetry

import (
	"strings"
	"time"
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

func milliseconds(d time.Duration) float64 {
	return float64(d.Microseconds()) / 1000
}
