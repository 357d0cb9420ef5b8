package bulk

import (
	"bytes"
	"regexp"
	"time"

	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// A batch is an INSERT … VALUES, or a pipeline of them, inside a transaction
// block. This file decides when a run of batches is long enough for the bracket
// to stand, and takes the bracket down before any other message.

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
	// unvetted says that a statement was parsed which the guard has yet to see. Unless it comes next, the run is over.
	unvetted bool

	tables map[string]*batchTable // by their names as written
}

type batchTable struct {
	notBefore time.Time
	keyless   bool // worth a place in a run, but not a run of its own

	// Small batches share one verdict.
	trace   *telemetry.Load
	verdict telemetry.Verdict
}

// watchBatches comes before anything else is done with a message.
func (c *connection) watchBatches(h wire.Header) (handled bool, err error) {
	s, b, e := c.session, &c.batches, c.engine
	switch h.Type {
	case wire.Sync, wire.Flush:
		if err := e.ConfirmParse(s.State); err != nil {
			c.twins = nil
			c.finishVerdicts()
			return c.failMessage(h, err, false)
		}
		return false, nil
	case wire.Close, wire.Terminate:
		return false, nil
	case wire.Parse, wire.Describe:
		if !e.InRun() || (h.Type == wire.Describe || !b.unvetted) && c.preparesBatch(h) {
			return false, nil
		}
		if h.Type == wire.Parse && !b.unvetted { // it may be a new kind of batch
			b.unvetted = true
			return c.standDown(h)
		}
	case wire.Query, wire.Bind:
		if s.Client.Position() < c.passUntil {
			break
		}
		if !b.continued {
			c.endRun()
		}
		b.continued = false
		if b.unvetted && !c.bindsLastParsed(h) {
			if handled, err := c.leaveRun(h); handled || err != nil {
				return handled, err
			}
		}
		b.unvetted = false
		if e.InRun() || b.rows >= b.standAfter && s.State().InBlock && !c.config.Observe {
			b.trying = true
			handled, err = c.accelerate(h)
			b.trying = false
		}
	}
	if handled || err != nil || !e.InRun() {
		return handled, err
	}
	return c.leaveRun(h)
}

// leaveRun comes before a message that the server will run natively.
func (c *connection) leaveRun(h wire.Header) (handled bool, err error) {
	if handled, err = c.standDown(h); !c.engine.Standing() {
		c.engine.EndRun()
		c.closeTwins()
		c.finishVerdicts()
		if state := c.session.State(); h.Type == wire.FunctionCall && !handled && state.InBlock && state.Usable() {
			c.session.Send(wire.Sync, quietly) // Odyssey hangs up on a call that follows requests of ours without one
		}
	}
	return handled, err
}

func (c *connection) standDown(h wire.Header) (handled bool, err error) {
	if !c.engine.Standing() {
		return false, nil
	}
	state, err := c.session.Wait()
	if err != nil {
		return false, err
	}
	if handled, err = c.failMessage(h, c.engine.StandDown(state), false); !c.engine.InRun() {
		c.twins = nil
		c.finishVerdicts()
	}
	return handled, err
}

// preparesBatch reports a Parse of an admitted batch, or a Describe straight
// after one. Parsing anything else could run code, and would apply other rules, with triggers off.
func (c *connection) preparesBatch(h wire.Header) bool {
	s := c.session
	body, whole, err := s.Inspect(h)
	if err != nil || !whole {
		return false
	}
	if h.Type == wire.Describe {
		target, _, _ := wire.CutString(body)
		name, isStatement := bytes.CutPrefix(target, []byte("S"))
		st := s.Statement(name)
		return isStatement && st != nil && s.JustParsed(st)
	}
	parse, valid := wire.ViewParse(body)
	next := statement.Statement{SQL: parse.SQL, Outline: statement.NextOutline(parse.SQL, s.Settings().StandardStrings)}
	if !valid || !isBatch(&next.Outline) || !s.Settings().ASCIISafe() {
		return false
	}
	read, decline := statement.ReadLoad([]statement.Statement{next}, parse.Types, dialectOf(s.Settings()))
	return decline == nil && c.engine.MayParse(read, func() bool { return stringStart.Match(parse.SQL) })
}

var stringStart = regexp.MustCompile(`'|\$\D`)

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
	if a.rows == statement.UnknownRows {
		return
	}
	b, rows := &a.batches, int(a.replies.rows)
	if a.countBatch(max(rows, a.rows)); a.batch == nil {
		return
	}
	if b.stood {
		b.served += rows
	}
	b.stood = true
	if a.sharesVerdict() {
		a.batch.verdict = a.verdict(a.batch.verdict.Rows+int64(rows), "")
	}
}

// noteDecline keeps small batches from paying for the same answer again.
func (a *attempt) noteDecline(decline *reason.Decline) {
	if a.batch == nil {
		return
	}
	a.countBatch(a.rows)
	if a.batch.keyless = decline.NothingToGain() && !a.engine.InRun(); !a.batch.keyless && decline.Reason != reason.ProtocolState {
		a.batch.notBefore = time.Now().Add(ineligibleFor)
	}
}

func (a *attempt) sharesVerdict() bool { return a.batch != nil && a.trace == a.batch.trace }

func (c *connection) finishVerdicts() {
	for _, table := range c.batches.tables {
		if table.trace != nil {
			table.trace.Finish(table.verdict)
			table.trace, table.verdict = nil, telemetry.Verdict{}
		}
	}
}
