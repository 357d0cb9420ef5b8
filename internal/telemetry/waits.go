package telemetry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	maxWaitEvents = 8
	maxBlockers   = 8
	otherEvent    = "other"
)

// waitLog adds up sampled waits by event.
type waitLog struct {
	events   []waited
	blockers []Blocker // as last seen, oldest first
}

type waited struct {
	event string
	time  time.Duration
}

func isLock(event string) bool { return strings.HasPrefix(event, "Lock:") }

func (w *waitLog) add(event string, d time.Duration, blockers []Blocker) {
	if d <= 0 {
		return
	}
	find := func() int { return slices.IndexFunc(w.events, func(e waited) bool { return e.event == event }) }
	// Locks always get a place: the server has only a dozen kinds.
	if find() < 0 && len(w.events) >= maxWaitEvents && !isLock(event) {
		event = otherEvent
	}
	if find() < 0 {
		w.events = append(w.events, waited{event: event})
	}
	w.events[find()].time += d
	for _, b := range blockers {
		w.blockers = append(slices.DeleteFunc(w.blockers, func(old Blocker) bool { return old.PID == b.PID }), b)
	}
	w.blockers = slices.Delete(w.blockers, 0, max(len(w.blockers)-maxBlockers, 0))
}

func (w *waitLog) merge(other *waitLog) {
	for _, e := range other.events {
		w.add(e.event, e.time, other.blockers)
	}
}

// take removes at most limit, from every event alike. The rest is left for the
// other statements of a pipeline, which share their waits as they do their time.
func (w *waitLog) take(limit time.Duration) *waitLog {
	var total time.Duration
	for _, e := range w.events {
		total += e.time
	}
	taken := &waitLog{events: slices.Clone(w.events), blockers: slices.Clone(w.blockers)}
	if total <= limit {
		*w = waitLog{}
		return taken
	}
	for i := range w.events {
		taken.events[i].time = time.Duration(float64(w.events[i].time) * float64(limit) / float64(total))
		w.events[i].time -= taken.events[i].time
	}
	return taken
}

func (w *waitLog) locked() (total time.Duration) {
	for _, e := range w.events {
		if isLock(e.event) {
			total += e.time
		}
	}
	return total
}

func (w *waitLog) report() Waits {
	report := Waits{Events: []Wait{}, Blockers: []Blocker{}}
	if w == nil {
		return report
	}
	for _, e := range w.events {
		report.Events = append(report.Events, Wait{Event: e.event, MS: milliseconds(e.time)})
	}
	slices.SortStableFunc(report.Events, func(a, b Wait) int { return cmp.Compare(b.MS, a.MS) })
	report.LockWaitMS, report.Blockers = milliseconds(w.locked()), append(report.Blockers, w.blockers...)
	return report
}

// logFields are the waits as fields of a log line.
func (w Waits) logFields() []any {
	var events, blockers []string
	for _, e := range w.Events {
		events = append(events, fmt.Sprintf("%s %.0f ms", e.Event, e.MS))
	}
	for _, b := range w.Blockers {
		blockers = append(blockers, strings.TrimSpace(fmt.Sprintf("pid %d %s %s", b.PID, b.User, b.Application)))
	}
	return []any{"lock_wait_ms", w.LockWaitMS, "waits", strings.Join(events, ", "), "blocked_by", strings.Join(blockers, ", ")}
}
