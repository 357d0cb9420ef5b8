package bulk

import (
	"time"

	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// A batch is an INSERT … VALUES, or a pipeline of them, inside a transaction
// block. This file decides when a run of batches is long enough for the bracket
// to stand.

const (
	// minBatchRows pays for a batch's hidden RETURNING and its extra round trip.
	minBatchRows = 16
	// maxTinyBatches in a row are cheaper to run in a standing bracket than to take it down for.
	maxTinyBatches = 8
	// maxBackoff bounds, in units of MinRows, how long a run must be after short ones have wasted a bracket.
	maxBackoff = 64

	maxBatchTables = 64
	ineligibleFor  = 10 * time.Second
)

// batches follows the connection's current run.
type batches struct {
	rows       int  // so far
	standAfter int  // this many
	stood      bool // and then served this many more
	served     int
	tiny       int
	continued  bool // the last statement was a batch
	trying     bool // the current one is offered to the standing bracket

	tables map[string]*batchTable // by their names as written
}

type batchTable struct {
	notBefore time.Time
	keyless   bool // worth a place in a run, but not a run of its own

	// Small batches share one verdict.
	trace   *telemetry.Load
	verdict telemetry.Verdict
}

// offerToRun gives a message to the standing bracket, if that is open or due.
func (c *connection) offerToRun(h wire.Header) (handled bool, err error) {
	s, b := c.session, &c.batches
	if h.Type != wire.Query && h.Type != wire.Bind || s.Client.Position() < c.passUntil {
		return false, nil
	}
	if !b.continued {
		c.endRun()
	}
	b.continued = false
	if c.engine.InRun() || b.rows >= b.standAfter && s.Server.State().InBlock && !c.config.Observe {
		b.trying = true
		handled, err = c.accelerate(h)
		b.trying = false
	}
	return handled, err
}

func (c *connection) bindsLastParsed(h wire.Header) bool {
	prefix, _ := c.session.Prefix(h)
	_, name, _ := wire.BindNames(prefix)
	st := c.session.Statement(name)
	return h.Type == wire.Bind && st != nil && c.session.ParsedLast(st)
}

// threshold is the fewest rows for which the statement is tried.
func (c *connection) threshold(sql []byte, o *statement.Outline) int {
	b := &c.batches
	if !b.trying {
		return c.config.MinRows
	}
	table := b.tables[string(o.Table(sql))]
	switch {
	case !isBatch(o):
		return notABatch
	case table == nil:
	case time.Now().Before(table.notBefore) || table.keyless && !c.engine.InRun():
		return notABatch
	case c.engine.Standing() && b.tiny < maxTinyBatches:
		return 1
	}
	return min(minBatchRows, c.config.MinRows)
}

func isBatch(o *statement.Outline) bool {
	return o.Verb == statement.Insert && o.Rows != statement.UnknownRows && !o.InWith()
}

// notABatch is the threshold of a statement that the standing bracket does not take.
const notABatch = -1

// countBatch adds a batch to the run, however it is run.
func (c *connection) countBatch(rows int) {
	b := &c.batches
	if rows >= min(minBatchRows, c.config.MinRows) {
		b.tiny = 0
	} else if b.tiny++; !c.engine.Standing() {
		return
	}
	b.continued, b.rows = true, b.rows+rows
}

// endRun learns whether standing has paid.
func (c *connection) endRun() {
	b, unit := &c.batches, c.config.MinRows
	switch {
	case b.stood && b.served >= unit:
		b.standAfter = 0
	case b.stood:
		b.standAfter = min(max(unit, 2*b.standAfter), maxBackoff*unit)
	}
	b.rows, b.served, b.stood = 0, 0, false
}

func (b *batches) table(written []byte) *batchTable {
	table := b.tables[string(written)]
	if table == nil {
		if b.tables == nil {
			b.tables = map[string]*batchTable{}
		}
		for name, old := range b.tables {
			if len(b.tables) >= maxBatchTables && old.trace == nil {
				delete(b.tables, name)
			}
		}
		table = &batchTable{}
		b.tables[string(written)] = table
	}
	return table
}

// noteBatch follows a load that has passed its check.
func (a *attempt) noteBatch() {
	if a.load.rows == statement.UnknownRows {
		return
	}
	b, rows := &a.conn.batches, int(a.replies.rows)
	if a.conn.countBatch(max(rows, a.load.rows)); a.load.batch == nil {
		return
	}
	if b.stood {
		b.served += rows
	}
	b.stood = true
	if a.sharesVerdict() {
		a.load.batch.verdict = a.verdict(a.load.batch.verdict.Rows+int64(rows), "")
	}
}

// noteDecline keeps small batches from paying for the same answer again.
func (a *attempt) noteDecline(decline *reason.Decline) {
	if a.load.batch == nil {
		return
	}
	a.conn.countBatch(a.load.rows)
	if a.load.batch.keyless = decline.NothingToGain() && !a.engine.InRun(); !a.load.batch.keyless && decline.Code != reason.ProtocolState.Code {
		a.load.batch.notBefore = time.Now().Add(ineligibleFor)
	}
}

func (a *attempt) sharesVerdict() bool { return a.load.batch != nil && a.trace == a.load.batch.trace }

func (c *connection) finishVerdicts() {
	for _, table := range c.batches.tables {
		if table.trace != nil {
			table.trace.Finish(table.verdict)
			table.trace, table.verdict = nil, telemetry.Verdict{}
		}
	}
}
