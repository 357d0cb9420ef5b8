package telemetry

import (
	"slices"
	"sync/atomic"
	"time"
)

// The outcomes of a load.
const (
	OutcomeRunning     = "running"
	OutcomeAccelerated = "accelerated"
	OutcomeDeclined    = "declined"
	OutcomeInterrupted = "interrupted" // the connection ended before the verdict
)

const maxPhases = 64

// Load records one bulk statement, or one run of them. It is safe for
// concurrent use, and the methods of a nil Load do nothing.
type Load struct {
	conn        *Conn
	info        *ConnInfo // as it was at the start
	id          uint64
	query       Query
	kind, table string
	start       time.Time
	rows        atomic.Int64

	// conn.mu guards the rest.
	phases []phase
	waits  waitLog
	reason string // set once it is declined
}

// phase lasts until the next one starts, or the load ends.
type phase struct {
	name, constraint string
	start            time.Time
	keys             int64
	lockWait         time.Duration
}

// StartLoad starts a load of the given kind, such as copy, insert or pipeline.
func (c *Conn) StartLoad(q Query, kind, table string) *Load { return c.ResumeLoad(nil, q, kind, table) }

// ResumeLoad is StartLoad, except that it takes over the times and waits of an earlier Load for the same statement, if there is one.
func (c *Conn) ResumeLoad(earlier *Load, q Query, kind, table string) *Load {
	return c.startLoad(earlier, q, kind, table, time.Now())
}

func (c *Conn) startLoad(earlier *Load, q Query, kind, table string, start time.Time) *Load {
	if c == nil {
		return nil
	}
	l := &Load{conn: c, info: c.info.Load(), id: c.recorder.history.lastID.Add(1), query: q, kind: kind, table: printable(table, maxNameBytes), start: start}
	if earlier != nil {
		earlier.Discard() // after which no sample reaches it
		l.id, l.start, l.phases = earlier.id, earlier.start, slices.Clone(earlier.phases)
		l.waits.merge(&earlier.waits)
	}
	c.locked(func() { c.loads = append(c.loads, l) })
	return l
}

// Progress sets the number of rows seen so far.
func (l *Load) Progress(rows int64) {
	if l != nil {
		l.rows.Store(rows)
	}
}

// Decline notes that the load goes on untouched, for this reason.
func (l *Load) Decline(reason string) { l.locked(func() { l.reason = reason }) }

func (l *Load) locked(f func()) {
	if l != nil {
		l.conn.locked(f)
	}
}

// Phase ends the previous phase and starts one of guard, insert, read_back,
// sort, check, hand_back and commit. The constraint may be empty. Inside a
// transaction block nothing commits, so that phase is left out.
func (l *Load) Phase(name, constraint string) {
	l.locked(func() {
		if name == "commit" && l.conn.ledger.inBlock {
			return
		}
		if name == "guard" {
			l.conn.ledger.script = script{} // what came before is not part of this load
		}
		next, n := phase{name: name, constraint: printable(constraint, maxNameBytes), start: time.Now()}, len(l.phases)
		if n >= maxPhases-1 {
			next.name, next.constraint = "other", ""
		}
		if n == 0 || l.phases[n-1].name != next.name || l.phases[n-1].constraint != next.constraint {
			l.phases = append(l.phases, next)
		}
	})
}

// Keys adds to the distinct keys of the current phase.
func (l *Load) Keys(distinct int64) {
	l.locked(func() {
		if n := len(l.phases); n > 0 {
			l.phases[n-1].keys += distinct
		}
	})
}

// Finish ends the load and logs its verdict. Only the first call counts.
func (l *Load) Finish(v Verdict) {
	outcome := OutcomeDeclined
	if v.Accelerated {
		outcome = OutcomeAccelerated
	}
	l.end(outcome, v, false).Release(Verdict{})
}

// Discard forgets a statement that turned out not to be a load, without a verdict.
func (l *Load) Discard() { l.locked(func() { remove(&l.conn.loads, l) }) }

func (l *Load) conclude(outcome string, v Verdict) LoadReport {
	report := l.report()
	report.Outcome, report.Rows, report.RoundTrips, report.SQLState = outcome, v.Rows, v.RoundTrips, v.SQLState
	report.Error, report.Waiting = errorName(v.SQLState), Waiting{BlockedBy: []Blocker{}}
	if report.Statement = shown(l.query, true, v.SQLState); v.SQLState == "" && v.Rows > 0 {
		report.Statement = l.query.Text() // It has written rows, however it looks.
	}
	report.cascade = v.Cascade
	report.amend(v)
	report.Fate = l.conn.fateAtVerdict(&report)
	return report
}

func (r *LoadReport) amend(v Verdict) {
	if v.Reason != "" || v.Detail != "" {
		r.gain, r.Reason, r.Detail, r.Fix = v.Gain, v.Reason, printable(v.Detail, maxDetailBytes), printable(v.Fix, maxDetailBytes)
	}
	if v.Table != "" {
		r.Table = printable(v.Table, maxNameBytes)
	}
}

func (l *Load) publish(report *LoadReport) {
	r := l.conn.recorder
	r.metrics.countLoad(report)
	if r.spans != nil {
		r.spans.loads.push(loadEvent{report: report, parent: l.query.Parent, conn: l.info})
	}
	r.config.Logger.Info("verdict",
		"kind", report.Kind,
		"table", report.Table,
		"rows", report.Rows,
		"duration_ms", report.DurationMS,
		"accelerated", report.Outcome == OutcomeAccelerated,
		"reason", report.Reason,
		"detail", report.Detail,
		"fix", report.Fix,
		"sqlstate", report.SQLState,
		"pid", report.PID,
		"database", report.Database)
}

// report describes the load up to now. It needs conn.mu.
func (l *Load) report() LoadReport {
	end := time.Now()
	report := LoadReport{
		ID:         l.id,
		Origin:     l.info.origin(),
		Waiting:    l.conn.waiting(),
		Waits:      l.waits.report(),
		Declined:   l.reason,
		Kind:       l.kind,
		Table:      l.table,
		Statement:  shown(l.query, end.Sub(l.start) >= timeToObject, ""),
		Outcome:    OutcomeRunning,
		Start:      l.start,
		DurationMS: milliseconds(end.Sub(l.start)),
		Rows:       l.rows.Load(),
		Phases:     make([]PhaseReport, len(l.phases)),
	}
	for i, p := range slices.Backward(l.phases) {
		report.Phases[i] = PhaseReport{
			Name:       p.name,
			Constraint: p.constraint,
			OffsetMS:   milliseconds(p.start.Sub(l.start)),
			DurationMS: milliseconds(end.Sub(p.start)),
			Keys:       p.keys,
			LockWaitMS: milliseconds(p.lockWait),
		}
		report.Keys += p.keys
		end = p.start
	}
	return report
}
