package telemetry

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"

	"pgsluice/internal/observe"
	"pgsluice/internal/sqlscan"
)

// ConnInfo names a logged-in connection.
type ConnInfo struct {
	PID                         uint32 // the server's process
	User, Database, Application string
	ClientAddr, ServerAddr      string
}

// What the relay reports to a Conn, which is its observe.Observer.
type (
	Query     = observe.Query
	Execution = observe.Execution
)

type statementEvent struct {
	Execution
	conn  *ConnInfo
	waits *waitLog // nil if none was sampled
}

// Conn records one connection. It is safe for concurrent use, and the methods
// of a nil Conn do nothing.
type Conn struct {
	recorder  *Recorder
	id        uint64
	connected time.Time
	info      atomic.Pointer[ConnInfo] // never changed in place
	database  uint64                   // hash of info.Database

	onManyRows func(Target)

	mu       sync.Mutex // guards the rest
	activity activity
	loads    []*Load // started and not finished
	ledger   ledger
	sampled  sampled
	held     []*Held
	closed   bool
}

var databaseSeed = maphash.MakeSeed()

// Open starts to record a connection.
func (r *Recorder) Open(info ConnInfo) *Conn {
	for _, name := range []*string{&info.User, &info.Database, &info.Application, &info.ClientAddr, &info.ServerAddr} {
		*name = printable(*name, maxNameBytes)
	}
	c := &Conn{recorder: r, id: r.opened.Add(1), connected: time.Now(), database: maphash.String(databaseSeed, info.Database)}
	c.info.Store(&info)
	c.activity.since, c.ledger.history = c.connected, &r.history
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conns[c] = struct{}{}
	return c
}

// SetApplication follows a change of application_name. Only one goroutine may call it at a time.
func (c *Conn) SetApplication(name string) {
	if c == nil {
		return
	}
	info := *c.info.Load()
	info.Application = printable(name, maxNameBytes)
	c.info.Store(&info)
}

// Close ends the connection's transaction, and any load that has no verdict yet.
func (c *Conn) Close() {
	if c == nil {
		return
	}
	c.mu.Lock()
	unfinished, held := slices.Clone(c.loads), slices.Clone(c.held)
	c.closed = true
	// The server rolls back, unless it was sent a commit whose answer never came.
	if c.activity.state == StateIdle || c.activity.state == StateFailed {
		c.ledger.cause = cmp.Or(c.ledger.cause, noCommit)
		c.ledger.end(FateRolledBack)
	} else {
		c.ledger.end(FateUnknown)
	}
	c.endTransaction(time.Now())
	c.mu.Unlock()
	for _, l := range unfinished {
		v := Verdict{Detail: "the connection ended during the load", Rows: l.rows.Load(), SQLState: pgerrcode.ConnectionFailure}
		l.end(OutcomeInterrupted, v, false).Release(Verdict{})
	}
	for _, h := range held {
		if !h.tentative {
			h.Release(Verdict{})
		}
	}
	c.recorder.mu.Lock()
	defer c.recorder.mu.Unlock()
	delete(c.recorder.conns, c)
}

// Tracing reports whether statements are recorded, so that the relay can
// spare itself the clock when they are not.
func (c *Conn) Tracing() bool {
	return c != nil && !c.recorder.config.NoStatementTracing
}

// Identify finds the group of a statement. It does not keep sql, and
// allocates only for a group that it has not seen.
func (c *Conn) Identify(sql []byte, standardStrings bool) Query {
	if !c.Tracing() {
		return Query{}
	}
	r := c.recorder
	key := groupKey{hash: sqlscan.Hash(sql, standardStrings), database: c.database}
	g := r.groups.find(key)
	if g == nil {
		text := sqlscan.Normalize(sql, standardStrings, maxStatementBytes)
		g = r.groups.admit(&group{
			key: key, text: printable(text, 2*maxStatementBytes), database: c.info.Load().Database,
			plausible: operationName(strings.TrimLeft(text, "(")) != "" && sqlscan.Plausible(sql, standardStrings),
			targets:   r.readTargets(sql, standardStrings),
		})
	}
	q := Query{Group: g}
	if r.spans != nil {
		q.Parent = findTraceParent(sql, standardStrings)
	}
	return q
}

// Record counts a finished statement. It never waits for output, and allocates
// only for a new user or application of the group, or for sampled waits.
func (c *Conn) Record(e Execution) {
	if !c.Tracing() {
		return
	}
	if e.SQLState != "" {
		e.Rows = 0 // whatever it had changed is undone
	}
	r, info, waits := c.recorder, c.info.Load(), c.takeWaits(&e)
	r.total.add(&e)
	if g, known := e.Query.Group.(*group); known {
		if !g.learn(e.SQLState) {
			r.groups.remove(g)
			g = c.unparsedGroup()
			e.Query.Group = g
		}
		r.groups.current(g).add(&e, info, waits)
	}
	if slow := r.config.SlowStatement; slow > 0 && e.Duration() >= slow {
		r.slow.push(statementEvent{e, info, waits})
	}
	if r.spans != nil {
		r.spans.statements.push(statementEvent{e, info, waits})
	}
}

// locked calls f under c.mu, unless c is nil.
func (c *Conn) locked(f func()) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		f()
	}
}
