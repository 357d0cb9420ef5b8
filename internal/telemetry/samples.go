package telemetry

import (
	"maps"
	"slices"
	"time"
)

// The states of the monitoring connection.
const (
	MonitorOff        = "off"
	MonitorConnecting = "connecting"
	MonitorOn         = "on"
	MonitorLimited    = "limited" // its role may not see what other roles wait for
	MonitorFailing    = "failing"
)

const maxWatched = 200

type monitorStatus struct{ state, problem string }

// Backend is a server process, as the monitoring connection saw it.
type Backend struct {
	PID                                uint32
	User, Database, Application, State string
	Event                              string // empty if it is not working on a statement, or the monitor may not see
	BlockedBy                          []uint32
	TransactionAge                     time.Duration
	CopiedRows                         int64
}

// sampled is what the monitor has seen of a connection's running statement. Conn.mu guards it.
type sampled struct {
	at  time.Time
	now Waiting
	log waitLog
}

// SetMonitor notes the state of the monitoring connection, and what is wrong with it.
func (r *Recorder) SetMonitor(state, problem string) {
	r.monitor.Store(&monitorStatus{state, printable(problem, maxDetailBytes)})
}

// Watched returns the processes that have been busy for at least this long, the longest first.
func (r *Recorder) Watched(least time.Duration) []uint32 {
	busy := map[uint32]time.Time{}
	r.visit(func(c *Conn) {
		if since, ok := c.busySince(); ok && time.Since(since) >= least {
			busy[c.info.Load().PID] = since
		}
	})
	pids := slices.SortedFunc(maps.Keys(busy), func(a, b uint32) int { return busy[a].Compare(busy[b]) })
	return pids[:min(len(pids), maxWatched)]
}

// busySince needs c.mu. Without statement tracing, only loads are known to run.
func (c *Conn) busySince() (time.Time, bool) {
	if len(c.loads) > 0 && c.activity.state != StateActive {
		return c.loads[0].start, true
	}
	return c.activity.since, c.activity.state == StateActive
}

// Sample takes what the server said when it was asked at the given moment. Each
// backend is taken to have been in that state since the sample before, at previous.
func (r *Recorder) Sample(previous, at time.Time, backends []Backend) {
	seen := make(map[uint32]*Backend, len(backends))
	for i := range backends {
		seen[backends[i].PID] = &backends[i]
	}
	ours := make(map[uint32]*Conn, len(backends))
	r.visit(func(c *Conn) {
		// Behind a pooler the pid is made up, and could be a stranger's.
		info := c.info.Load()
		if b := seen[info.PID]; b != nil && b.User == info.User && b.Database == info.Database {
			ours[b.PID] = c
		}
	})
	for pid, c := range ours {
		c.sample(previous, at, Waiting{Event: seen[pid].Event, BlockedBy: followQueue(pid, seen, ours)}, seen[pid].CopiedRows)
	}
}

// followQueue lists who holds a process up, the nearest first. Of too many it keeps the sessions at the head.
func followQueue(pid uint32, seen map[uint32]*Backend, ours map[uint32]*Conn) (all []Blocker) {
	listed := map[uint32]bool{pid: true}
	for waiting := []uint32{pid}; len(waiting) > 0; waiting = waiting[1:] {
		for _, blocker := range seen[waiting[0]].BlockedBy {
			if listed[blocker] {
				continue
			}
			b := describeBlocker(blocker, seen[blocker], ours[blocker])
			listed[blocker], b.Blocks = true, waiting[0]
			if all = append(all, b); b.Queued {
				waiting = append(waiting, blocker)
			}
		}
	}
	for i := len(all) - 1; i > 0 && len(all) > maxBlockers; i-- {
		if all[i].Queued {
			all = slices.Delete(all, i, i+1)
		}
	}
	return all[:min(len(all), maxBlockers)]
}

// describeBlocker never uses the server's copy of the statement, which holds its values.
func describeBlocker(pid uint32, b *Backend, through *Conn) Blocker {
	blocker := Blocker{PID: pid}
	if b != nil {
		blocker.User, blocker.Application = printable(b.User, maxNameBytes), printable(b.Application, maxNameBytes)
		blocker.State, blocker.TransactionMS, blocker.Queued = b.State, milliseconds(b.TransactionAge), len(b.BlockedBy) > 0
	}
	through.locked(func() { blocker.Statement = through.activity.statement() })
	return blocker
}

func (c *Conn) sample(previous, at time.Time, now Waiting, copiedRows int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	since, busy := c.busySince()
	if !busy || since.After(at) {
		return // the sample is of an earlier statement
	}
	if c.sampled.at.Before(since) {
		c.sampled.log = waitLog{}
	}
	c.sampled.at, c.sampled.now = at, now
	if now.Event != "" {
		c.sampled.log.add(now.Event, min(at.Sub(previous), at.Sub(since)), now.BlockedBy)
	}
	if len(c.loads) > 0 {
		c.loads[0].sample(previous, at, now, copiedRows) // any others are queued behind it
	}
}

// staleAfter is the age at which a sample no longer says what a connection is doing.
const staleAfter = 3 * time.Second

// waiting needs c.mu.
func (c *Conn) waiting() Waiting {
	since, busy := c.busySince()
	if !busy || c.sampled.at.Before(since) || time.Since(c.sampled.at) > staleAfter {
		return Waiting{BlockedBy: []Blocker{}}
	}
	return Waiting{Event: c.sampled.now.Event, BlockedBy: append([]Blocker{}, c.sampled.now.BlockedBy...)}
}

// LockWait returns how long the monitor has seen the statement that is ending wait for locks.
func (c *Conn) LockWait(took time.Duration) (waited time.Duration) {
	c.locked(func() {
		if time.Since(c.sampled.at) <= took {
			waited = c.sampled.log.locked()
		}
	})
	return waited
}

// takeWaits returns an execution's part of what was sampled, or nil.
func (c *Conn) takeWaits(e *Execution) *waitLog {
	if c.recorder.monitor.Load() == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sampled.at.Before(e.Start) {
		c.sampled.log = waitLog{}
	}
	if len(c.sampled.log.events) == 0 {
		return nil
	}
	return c.sampled.log.take(e.Server + e.Proxy) // a declined load's guard counts as the proxy's time
}

// sample needs conn.mu.
func (l *Load) sample(previous, at time.Time, now Waiting, copiedRows int64) {
	if l.reason != "" && copiedRows > 0 {
		l.Progress(copiedRows)
	}
	i := len(l.phases) - 1
	// If a phase began while the server was being asked, the answer could be about either.
	if i < 0 || l.phases[i].start.After(at) || now.Event == "" {
		return
	}
	d := min(at.Sub(previous), at.Sub(l.phases[i].start))
	l.waits.add(now.Event, d, now.BlockedBy)
	if isLock(now.Event) {
		l.phases[i].lockWait += d
	}
}
