package telemetry

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"

	"pgsluice/internal/wire"
)

const (
	maxTables   = 2000
	otherTables = "(other tables)"

	// A table's keys are asked for when Postgres has inserted this many rows, unless they were read within keysLast.
	manyRows = 1000
	keysLast = time.Minute
)

// verb is what a statement did to its rows, by its command tag.
type verb uint8

const (
	inserted verb = iota
	updated
	deleted
	merged
)

var verbNames = [...]string{"inserted", "updated", "deleted", "merged"}

// verbOf takes any other kind of load for an insert.
func verbOf(kind string) verb { return verbsByKind[kind] }

var verbsByKind = map[string]verb{"update": updated, "delete": deleted, "merge": merged}

var countedFates = [...]string{FateUncommitted, FateCommitted, FateRolledBack, FateUnknown}

// Work is what an accelerated statement did to one table. A cascade has one for each table that it changed.
type Work struct {
	Table, Kind string
	Rows        int64
	Spared      int64         // the queries that Postgres would have run for its keys
	Saved       time.Duration // an estimate
	HandedBack  bool          // Postgres has run them after all
	SQLState    string        // if it failed, and so changed nothing
}

// Target is consecutive statements of a text that write to one table. They count from 0.
type Target struct {
	First, Last int
	Kind        string
	Table, SQL  string // its name as written: without quotes, and with them
}

// Description is what the catalogs say about a name in a statement.
type Description struct {
	Written, Table, Kind string
	Keys                 int // that Postgres checks for each row of that kind, or -1 if that is not known
	SavedPerCheck        time.Duration
}

// amount is some rows of one table and verb, by these measures.
type amount [measures]int64

const (
	allRows = iota
	acceleratedRows
	sparedChecks
	savedTime
	handedBackRows
	handedBackChecks
	measures
)

func (a *amount) add(b amount) {
	for i, n := range b {
		a[i] += n
	}
}

// handedBack is what an amount comes to once Postgres has made its checks after all.
func (a *amount) handedBack() amount {
	return amount{allRows: a[allRows], handedBackRows: a[handedBackRows] + a[acceleratedRows], handedBackChecks: a[handedBackChecks] + a[sparedChecks]}
}

type counter [measures]atomic.Int64

func (c *counter) add(a amount, sign int64) {
	for i, n := range a {
		if n != 0 {
			c[i].Add(sign * n)
		}
	}
}

func (c *counter) read() (a amount) {
	for i := range a {
		a[i] = c[i].Load()
	}
	return a
}

// rowKeys is what Postgres checks for each row.
type rowKeys struct {
	known         bool
	count         int64
	savedPerCheck time.Duration
}

type tableName struct{ database, table string }

// line counts the writes to a table under one spelling of its name.
type line struct {
	tableName
	counts [len(verbNames)][len(countedFates)]counter
	failed atomic.Int64
	cause  atomic.Pointer[string] // of the latest failure or rollback that had one

	undescribed atomic.Int64 // rows that Postgres has inserted since it was last asked for
	describedAt atomic.Int64 // in Unix nanoseconds

	// account.mu guards the rest.
	means     *line // of the full name
	ambiguous bool  // it has meant several tables
	keys      [len(verbNames)]rowKeys
}

func (l *line) settle(v verb, a amount, fate, cause string) {
	l.counts[v][slices.Index(countedFates[:], fate)].add(a, 1)
	l.counts[v][0].add(a, -1)
	if fate == FateRolledBack && cause != "" {
		l.cause.Store(new(cause))
	}
}

// wantsDescription takes rows that Postgres has inserted.
func (l *line) wantsDescription(rows int64) bool {
	if l.undescribed.Add(rows) < manyRows {
		return false
	}
	l.undescribed.Store(0)
	return time.Since(time.Unix(0, l.describedAt.Load())) > keysLast
}

// account counts every row that a command tag or an accelerator reports. It forgets nothing.
type account struct {
	mu    sync.RWMutex
	lines map[tableName]*line
}

