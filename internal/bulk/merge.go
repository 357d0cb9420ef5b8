package bulk

import (
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// A pipeline's plain one-row INSERTs go to the server as one COPY, which spares
// it a Bind and an Execute for each. The client still gets each one's replies.

// merger turns executions into COPY data.
type merger struct {
	pipeline *pipelineAdapter
	copy     *rewrite.RowCopy
	// rest is how many executions go singly before the next try, since too few in a row could be merged.
	rest int

	rows []mergedRow
	data []byte
}

type mergedRow struct {
	parses, describes bool
	start             int // in the data
}

// newMerger returns nil if the statement cannot be merged. In a COPY the rows would share one statement_timeout.
func (p *pipelineAdapter) newMerger() *merger {
	if p.at.load.several && p.at.bracket.MayMerge() && p.at.engine.Environment().StatementTimeout == 0 {
		if rowCopy := p.at.bracket.Plan().AsCopy(&p.at.load.statements[0]); rowCopy != nil {
			return &merger{pipeline: p, copy: rowCopy}
		}
	}
	return nil
}

// storeNext merges the executions at the head of the client's stream, or reports false and consumes nothing.
func (m *merger) storeNext() (merged bool, err error) {
	if m == nil {
		return false, nil
	}
	if m.rest > 0 {
		m.rest--
		return false, nil
	}
	size, err := m.collect()
	if err != nil || len(m.rows) < minCopiedRows {
		m.rest = len(m.rows)
		return false, err
	}
	if m.pipeline.storedSingly { // their replies come first
		if err := m.pipeline.at.bracket.Driver.Wait(); err != nil {
			return false, err
		}
		m.pipeline.storedSingly = false
	}
	m.pipeline.at.merged = true
	m.pipeline.at.session.Client.Discard(size)
	m.pipeline.at.bracket.AddStatements(int64(len(m.rows)))
	return true, m.pipeline.at.sendCopy(m.copy, m.data, m.answer())
}

// collect fills rows and data, and returns the size of their messages.
func (m *merger) collect() (size int, err error) {
	m.rows, m.data = m.rows[:0], append(m.data[:0], copyHeader...)
	for len(m.rows) < maxCopiedRows && size < maxCopiedBytes {
		e, ok := m.pipeline.at.conn.executionAt(size, m.pipeline.prepared)
		if !ok || e.size > maxCopiedBytes { // the data is outside the memory budget
			break
		}
		t, err := m.pipeline.twinOf(e)
		if t == nil || err != nil || !t.accepts(e) {
			return size, err
		}
		row := mergedRow{parses: e.parses, describes: e.describes, start: len(m.data)}
		if m.data, ok = appendRow(m.data, e.bind, t.types, m.copy.Fields); !ok {
			break
		}
		m.rows, size = append(m.rows, row), size+e.size
	}
	return size, nil
}

// answer holds the replies that the rows will have earned, gives their keys to the check, and returns their marks.
func (m *merger) answer() []driver.Mark {
	marks, keys := make([]driver.Mark, len(m.rows)), newSentKeys(m.copy)
	for i, row := range m.rows {
		if row.parses {
			m.pipeline.at.replies.add(wire.ParseComplete)
		}
		m.pipeline.at.replies.add(wire.BindComplete)
		if row.describes {
			m.pipeline.at.replies.add(wire.NoData)
		}
		marks[i] = m.pipeline.at.replies.beginResult()
		m.pipeline.at.bracket.Keys().AddSent(marks[i], keys.of(m.data[row.start:]))
		m.pipeline.at.replies.addTag(oneRowTag)
	}
	m.pipeline.at.replies.rowsSeen += int64(len(m.rows))
	m.pipeline.at.trace.Progress(m.pipeline.at.replies.rowsSeen)
	return marks
}

var oneRowTag = insertTag(1)
