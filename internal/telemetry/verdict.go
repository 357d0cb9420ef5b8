package telemetry

import (
	"fmt"
	"strings"
	"time"
)

// Verdict says how a load ran. None of its fields may hold a row value.
type Verdict struct {
	Table       string // overrides the name given to StartLoad, if set
	Accelerated bool
	Reason      string // a stable code, when the load was declined
	Detail, Fix string
	Gain        Gain
	Cascade     Cascade
	Rows        int64
	RoundTrips  int
	SQLState    string // empty on success
}

// Cascade is an estimate of a declined DELETE's keys, which the account does not know.
type Cascade struct {
	Checks    int64
	CouldSave time.Duration
}

// Gain says what a declined load stands to save by its fix.
type Gain uint8

// The gains.
const (
	GainOfChecks   Gain = iota // the time of its key checks
	GainOfAll                  // nearly all its time
	GainWithOthers             // counted with all the table's rows that came in small statements
	NoGain
)

// Notice is the verdict as one line for the client. Names stay in the
// encoding in which they came.
func (v Verdict) Notice() string {
	var b strings.Builder
	b.WriteString("pgsluice: ")
	if v.Table != "" {
		b.WriteString(v.Table + ": ")
	}
	if v.Accelerated {
		b.WriteString("accelerated, " + counted(v.Rows, "row"))
		if v.RoundTrips > 0 {
			b.WriteString(", " + counted(int64(v.RoundTrips), "round trip"))
		}
	} else {
		fmt.Fprintf(&b, "not accelerated (%s)", v.Reason)
	}
	if v.Detail != "" {
		b.WriteString(": " + strings.TrimSuffix(v.Detail, "."))
	}
	if v.Fix != "" {
		b.WriteString(". Fix: " + v.Fix)
	}
	return oneLine.Replace(b.String())
}

var oneLine = strings.NewReplacer("\n", " ", "\r", " ", "\x00", " ")

func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
