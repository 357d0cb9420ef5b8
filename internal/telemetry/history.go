package telemetry

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	maxRecentLoads = 50
	maxDeclines    = 500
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

// entry is where work is kept: in a load's own report, in a sum of declined loads, or in the account.
type entry struct {
	report  *LoadReport
	decline *Decline
	line    *line
	verb    verb
	loads   int64
	amount
}

// add keeps a copy of the report.
func (h *history) add(l LoadReport) entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l.Outcome == OutcomeDeclined {
		return entry{decline: h.addDecline(&l), loads: 1, amount: amount{allRows: l.Rows}}
	}
	if len(h.recent) == maxRecentLoads {
		h.recent = dropCommonest(h.recent, func(l *LoadReport) [3]string { return [3]string{l.Database, l.Table, l.Kind} })
	}
	h.recent = append(h.recent, &l)
	return entry{report: &l}
}

// settle notes the fate of loads that were added as uncommitted.
func (h *history) settle(e entry, fate, cause string) {
	if fate != FateRolledBack {
		cause = ""
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if e.report != nil {
		e.report.Fate = fate
		_, e.report.RolledBackBy = describeCause(cause)
		return
	}
	if sqlState, name := describeCause(cause); sqlState != "" {
		e.decline.SQLState, e.decline.Error = sqlState, name
	}
	e.decline.Uncommitted -= e.loads
	e.decline.count(fate, e.loads, e.amount[allRows])
}

func (d *Decline) count(fate string, loads, rows int64) {
	switch fate {
	case FateUncommitted:
		d.Uncommitted += loads
	case FateUnknown:
		d.Unknown += loads
	case FateFailed:
		d.Failed, d.RowsNotStored = d.Failed+loads, d.RowsNotStored+rows
	case FateRolledBack:
		d.RolledBack, d.RowsNotStored = d.RolledBack+loads, d.RowsNotStored+rows
	}
}

func (h *history) addDecline(l *LoadReport) *Decline {
	d := &Decline{Database: l.Database, Table: l.Table, Kind: l.Kind, Reason: l.Reason}
	if i := slices.IndexFunc(h.declines, func(d *Decline) bool {
		return d.Table == l.Table && d.Reason == l.Reason && d.Kind == l.Kind && d.Database == l.Database && d.gain == l.gain
	}); i >= 0 {
		d = h.declines[i]
		h.declines = slices.Delete(h.declines, i, i+1)
	} else if len(h.declines) == maxDeclines {
		h.declines = dropCommonest(h.declines, func(d *Decline) string { return d.Reason })
	}
	d.Detail, d.Fix, d.Statement, d.User, d.Last = l.Detail, l.Fix, l.Statement, l.User, l.Start
	d.gain, d.cascade = l.gain, Cascade{d.cascade.Checks + l.cascade.Checks, d.cascade.CouldSave + l.cascade.CouldSave}
	d.Count++
	d.Rows += l.Rows
	d.TotalMS += l.DurationMS
	d.count(l.Fate, 1, l.Rows)
	d.LockWaitMS += l.LockWaitMS
	if l.SQLState != "" {
		d.SQLState, d.Error = l.SQLState, l.Error
	}
	h.declines = append(h.declines, d)
	return d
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
	loads := Loads{Running: []LoadReport{}, Recent: []LoadReport{}, Declined: r.history.declined()}
	r.visit(func(c *Conn) {
		for _, l := range c.loads {
			loads.Running = append(loads.Running, l.report())
		}
	})
	slices.SortFunc(loads.Running, func(a, b LoadReport) int { return cmp.Compare(a.ID, b.ID) })

	r.history.mu.Lock()
	for _, l := range slices.Backward(r.history.recent) {
		loads.Recent = append(loads.Recent, *l)
	}
	r.history.mu.Unlock()
	return loads
}

func (h *history) declined() []Decline {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := []Decline{}
	for _, d := range slices.Backward(h.declines) {
		all = append(all, *d)
	}
	slices.SortStableFunc(all, func(a, b Decline) int { return cmp.Compare(b.TotalMS, a.TotalMS) })
	return all
}
