package telemetry

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	maxRecentLoads = 50
	maxDeclines    = 100
)

// history keeps finished loads. Both lists are oldest first, and make room at
// the expense of whatever fills most of them, so that one busy client cannot
// push a rare load out.
type history struct {
	lastID atomic.Uint64

	mu       sync.Mutex
	recent   []*LoadReport
	declines []*Decline
}

func (h *history) add(l *LoadReport) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l.Outcome == OutcomeDeclined {
		h.addDecline(l)
		return
	}
	if len(h.recent) == maxRecentLoads {
		h.recent = dropCommonest(h.recent, func(l *LoadReport) [3]string { return [3]string{l.Database, l.Table, l.Kind} })
	}
	h.recent = append(h.recent, l)
}

func (h *history) addDecline(l *LoadReport) {
	d := &Decline{Database: l.Database, Table: l.Table, Kind: l.Kind, Reason: l.Reason}
	if i := slices.IndexFunc(h.declines, func(d *Decline) bool {
		return d.Table == l.Table && d.Reason == l.Reason && d.Kind == l.Kind && d.Database == l.Database
	}); i >= 0 {
		d = h.declines[i]
		h.declines = slices.Delete(h.declines, i, i+1)
	} else if len(h.declines) == maxDeclines {
		h.declines = dropCommonest(h.declines, func(d *Decline) string { return d.Reason })
	}
	d.Detail, d.Fix, d.Statement, d.User, d.Last = l.Detail, l.Fix, l.Statement, l.User, l.Start
	d.Count++
	d.Rows += l.Rows
	d.TotalMS += l.DurationMS
	h.declines = append(h.declines, d)
}

// dropCommonest removes the first item of the class that has the most.
func dropCommonest[T any, Class comparable](items []T, classOf func(T) Class) []T {
	counts, most := make(map[Class]int), 0
	for _, item := range items {
		class := classOf(item)
		counts[class]++
		most = max(most, counts[class])
	}
	i := slices.IndexFunc(items, func(item T) bool { return counts[classOf(item)] == most })
	return slices.Delete(items, i, i+1)
}

// Loads returns the running loads, oldest first; the recent ones, newest
// first; and the declined ones, by the time they took.
func (r *Recorder) Loads() Loads {
	loads := Loads{Running: []LoadReport{}, Recent: []LoadReport{}, Declined: []Decline{}}
	for _, l := range r.runningLoads() {
		loads.Running = append(loads.Running, l.report())
	}
	slices.SortFunc(loads.Running, func(a, b LoadReport) int { return cmp.Compare(a.ID, b.ID) })

	r.history.mu.Lock()
	for _, l := range slices.Backward(r.history.recent) {
		loads.Recent = append(loads.Recent, *l)
	}
	for _, d := range slices.Backward(r.history.declines) {
		loads.Declined = append(loads.Declined, *d)
	}
	r.history.mu.Unlock()
	slices.SortStableFunc(loads.Declined, func(a, b Decline) int { return cmp.Compare(b.TotalMS, a.TotalMS) })
	return loads
}

func (r *Recorder) runningLoads() []*Load {
	var running []*Load
	for _, c := range r.connections() {
		c.mu.Lock()
		running = append(running, c.loads...)
		c.mu.Unlock()
	}
	return running
}
