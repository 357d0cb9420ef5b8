package link

import (
	"sync/atomic"
	"time"

	"pgsluice/internal/observe"
	"pgsluice/internal/wire"
)

const slowPrepare = 100 * time.Millisecond

// clock is the timekeeping that both goroutines share.
type clock struct {
	epoch      time.Time    // every time.Duration used as a moment counts from here
	clientWait atomic.Int64 // time spent on the client since the last reply
	copyStart  atomic.Int64 // when the server asked for COPY data, or 0
}

func (c *clock) now() time.Duration { return time.Since(c.epoch) }

// Tally splits each statement's time between client, server and proxy. It
// belongs to the server goroutine.
type Tally struct {
	clock *clock
	trace observe.Observer

	arrived  time.Duration // when the last read from the server returned
	answered time.Duration // when the last traced request was answered
	queued   time.Duration // when that request had been queued
	metered  time.Duration // the server's time up to here is not the next Meter's
	held     bool          // the next Sync does not end the current execution
	current  observe.Execution
	finished []observe.Execution // answered since the last read, so bounded by the buffer
}

// count adds an answered request to its statement's time. Time spent queued
// behind an earlier statement is that statement's.
func (t *Tally) count(x *exchange) {
	if !x.open {
		t.trace.Blind()
	} else if code := x.outcome.SQLState; code != "" {
		if !x.Traced && x.kind != wire.Sync {
			code = ""
		}
		t.trace.Failed(x.Query, x.completed, code)
	}
	if !x.Traced {
		if x.kind == wire.Sync {
			t.sync()
		}
		return
	}
	e := &t.current
	from := t.answered
	if e.Start.IsZero() {
		from = max(from, x.began)
		e.Start = t.clock.epoch.Add(from)
	}
	e.Client += max(0, x.arrived-from)
	e.Proxy += max(0, x.queued-max(x.arrived, from, t.queued))
	span := max(0, t.arrived-max(x.queued, from))
	waited := min(span, time.Duration(t.clock.clientWait.Swap(0)))
	e.Client += waited
	e.Server += span - waited
	t.answered, t.queued = t.arrived, x.queued

	e.Query, e.Rows, e.SQLState = x.Query, x.outcome.Rows, x.outcome.SQLState
	if x.kind == wire.Query || x.kind == wire.Execute || x.outcome.SQLState != "" {
		t.finished = append(t.finished, *e)
		*e = observe.Execution{}
	}
}

func (t *Tally) meter(x *exchange, reply byte) {
	meter, ok := x.Watcher.(Meter)
	if ok {
		meter.Took(max(0, t.arrived-max(x.queued, t.metered)))
	}
	if ok || reply == wire.ReadyForQuery {
		t.metered = t.arrived
	}
}

// failCommit blames a failed implicit commit on the statement before it.
func (t *Tally) failCommit(sqlState string) {
	if last := len(t.finished) - 1; last >= 0 {
		t.finished[last].SQLState = sqlState
	}
}

// sync drops the time of a statement that was only prepared, unless that was
// slow: it is where a table's lock is waited for.
func (t *Tally) sync() {
	if t.held {
		t.held = false
		return
	}
	if t.current.Server >= slowPrepare {
		t.finished = append(t.finished, t.current)
	}
	t.current = observe.Execution{}
}

// sinceArrival is how long the finished statements' replies have been with the proxy.
func (t *Tally) sinceArrival() time.Duration {
	if len(t.finished) == 0 {
		return 0
	}
	return t.clock.now() - t.arrived
}

// record reports the finished statements. The server buffers a pipeline's
// replies, so those that arrive together share its time evenly.
func (t *Tally) record(relaying time.Duration) {
	n := time.Duration(len(t.finished))
	if n == 0 { // as after a Parse or a Bind alone, whose answers a pooler may hold until the statement has run
		return
	}
	t.metered = max(t.metered, t.answered)
	waited := min(relaying, time.Duration(t.clock.clientWait.Load()))
	var server time.Duration
	for i := range t.finished {
		server += t.finished[i].Server
	}
	for i := range t.finished {
		e := &t.finished[i]
		if i > 0 {
			previous := &t.finished[i-1]
			e.Start = previous.Start.Add(previous.Client + previous.Server + previous.Proxy)
		}
		e.Server = server / n
		e.Client += waited / n
		e.Proxy += (relaying - waited) / n
		t.trace.Record(*e)
	}
	t.clock.clientWait.Add(int64(-waited))
	t.finished = t.finished[:0]
}

// HoldExecution keeps the execution being traced open across the next Sync, for
// a statement that will be sent again. Only a Handler may call it.
func (t *Tally) HoldExecution() { t.held = true }

// FailExecution ends the execution being traced with the error of an untraced
// request. Only a Handler may call it.
func (t *Tally) FailExecution(sqlState string) {
	t.current.SQLState = sqlState
	t.finished, t.current = append(t.finished, t.current), observe.Execution{}
}
