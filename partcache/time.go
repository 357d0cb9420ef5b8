package partcache

import (
	"cmp"
	"math"
	"regexp"
	"time"

	"pgsluice/internal/catalog"
)

const (
	postgresEpoch = 946684800 // 2000-01-01, in Unix time
	secondsPerDay = 86400
)

// isoTime is YYYY-MM-DD[ HH:MM:SS[.ffffff]][Z|+HH[:MM[:SS]]], which means the same
// under every DateStyle. It has no seventh digit: the server would round there.
var isoTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d(?:\.\d{1,6})?)| |$)` +
	`(Z|([+-])(0\d|1[0-5])(?::([0-5]\d)(?::([0-5]\d))?)?)?$`)

// parseTime reads an isoTime as days or microseconds since 2000. Like the
// server it ignores the parts that the type lacks. A timestamptz needs its
// offset, since only the server knows its time zone rules.
func parseTime(text string, family catalog.KeyFamily) (int64, bool) {
	infinity := int64(math.MaxInt64)
	if family == catalog.DateKey {
		infinity = math.MaxInt32
	}
	switch text {
	case "infinity":
		return infinity, true
	case "-infinity":
		return ^infinity, true
	}
	parts := isoTime.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	date, clock, zone := parts[1], cmp.Or(parts[2], "00:00:00"), parts[3]
	local, err := time.Parse(time.DateTime, date+" "+clock)
	micros := local.UnixMicro() - postgresEpoch*1e6
	switch {
	case err != nil || local.Year() == 0:
		return 0, false
	case family == catalog.DateKey:
		return (local.Truncate(24*time.Hour).Unix() - postgresEpoch) / secondsPerDay, true
	case family == catalog.TimestampKey:
		return micros, true
	}
	// time.Parse would take an offset of -00:00:01 for none. The zeros stand for absent parts.
	sign, hours, minutes, seconds := parts[4], parts[5], parts[6], parts[7]
	offset, err := time.ParseDuration(sign + "0" + hours + "h0" + minutes + "m0" + seconds + "s")
	return micros - offset.Microseconds(), err == nil && zone != ""
}
