package bulk

import (
	"bytes"
	"sync/atomic"
	"time"

	"pgsluice/internal/link"
	"pgsluice/internal/sqlscan"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/verdict"
	"pgsluice/internal/worth"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

const (
	maxShapes = 256 // per connection

	// trickleRows sent in small statements earn a verdict that suggests batching.
	trickleRows  = 2000
	maxTableText = 256
)

// shape is a normalised statement on one connection. It watches the runs that are forwarded as small, to learn their size.
type shape struct {
	connection *connection
	learned    *worth.Shape
	query      telemetry.Query
	kind       string
	table      statement.TableRef
	asParent   *reason.Decline // see explainParent

	reason atomic.Pointer[reason.Decline] // for a run that proves large
	took   time.Duration                  // by the run being answered
}

func (c *connection) identify(l *load) {
	if l.prepared == nil {
		l.query = c.session.IdentifyQuery(l.sql)
		l.shape = c.shapeOf(l.query, l.sql, &l.outline)
		return
	}
	p := loadOf(l.prepared)
	if l.query = l.prepared.Query; p.shape == nil {
		p.shape = c.shapeOf(l.query, l.sql, &l.outline)
	}
	l.shape = p.shape
}

func (c *connection) shapeOf(query telemetry.Query, sql []byte, o *statement.Outline) *shape {
	s, hash := c.session, query.Hash()
	if hash == 0 { // tracing is off
		hash = sqlscan.Hash(sql, s.Settings().StandardStrings)
	}
	known, found := c.shapes.Get(hash)
	if !found {
		known = &shape{connection: c, query: query, kind: kindOf(o.Verb), table: o.TableRef(sql)}
		known.learned = c.policy.Shape(s.Config.Database+"\x00"+s.Config.User, hash, known.table.Text, o.Verb == statement.Copy || isBatch(o))
		c.shapes.Add(hash, known)
	}
	return known
}

// mayPay guesses at a statement that is not yet at the head of the client's stream.
func (c *connection) mayPay(sql []byte, o *statement.Outline, rows int) bool {
	if rows != statement.UnknownRows && rows < c.config.MinRows {
		return false
	}
	l := sizeOf(c.shapeOf(c.session.Identify(sql), sql, o), o, rows, len(sql))
	if o.Verb == statement.Delete {
		return c.account.DeleteMayPay(&l)
	}
	return c.account.MayPay(&l)
}

// Done implements link.Watcher.
func (s *shape) Done(outcome link.Outcome) {
	if outcome.Skipped || outcome.SQLState != "" {
		return
	}
	c := s.connection
	if c.account.Ran(s.learned, outcome.Rows); outcome.Rows >= int64(c.config.MinRows) {
		c.verdicts.Give(verdict.Finished{Query: s.query, Kind: s.kind, Table: s.table, Took: s.took, Rows: outcome.Rows, Decline: s.reason.Load()})
	}
}

// Completed implements link.Meter.
func (s *shape) Completed([]byte) {}

// Took implements link.Meter.
func (s *shape) Took(d time.Duration) { s.took = d }

// trickle counts the rows of consecutive small INSERTs into one table.
type trickle struct {
	table []byte
	rows  int
}

// passSmall leaves listed rows to be forwarded, and gives one verdict for a load that arrives a few rows at a time.
func (c *connection) passSmall(l *load) {
	c.endQuestions(l)
	if l.prepared != nil {
		c.passUntil = c.session.Client.Position() + int64(l.size)
	}
	t := &c.trickle
	if table := l.outline.Table(l.sql); !bytes.Equal(table, t.table) {
		t.table, t.rows = append(t.table[:0], table[:min(len(table), maxTableText)]...), 0
	}
	before := t.rows
	if t.rows += l.rows; before < trickleRows && t.rows >= trickleRows {
		c.verdicts.Give(verdict.Finished{
			Query: c.session.Identify(l.sql), Kind: "insert", Table: l.outline.TableRef(l.sql), Rows: int64(t.rows),
			Decline: reason.BelowMinRows.Because("these rows came in many small statements"),
		})
	}
}
