package bulk

import (
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/script"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/internal/worth"
	"pgsluice/rewrite/statement"
)

// A batch is an INSERT … VALUES, or a pipeline of them, inside a transaction
// block. It is weighed ahead of the gate, since the bracket may stand for it.

func isBatch(o *statement.Outline) bool {
	return o.Verb == statement.Insert && o.Rows != statement.UnknownRows && !o.InWith()
}

// offerToRun gives a message to the standing bracket, if that is open or due.
// Any other load that it finds is left in c.found.
func (c *connection) offerToRun(h wire.Header) (handled bool, err error) {
	s, l := c.session, &c.found
	if h.Type != wire.Query && h.Type != wire.Bind || !c.inScript && s.Client.Position() < max(c.passUntil, c.offeredUntil) {
		return false, nil
	}
	if c.config.Observe || !c.gate.classifier.begun && !s.Server.State().InBlock {
		c.account.EndRun()
		return false, nil
	}
	found, err := c.find(h, l)
	c.looked = true
	defer func() {
		if !handled && l.size > 0 {
			c.offeredUntil = s.Client.Position() + int64(l.size)
		}
	}()
	inRun := c.engine.InRun() || c.account.InRun()
	if !found || !c.fitsRun(l) || !inRun && l.rows < min(worth.MinBatchRows, c.config.MinRows) {
		c.account.EndRun()
		return false, err
	}
	if script.NamesRowVersion(l.sql, s.Settings().StandardStrings) { // the gate must see it
		return false, nil
	}
	if err := c.weigh(l, true); err != nil {
		return true, err
	}
	if l.step != worth.Stand {
		c.account.Batch(&l.worth, false)
		return false, nil
	}
	return c.follow(l)
}

func (c *connection) fitsRun(l *load) bool {
	if l.prepared != nil {
		return isBatch(&l.outline) && l.first.size > 0
	}
	return isBatch(&l.outline) && l.whole && l.uniform && !c.eachIsSmall(l.count, l.rows)
}

// classOfBatch says whether another Parse has come between the batch's own and its Bind.
func (c *connection) classOfBatch(l *load) gate.Message {
	if l.prepared != nil && c.session.ParsedLast(l.prepared) {
		return gate.ParsedBatch
	}
	return gate.Batch
}

const maxBatchVerdicts = 64

// batchVerdict is shared by a run's small batches into one table.
type batchVerdict struct {
	trace   *telemetry.Load
	verdict telemetry.Verdict
}

func (c *connection) batchVerdictOf(l *load) *batchVerdict {
	name := l.shape.table.Text
	if c.batchVerdicts[name] == nil {
		if len(c.batchVerdicts) == maxBatchVerdicts {
			c.finishVerdicts()
		}
		c.batchVerdicts[name] = &batchVerdict{}
	}
	return c.batchVerdicts[name]
}

func (a *attempt) sharesVerdict() bool { return a.load.batch != nil && a.trace == a.load.batch.trace }

func (c *connection) finishVerdicts() {
	for _, shared := range c.batchVerdicts {
		if shared.trace != nil {
			shared.trace.Finish(shared.verdict)
			*shared = batchVerdict{}
		}
	}
	clear(c.batchVerdicts)
}
