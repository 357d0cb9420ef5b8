package bulk

import (
	"bytes"
	"unicode/utf8"

	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// minRowsPerStatement is what each statement of a multi-statement Query must
// average to win back the cost of being sent on its own.
const minRowsPerStatement = 10

// load is a bulk statement, or several, at the head of the client's stream. None of it is consumed yet.
type load struct {
	header     wire.Header
	kind       string
	table      statement.TableRef
	query      telemetry.Query
	statements []statement.Statement
	rows       int      // or statement.UnknownRows
	history    *history // nil unless the size is unknown or the load is a candidate

	// read is nil if decline is set, which the text or the messages alone have decided.
	read    *statement.Load
	decline *reason.Decline

	several bool
	// syncFollows says that the client has sent a Sync straight after the one execution.
	syncFollows bool
	batch       *batchTable // nil unless the bracket is to stand afterwards
}

func kindOf(verb statement.Verb) string {
	return [...]string{statement.Insert: "insert", statement.Update: "update", statement.Copy: "copy", statement.Merge: "merge", statement.Delete: "delete"}[verb]
}

func (c *connection) interceptQuery(h wire.Header) (handled bool, err error) {
	s := c.session
	body, whole, err := s.Inspect(h)
	if err != nil {
		return false, err
	}
	sql, rest, terminated := wire.CutString(body)
	settings := s.Settings()
	first := statement.NextOutline(sql, settings.StandardStrings)
	if c.passesOver(&first) || whole && (!terminated || len(rest) > 0) {
		return false, nil
	}

	count, rows, uniform := survey(sql, &first, settings.StandardStrings, nil)
	threshold := c.threshold(sql, &first)
	if c.batches.trying && (threshold == notABatch || !whole || !uniform || rows < threshold || count > 1 && rows/count < min(minRowsPerStatement, threshold)) {
		return false, nil
	}
	if whole && rows != statement.UnknownRows && rows < threshold {
		c.noteSmall(sql, &first, rows)
		return false, nil
	}
	query := s.Identify(sql)
	watcher := c.watcher(query, sql, &first)
	if whole && rows == statement.UnknownRows && !c.mayBeLarge(watcher.history, &first, h.Size) {
		return true, s.Pass(h, watcher)
	}

	l := &load{
		header: h, kind: kindOf(first.Verb), table: watcher.table, query: query,
		rows: rows, history: watcher.history, several: count > 1,
	}
	if c.batches.trying {
		l.batch = c.batches.table(first.Table(sql))
	}
	dialect := dialectOf(settings)
	switch {
	case !whole:
		l.rows, l.decline = statement.UnknownRows, reason.TooLarge.Because("")
	case !settings.ASCIISafe():
		l.decline = reason.UnsafeEncoding.Because(settings.ClientEncoding)
	case !uniform:
		l.decline = reason.InScript.Because("")
	case count > 1 && rows/count < min(minRowsPerStatement, threshold):
		l.decline = reason.BelowMinRows.Because("each statement of the Query is small")
	case !survivesSplitting(sql, &first, count, dialect):
		l.decline = reason.UnsafeEncoding.Because(settings.ClientEncoding)
	default:
		survey(sql, &first, settings.StandardStrings, &l.statements)
		if l.read, l.decline = statement.ReadLoad(l.statements, nil, dialect); l.decline == nil && l.read.Parameterised {
			l.decline = reason.QueryParameter.Because("")
		}
	}
	return true, c.try(l, func(a *attempt) adapter { return &queryAdapter{at: a, text: sql} })
}

// survey counts a Query's statements and rows. Several are uniform if all are
// INSERT … VALUES into one table; if not, rows is the first one's. It appends the statements to into, unless that is nil.
func survey(sql []byte, first *statement.Outline, standardStrings bool, into *[]statement.Statement) (count, rows int, uniform bool) {
	table := first.Table(sql)
	for o := *first; !o.Empty(); o = statement.NextOutline(sql, standardStrings) {
		count++
		if count > 1 && (o.Verb != statement.Insert || o.Rows < 0 || rows < 0 || !bytes.Equal(o.Table(sql), table)) {
			return count, first.Rows, false
		}
		rows += o.Rows
		if into != nil {
			*into = append(*into, statement.Statement{SQL: sql[:o.Next], Outline: o})
		}
		sql = sql[o.Next:]
	}
	return count, rows, true
}

// survivesSplitting reports whether a Query fails or succeeds alike, with the
// same positions, once it is cut into statements and its tail is dropped.
func survivesSplitting(sql []byte, first *statement.Outline, count int, dialect statement.Dialect) bool {
	switch {
	case dialect.Unicode():
		return utf8.Valid(sql)
	case count > 1:
		return statement.IsASCII(sql)
	}
	return statement.IsASCII(sql[:first.TableStart()]) && statement.IsASCII(sql[first.End:])
}