func (a *account) line(database, table string) *line {
	name := tableName{database, table}
	a.mu.RLock()
	l := a.lines[name]
	a.mu.RUnlock()
	if l != nil {
		return l
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lines[name] == nil && len(a.lines) >= maxTables {
		name = tableName{table: otherTables}
	}
	if a.lines[name] == nil {
		a.lines[name] = &line{tableName: name}
	}
	return a.lines[name]
}

// target is a Target of a group. Its line is made on first use, so that text which never ran leaves no name.
type target struct {
	Target
	line atomic.Pointer[line]
}

func (r *Recorder) readTargets(sql []byte, standardStrings bool) []target {
	if r.config.Targets == nil {
		return nil
	}
	found := r.config.Targets(sql, standardStrings)
	targets := make([]target, len(found))
	for i, t := range found {
		targets[i].Target = t
	}
	return targets
}

// targetOf returns nil unless the nth statement of the text is known to write.
func targetOf(q Query, nth int) *target {
	if g, known := q.Group.(*group); known {
		for i := range g.targets {
			if t := &g.targets[i]; t.First <= nth && nth <= t.Last {
				return t
			}
		}
	}
	return nil
}

func (c *Conn) lineOf(t *target) *line {
	if t.line.Load() == nil {
		t.line.Store(c.line(t.Table))
	}
	return t.line.Load()
}

func (c *Conn) line(table string) *line {
	return c.recorder.account.line(c.info.Load().Database, printable(table, maxNameBytes))
}

var writingCommands = map[string]string{"INSERT": "insert", "UPDATE": "update", "DELETE": "delete", "MERGE": "merge", "COPY": "copy"}

// Completed counts the rows of a statement that Postgres ran by itself: the nth of its text.
func (c *Conn) Completed(q Query, nth int, tag []byte) {
	if !c.Tracing() {
		return
	}
	word, _, _ := bytes.Cut(tag, []byte(" "))
	kind := writingCommands[string(word)]
	rows := wire.TagRows(tag)
	if kind == "" || rows == 0 {
		return
	}
	switch t := targetOf(q, nth); {
	case t != nil && t.Kind == kind:
		l, v := c.lineOf(t), verbOf(kind)
		if c.count(l, v, amount{allRows: rows}); v == inserted && c.onManyRows != nil && l.wantsDescription(rows) {
			c.onManyRows(t.Target)
		}
	case kind != "copy": // whose tag does not give its direction
		c.count(c.line(""), verbOf(kind), amount{allRows: rows})
	}
}

// Failed notes an error from the server. Its code is empty unless the client is told of it, at the nth statement of the text.
func (c *Conn) Failed(q Query, nth int, sqlState string) {
	if c == nil {
		return
	}
	if sqlState == pgerrcode.InFailedSQLTransaction {
		sqlState = "" // the cause is an earlier error
	}
	var l *line
	if t := targetOf(q, nth); t != nil && sqlState != "" && !q.Group.(*group).doubts(sqlState) {
		l = c.lineOf(t)
	}
	c.fail(l, sqlState)
}

func (c *Conn) fail(l *line, sqlState string) {
	if l != nil {
		l.failed.Add(1)
		l.cause.Store(new(sqlState))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ledger.failed = true; sqlState != "" {
		c.ledger.cause = sqlState
	}
}

// Count adds an accelerated statement to the account. It must come before the reply that ends its transaction.
func (c *Conn) Count(w Work) {
	if !c.Tracing() {
		return
	}
	switch l, a := c.line(w.Table), (amount{allRows: w.Rows, acceleratedRows: w.Rows, sparedChecks: w.Spared, savedTime: int64(w.Saved)}); {
	case w.SQLState != "":
		c.fail(l, w.SQLState)
	case w.HandedBack:
		c.count(l, verbOf(w.Kind), a.handedBack())
	default:
		c.count(l, verbOf(w.Kind), a)
	}
}

// HandedBack notes that Postgres will check the keys of the rows that this transaction has stored in a table.
func (c *Conn) HandedBack(table string) {
	if c == nil {
		return
	}
	l := c.line(table)
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.ledger.open {
		switch u := &c.ledger.open[i]; {
		case u.line == l && u.verb != deleted:
			l.counts[u.verb][0].add(u.amount, -1)
			u.amount = u.handedBack()
			l.counts[u.verb][0].add(u.amount, 1)
		case u.report != nil && u.report.Outcome == OutcomeAccelerated && u.report.Table == l.table && u.report.Kind != "delete":
			c.recorder.history.mu.Lock()
			u.report.Detail = c.recorder.config.HandedBack.Detail
			c.recorder.history.mu.Unlock()
		}
	}
}

func (c *Conn) count(l *line, v verb, a amount) {
	l.counts[v][0].add(a, 1)
	c.locked(func() { c.ledger.follow(entry{line: l, verb: v, amount: a}) })
}

// OnManyRows names, before the connection is served, who is to Describe a table that has had many rows. It runs on the server's goroutine.
func (c *Conn) OnManyRows(ask func(Target)) {
	if c != nil {
		c.onManyRows = ask
	}
}

// Describe gives the account a table's full name, and its keys.
func (c *Conn) Describe(d Description) {
	if !c.Tracing() || d.Table == "" {
		return
	}
	a, v := &c.recorder.account, verbOf(d.Kind)
	written, full := c.line(d.Written), c.line(d.Table)
	a.mu.Lock()
	defer a.mu.Unlock()
	if written.table == otherTables || full.table == otherTables {
		return
	}
	if written != full {
		written.means, written.ambiguous = full, written.ambiguous || written.means != nil && written.means != full
	}
	if d.Keys > 0 || d.Keys == 0 && v != updated { // an update of other columns says nothing of the next
		keys := rowKeys{true, int64(d.Keys), d.SavedPerCheck}
		if old := full.keys[v]; old.count == keys.count { // the cheapest question does not see that a parent is partitioned
			keys.savedPerCheck = max(keys.savedPerCheck, old.savedPerCheck)
		}
		if full.keys[v] = keys; v == inserted {
			written.describedAt.Store(time.Now().UnixNano())
		}
	}
}
