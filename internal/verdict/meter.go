package verdict

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"time"

	"pgsluice/internal/link"
	"pgsluice/internal/observe"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

const (
	maxWrites = 32  // distinct ones in a script
	maxSteps  = 128 // the rest of a script is known by its tags alone

	// uncountedTime marks as bulk a write whose rows no tag counts.
	uncountedTime = 100 * time.Millisecond
)

// meter gives the verdicts of a statement or a script that is only watched. It
// serves every run of one text: the server answers them one at a time, on its goroutine.
type meter struct {
	conn   *Conn
	query  telemetry.Query
	writes []meteredWrite
	steps  []step
	script bool
	// reason is for a write whose own form is no obstacle.
	reason *reason.Reason

	// Of the run being answered.
	completed int // statements
	took      time.Duration
	unnamed   [len(countedKinds)]int64 // rows that belong to no known write
}

type meteredWrite struct {
	write  statement.Write
	listed int64 // rows in the text, if it is Nested
	speaks bool  // it is the first in its WITH that stores rows, and has the verdict for them all

	ran  bool
	rows int64
}

// step is consecutive statements of a script that make the same write.
type step struct{ first, last, write int }

// countedKinds are the writes that a tag alone identifies. COPY's tag does not give its direction.
var countedKinds = [...]string{"insert", "update", "merge"}

// newMeter reads a text. Its row lists count only if the meter will serve no other text of the same shape.
func (c *Conn) newMeter(query telemetry.Query, sql []byte, whole, ownText bool) link.Watcher {
	settings, why := c.session.Settings(), reason.StatementShape
	if !whole {
		why = reason.TooLarge
	}
	if !settings.ASCIISafe() {
		why = reason.UnsafeEncoding
	}
	legible := c.session.Legible(sql)
	var writes []meteredWrite
	var steps []step
	spokenFor := -1
	statements := statement.ReadWrites(legible, settings.StandardStrings, func(statement int, w statement.Write, rows int) {
		i := slices.IndexFunc(writes, func(known meteredWrite) bool { return known.write == w })
		if i < 0 && len(writes) < maxWrites {
			i, writes = len(writes), append(writes, meteredWrite{write: w})
		}
		switch last := len(steps) - 1; {
		case i < 0:
			return
		case last >= 0 && steps[last].write == i && steps[last].last >= statement-1:
			steps[last].last = statement
		case len(steps) < maxSteps:
			steps = append(steps, step{statement, statement, i})
		}
		if w.Nested && w.Kind != "delete" && spokenFor != statement {
			writes[i].speaks, spokenFor = true, statement
		}
		if w.Nested && ownText {
			writes[i].listed += int64(max(rows, 0))
		}
	})
	if len(writes) == 0 && (statements < 2 || whole && len(legible) == len(sql)) {
		return nil
	}
	if statements > 1 {
		why = reason.InScript
	}
	query.Parent = observe.TraceParent{} // it belongs to one run
	return &meter{conn: c, query: query, writes: writes, steps: steps, script: statements > 1, reason: why}
}

// Completed implements link.Meter.
func (m *meter) Completed(tag []byte) {
	verb, _, _ := bytes.Cut(tag, []byte(" "))
	rows, counted := wire.TagRows(tag), false
	for w := range m.writesOf(m.completed) {
		switch {
		case w.write.Nested && w.speaks && string(verb) == "SELECT":
			w.ran, w.rows = true, w.rows+rows // it may well return a row for each that it wrote
		case w.write.Nested:
			w.ran = true
		case bytes.EqualFold(verb, []byte(w.write.Kind)):
			w.ran, w.rows, counted = true, w.rows+rows, true
		}
	}
	for i, kind := range countedKinds {
		if !counted && bytes.EqualFold(verb, []byte(kind)) {
			m.unnamed[i] += rows
		}
	}
	m.completed++
}

func (m *meter) writesOf(statement int) iter.Seq[*meteredWrite] {
	return func(yield func(*meteredWrite) bool) {
		for _, s := range m.steps {
			if s.first <= statement && statement <= s.last && !yield(&m.writes[s.write]) {
				return
			}
		}
	}
}

// Took implements link.Meter.
func (m *meter) Took(d time.Duration) { m.took = d }

// Done implements link.Watcher.
func (m *meter) Done(outcome link.Outcome) {
	if outcome.Skipped { // this may be the client's goroutine
		return
	}
	if outcome.SQLState != "" {
		for w := range m.writesOf(m.completed) {
			w.ran = true
		}
	}
	run := Finished{Query: m.query, Took: m.took, sqlState: outcome.SQLState}
	for i := range m.writes {
		w := &m.writes[i]
		if w.ran {
			m.judge(w, run)
		}
		w.ran, w.rows = false, 0
	}
	for i, rows := range m.unnamed {
		if rows >= int64(m.conn.config.MinRows) {
			run.Kind, run.Rows, run.Decline = countedKinds[i], rows, m.reason.Because("")
			if !m.script && len(m.writes) == 1 && m.writes[0].write.Reason != nil {
				run.Decline.Reason = m.writes[0].write.Reason
			}
			m.conn.Give(run)
		}
	}
	m.completed, m.took, m.unnamed = 0, 0, [len(countedKinds)]int64{}
}

// judge gives a write its verdict, if it was large or slow enough to deserve one.
func (m *meter) judge(w *meteredWrite, f Finished) {
	config := m.conn.config
	f.Kind, f.Table, f.Rows = w.write.Kind, w.write.Table, w.rows
	slow, failed, minRows := m.took >= config.Slow, f.sqlState != "", int64(config.MinRows)
	why, detail := cmp.Or(w.write.Reason, m.reason), ""
	switch {
	case w.write.Kind == "execute": // its tag has told what it was
		return
	case w.write.Kind == "do" || w.write.Kind == "call":
		if !slow {
			return
		}
		if why = reason.OpaqueCall; m.script {
			detail = "the time is that of the whole script"
		}
	case w.write.Kind == "delete":
		if f, due := m.conn.judgeDelete(f, m.script || w.write.Nested, w.write.Nested); due {
			m.conn.Give(f)
		}
		return
	case w.write.Nested && w.listed >= minRows:
		f.Rows = w.listed
	case w.write.Nested && !w.speaks:
		return
	case w.write.Nested && f.Rows >= minRows:
		detail = "the rows are those that it returned"
	case f.Rows >= minRows:
	case w.write.Nested && m.took >= uncountedTime:
		f.Rows, detail = 0, "the server does not say how many rows it wrote"
	case !failed || !slow && m.reason != reason.TooLarge:
		return
	}
	f.Decline = why.Because(detail)
	m.conn.Give(f)
}
