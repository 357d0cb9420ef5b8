package worth

import (
	"time"

	"pgsluice/rewrite/reason"
)

// A batch is an INSERT … VALUES, or a pipeline of them, inside a transaction
// block. A run is batches with no other statement between. They can share a bracket.

// MinBatchRows is the least that could pay for a place in a run. Smaller statements are weighed only while the bracket stands.
const MinBatchRows = 16

type run struct {
	first *table
	rows  int64
	gain  time.Duration // had the bracket stood throughout
	// loss is that of the latest batches, since the last one that gained.
	loss time.Duration
}

// judgeBatch decides whether the bracket is to stand. A run is expected to be as long as the last one that began alike.
func (a *Account) judgeBatch(l *Load) (Step, *reason.Decline) {
	r, s := &a.run, l.Shape
	net := a.netOfBatch(l)
	last := s.table.lastRun
	if r.first != nil {
		last = r.first.lastRun
	}
	if l.Standing && net <= 0 { // it is cheaper to keep than to take the bracket down for
		if r.loss-net > bracket || !a.told() && (a.resting(s, 0) || max(r.gain, last.gain) < a.factsCost(l)-s.table.forgone) {
			s.table.forgone += bracket
			return Pass, nil
		}
		return Stand, nil
	}
	if max(r.rows+l.Rows, last.rows) < a.policy.floor {
		return Pass, belowFloor
	}
	if l.Standing && s.isWarm() && s.decline == nil {
		return Stand, nil
	}
	outlook, cost := max(r.gain+net, last.gain-r.gain), a.cost(l)
	if net <= 0 {
		outlook = 0
	}
	if l.Standing { // leaving would cost the run a new bracket
		outlook += bracket
	}
	if a.told() && l.Rows < MinBatchRows && l.Rows < a.policy.floor {
		return Pass, belowFloor
	}
	return a.weigh(l, Stand, outlook, cost)
}

func (a *Account) netOfBatch(l *Load) time.Duration {
	if a.told() && l.Rows >= min(MinBatchRows, a.policy.floor) {
		return bracket
	}
	keys := a.keys(l)
	if l.Shape.table.asked.IsZero() {
		keys = guessedKeys
	}
	return a.gain(l, l.Rows, keys) - standingBatch - a.trips(1)
}

// Batch adds a batch to the run, whether or not the bracket stood for it.
func (a *Account) Batch(l *Load, stood bool) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	r := &a.run
	switch net := a.netOfBatch(l); {
	case !stood && (l.Standing || a.resting(l.Shape, 0)):
		a.endRun()
	case net > 0:
		if r.first == nil {
			r.first = l.Shape.table
		}
		r.rows, r.gain, r.loss = r.rows+l.Rows, r.gain+net, 0
	case r.first == nil || r.loss-net > bracket:
		a.endRun()
	default:
		r.loss -= net
	}
}

// InRun reports whether the latest batches could have gained.
func (a *Account) InRun() bool { return a.run.first != nil }

// EndRun takes any other statement.
func (a *Account) EndRun() {
	if a.InRun() {
		a.policy.mu.Lock()
		defer a.policy.mu.Unlock()
		a.endRun()
	}
}

func (a *Account) endRun() {
	if r := a.run; r.first != nil {
		r.first.lastRun = run{rows: r.rows, gain: r.gain}
	}
	a.run = run{}
}
