package partcache

import (
	"math"
	"time"

	"pgsluice/internal/catalog"
)

const (
	postgresEpoch = 946684800 // 2000-01-01, in Unix time
	secondsPerDay = 86400
)

// parseTime reads YYYY-MM-DD[ HH:MM:SS[.ffffff]][Z|+HH[:MM]], which means the
// same under every DateStyle, as days or microseconds since 2000. Like the
// server it ignores the parts that the type lacks. A timestamptz needs its
// offset, since only the server knows its time zone rules.
func parseTime(text []byte, family catalog.KeyFamily) (int64, bool) {
	if string(text) == "infinity" || string(text) == "-infinity" {
		n := int64(math.MaxInt64)
		if family == catalog.DateKey {
			n = math.MaxInt32
		}
		if text[0] == '-' {
			n = ^n
		}
		return n, true
	}
	r := timeReader{text: text}
	seconds := r.date()
	days := seconds / secondsPerDay
	var micros int64
	if len(r.text) > 1 && r.text[1]-'0' <= 9 && (r.skip(' ') || r.skip('T')) {
		seconds += r.number(2, 23)*3600 + r.after(':', 59)*60 + r.after(':', 59)
		micros = r.fraction()
	} else if len(r.text) > 0 && !r.skip(' ') {
		return 0, false
	}
	offset, zoned := r.offset()
	switch {
	case r.bad || len(r.text) > 0:
		return 0, false
	case family == catalog.DateKey:
		return days, true
	case family == catalog.TimestampKey:
		return seconds*1e6 + micros, true
	}
	return (seconds-offset)*1e6 + micros, zoned
}

// timeReader consumes text from the left and remembers any mistake.
type timeReader struct {
	text []byte
	bad  bool
}

func (r *timeReader) skip(c byte) bool {
	if len(r.text) == 0 || r.text[0] != c {
		return false
	}
	r.text = r.text[1:]
	return true
}

func (r *timeReader) number(digits int, most int64) int64 {
	if len(r.text) < digits || r.text[0] == '-' {
		r.bad = true
		return 0
	}
	n, ok := parseInteger(r.text[:digits])
	r.text, r.bad = r.text[digits:], r.bad || !ok || n > most
	return n
}

// after reads a separator and two digits.
func (r *timeReader) after(separator byte, most int64) int64 {
	if !r.skip(separator) {
		r.bad = true
	}
	return r.number(2, most)
}

func (r *timeReader) date() (seconds int64) {
	year, month, day := r.number(4, 9999), r.after('-', 12), r.after('-', 31)
	midnight := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	if year == 0 || int64(midnight.Month()) != month {
		r.bad = true
	}
	return midnight.Unix() - postgresEpoch
}

// fraction leaves a seventh digit unread: the server would round there.
func (r *timeReader) fraction() (micros int64) {
	if !r.skip('.') {
		return 0
	}
	micros = r.number(1, 9) * 1e5
	for unit := int64(1e4); unit > 0 && len(r.text) > 0 && r.text[0]-'0' <= 9; unit /= 10 {
		micros += r.number(1, 9) * unit
	}
	return micros
}

func (r *timeReader) offset() (seconds int64, found bool) {
	sign := int64(1)
	switch {
	case r.skip('Z'):
		return 0, true
	case r.skip('-'):
		sign = -1
	case !r.skip('+'):
		return 0, false
	}
	seconds = r.number(2, 15) * 3600
	for unit := int64(60); unit > 0 && len(r.text) > 0; unit /= 60 {
		seconds += r.after(':', 59) * unit
	}
	return sign * seconds, true
}
