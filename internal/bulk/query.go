package bulk

import (
	"bytes"
	"cmp"
	"unicode/utf8"

	"pgsluice/internal/engine"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// minRowsPerStatement is what each statement of a multi-statement Query must
// average to win back the cost of being sent on its own.
const minRowsPerStatement = 10

func (c *connection) findInQuery(h wire.Header, l *load) (bool, error) {
	body, whole, err := c.session.Inspect(h)
	sql, rest, terminated := wire.CutString(body)
	standardStrings := c.session.Settings().StandardStrings
	if *l = (load{header: h, sql: sql, whole: whole}); err != nil || whole && (!terminated || len(rest) > 0) {
		return false, err
	}
	if l.outline = statement.NextOutline(sql, standardStrings); l.outline.Verb == statement.NotALoad {
		return false, nil
	}
	l.count, l.rows, l.uniform = survey(sql, &l.outline, standardStrings, nil)
	if l.several = l.count > 1; !whole {
		l.rows = statement.UnknownRows
	}
	return true, nil
}

func (c *connection) eachIsSmall(statements, rows int) bool {
	return statements > 1 && rows/statements < min(minRowsPerStatement, c.config.MinRows)
}

func (c *connection) examineQuery(l *load) {
	settings := c.session.Settings()
	dialect := dialectOf(settings)
	switch {
	case !l.whole:
		l.decline = reason.TooLarge.Because("")
	case !settings.ASCIISafe():
		l.decline = reason.UnsafeEncoding.Because(settings.ClientEncoding)
	case !l.uniform:
		l.decline = reason.InScript.Because("")
	case c.eachIsSmall(l.count, l.rows):
		l.decline = reason.BelowMinRows.Because("each statement of the Query is small")
	case !survivesSplitting(l.sql, &l.outline, l.count, dialect):
		l.decline = reason.UnsafeEncoding.Because(settings.ClientEncoding)
	default:
		l.statements = nil
		survey(l.sql, &l.outline, settings.StandardStrings, &l.statements)
		if l.read, l.decline = statement.ReadLoad(l.statements, nil, dialect); l.decline == nil && l.read.Parameterised {
			l.decline = reason.QueryParameter.Because("")
		}
	}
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

// mustParseFirst reports that a question would take a snapshot which the Query, if it has a syntax error, would not.
// After a rollback to a savepoint, SET TRANSACTION would tell. Several statements cannot be parsed first, and are left alone.
func (c *connection) mustParseFirst(l *load) bool {
	return l.prepared == nil && l.whole && c.gate.classifier.saved && !c.gate.classifier.queried.Load()
}

// parseFirst forwards such a Query at once.
func (c *connection) parseFirst(l *load, q *engine.Inquiry) error {
	if c.mustParseFirst(l) {
		if objection, err := q.Parse(l.sql); err != nil {
			return err
		} else if isSyntaxError(objection) {
			c.session.Server.Send(wire.Sync, driver.Ignore)
			return cmp.Or(c.session.Pass(l.header, nil), errAnswered)
		}
	}
	c.gate.classifier.queried.Store(true)
	return nil
}
