package bulk

import (
	"bytes"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"pgsluice/internal/link"
	"pgsluice/internal/sqlscan"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/verdict"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

const (
	maxHistories = 8192
	maxWatchers  = 256 // per connection

	// smallRuns in a row mark a statement as small. One is not enough: a bracket
	// around a small load costs milliseconds, a missed large one costs seconds.
	smallRuns = 3
	// rareCopy is the pause after which a COPY can afford a bracket whatever its past.
	rareCopy = 5 * time.Second
	// restingRuns is how many runs go natively after one that had next to nothing to check.
	restingRuns = 16
	// trickleRows sent in small statements earn a verdict that suggests batching.
	trickleRows = 2000
)

// history is what the runs of one normalised statement have shown, on any connection.
type history struct {
	smallStreak atomic.Int32
	wasLarge    atomic.Bool
	smallBytes  atomic.Int64 // the largest request since the streak began
	lastRun     atomic.Int64 // in Unix nanoseconds; for an INSERT in a WITH, that of its last trial
	mentioned   atomic.Int64 // when a small COPY last got a verdict
	lastRows    atomic.Int64
	resting     atomic.Int32
}

// recordGain notes how many checks a bracket has spared Postgres. Its hidden RETURNING costs about a check for every eight rows.
func (h *history) recordGain(rows, checks int64, minRows int) {
	if minRows > 1 && rows >= int64(minRows) && checks < max(rows/8, int64(minRows)/4) {
		h.resting.Store(restingRuns)
	}
}

func (h *history) takeRest() bool { return h.resting.Load() > 0 && h.resting.Add(-1) >= 0 }

func (h *history) record(rows int64, minRows int) {
	h.lastRows.Store(rows)
	if rows >= int64(minRows) {
		h.wasLarge.Store(true)
		h.smallStreak.Store(0)
		h.smallBytes.Store(0)
	} else if h.smallStreak.Load() < smallRuns {
		h.smallStreak.Add(1)
	}
}

type historyKey struct {
	database string
	hash     uint64
}

type histories = lru.Cache[historyKey, *history]

func newHistories() *histories {
	cache, _ := lru.New[historyKey, *history](maxHistories) // fails only for a size below 1
	return cache
}

// mayBeLarge guesses at a statement whose text does not give its size.
func (c *connection) mayBeLarge(h *history, o *statement.Outline, requestBytes int) bool {
	if c.config.MinRows <= 1 {
		return true
	}
	if o.Pointed && !h.wasLarge.Load() {
		return false
	}
	// Array parameters and VALUES subqueries show their growth in the request.
	largest := h.smallBytes.Load()
	grew := int64(requestBytes) > 2*largest && requestBytes > 4*c.config.MinRows
	if int64(requestBytes) > largest {
		h.smallBytes.Store(int64(requestBytes))
	}
	rare := false
	if o.Verb == statement.Copy {
		now := time.Now().UnixNano()
		rare = time.Duration(now-h.lastRun.Swap(now)) > rareCopy
	} else if o.InWith() { // only a bracket can count its rows
		now, last := time.Now().UnixNano(), h.lastRun.Load()
		rare = time.Duration(now-last) > rareCopy && h.lastRun.CompareAndSwap(last, now)
	}
	return h.smallStreak.Load() < smallRuns || grew || rare
}

// sizeWatcher learns the size of a statement that is forwarded as small.
type sizeWatcher struct {
	connection *connection
	history    *history
	query      telemetry.Query
	kind       string
	table      statement.TableRef
	took       time.Duration // by the run being answered
}

func (c *connection) watcher(query telemetry.Query, sql []byte, o *statement.Outline) *sizeWatcher {
	hash := query.Hash()
	if hash == 0 { // tracing is off
		hash = sqlscan.Hash(sql, c.session.Settings().StandardStrings)
	}
	if w := c.watchers[hash]; w != nil {
		return w
	}
	if c.watchers == nil || len(c.watchers) == maxWatchers {
		c.watchers = map[uint64]*sizeWatcher{}
	}
	key, fresh := historyKey{database: c.session.Config.Database, hash: hash}, &history{}
	known, found := c.histories.Get(key)
	if !found {
		known = fresh
		c.histories.Add(key, fresh)
	}
	w := &sizeWatcher{connection: c, history: known, query: query, kind: kindOf(o.Verb), table: o.TableRef(sql)}
	c.watchers[hash] = w
	return w
}

// Done implements link.Watcher.
func (w *sizeWatcher) Done(outcome link.Outcome) {
	if outcome.Skipped || outcome.SQLState != "" {
		return
	}
	minRows := w.connection.config.MinRows
	w.history.record(outcome.Rows, minRows)
	run := verdict.Finished{Query: w.query, Kind: w.kind, Table: w.table, Took: w.took, Rows: outcome.Rows}
	switch {
	case outcome.Rows >= int64(minRows):
		run.Decline = reason.ExpectedSmall.Because("")
	case w.kind == "copy" && w.history.mayMention():
		run.Decline = reason.SmallCopies.Because("")
	default:
		return
	}
	w.connection.verdicts.Give(run)
}

// Completed implements link.Meter.
func (w *sizeWatcher) Completed([]byte) {}

// Took implements link.Meter.
func (w *sizeWatcher) Took(d time.Duration) { w.took = d }

// mayMention reports whether a small COPY is due its verdict.
func (h *history) mayMention() bool {
	last, now := h.mentioned.Load(), time.Now().UnixNano()
	return time.Duration(now-last) > time.Minute && h.mentioned.CompareAndSwap(last, now)
}

// trickle counts the rows of consecutive small INSERTs into one table.
type trickle struct {
	table []byte
	rows  int
}

// noteSmall gives one verdict for a load that arrives a few rows at a time.
func (c *connection) noteSmall(sql []byte, o *statement.Outline, rows int) {
	c.countBatch(rows)
	t := &c.trickle
	if table := o.Table(sql); !bytes.Equal(table, t.table) {
		t.table, t.rows = append(t.table[:0], table[:min(len(table), maxTableText)]...), 0
	}
	before := t.rows
	if t.rows += rows; before < trickleRows && t.rows >= trickleRows {
		c.verdicts.Give(verdict.Finished{
			Query: c.session.Identify(sql), Kind: "insert", Table: o.TableRef(sql), Rows: int64(t.rows),
			Decline: reason.BelowMinRows.Because("these rows came in many small statements"),
		})
	}
}

const maxTableText = 256
