package engine

import (
	"errors"
	"slices"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	stmt "pgsluice/rewrite/statement"
)

// Load describes a bulk statement, or several that may share a check.
type Load struct {
	// Read is nil if Decline is set, which the text or the messages alone have decided.
	Read    *stmt.Load
	Decline *reason.Decline
	First   *stmt.Statement
	// Identity is equal for runs of the same statement.
	Identity any
	// WholeTransaction says that a commit follows, and nothing came before.
	WholeTransaction bool
	// Rows is how many it has, or last had, or stmt.UnknownRows.
	Rows int64
	// Batch says that the bracket is to stand afterwards. A transaction block must be open.
	Batch bool
	// Long says that it may run long enough for DDL to be likely meanwhile.
	Long bool

	Source Source
	Trace  Tracer
	// OnNotice, which may be nil, takes the notices of deferred triggers that the check has to fire.
	OnNotice func(body []byte)
}

// Source is where a Load's statements come from.
type Source interface {
	// Accepts may decline a plan for the way that the load arrived.
	Accepts(*rewrite.Plan) *reason.Decline
	// Guarding may queue requests, to be answered along with the guard's.
	Guarding()
	// Restarted says that the guard has had to end the server's implicit transaction, which held nothing.
	Restarted()
	// Store queues the statements, and gives the Bracket each row and each count.
	Store() error
	// CommitFollows reports, after Store, that the client's next message commits the load.
	CommitFollows() bool
}

// Tracer is told of a load's progress. Any goroutine may call it.
type Tracer interface {
	Phase(name, constraint string)
	Keys(distinct int64)
}

// Bracket is one load's passage through the server: Guard, then Run, and Abort
// if either gave a *Failure. Any other error must end the connection.
//
// Between switching triggers off and the end of the check, nothing can commit.
// Three things see to that, each enough by itself: only a proof releases the
// bracket, the link refuses to send a commit, and the server refuses to make one.
type Bracket struct {
	*Conn
	*driver
	load  Load
	phase phase

	// Set by the guard.
	inBlock   bool
	facts     *catalog.Facts
	plan      *rewrite.Plan
	terms     rewrite.Terms
	admission *admission // nil unless the bracket is to stand

	// Filled by the Source, on the server's goroutine.
	keys             *keys
	statements, rows int64
	// foretold says that the keys were given ahead of the server's count, which has yet to match them.
	foretold bool

	// Read straight after the statements, if they are needed.
	fingerprinted bool
	fingerprint   string
	context       [][]byte
}

// Begin returns the Bracket for a load. The server must have answered everything
// earlier, so that no pooler can give it to another client. The caller must Free it.
func (c *Conn) Begin(load Load) *Bracket {
	if load.Read != nil {
		load.Read.Lookup.Vouched = c.config.Vouched
	}
	return &Bracket{Conn: c, driver: &driver{to: c.server}, load: load, phase: guarding}
}

// Run stores an admitted load and checks its keys. If it returns nil, the transaction may go on, or commit.
func (b *Bracket) Run() error {
	defer b.server.WatchClient(b.environment.ClientCheckInterval)()
	b.open()
	if err := b.store(); err != nil {
		return err
	}
	proof, err := b.check()
	if err != nil {
		return err
	}
	if b.Cancelled() {
		return b.failWith(wire.Cancelled, LastResult)
	}
	b.release(proof)
	return nil
}

func (b *Bracket) open() {
	b.phase.enter(storing)
	b.load.Trace.Phase("insert", "")
	b.keys = newKeys(b.plan, b.config.Budget)
	b.server.OweCheck()
	if !b.run.switchedOff {
		b.run.switchedOff = true
		if !b.plan.Freezes() {
			b.arm(tripwireName, tripwireSQL)
		}
		b.switchTo(&b.environment, "replica")
	}
	if b.admission != nil {
		b.keys.skipProved(b.admission.proved, b.ledger.modes.defers)
		if b.run.statements == nil {
			b.run.statements = keptStatements{}
		}
		b.kept = b.run.statements
	}
}

// switchOn is explicit. Left to COMMIT, deferred triggers would run with keys off.
func (b *Bracket) switchOn() {
	if b.run.switchedOff {
		b.run.switchedOff = false
		b.switchTo(&b.environment, b.environment.ReplicationRole)
	}
}

func (b *Bracket) store() error {
	if err := b.load.Source.Store(); err != nil {
		return err
	}
	if b.plan.Freezes() { // the server refuses that under an open cursor
		b.arm(tripwireName, tripwireSQL)
	}
	if b.admission == nil {
		b.switchOn()
	}
	// So that no lookup uses a name that is gone, or so that a batch of proved keys takes one round trip.
	if b.fingerprinted = b.load.Long || b.plan.HasEnumKey() || b.admission != nil && !b.admission.lookedUp; b.fingerprinted {
		b.queue(fingerprintOf(b.facts, func(now string) { b.fingerprint = now }))
	}
	if slices.ContainsFunc(b.plan.Keys, b.ledger.modes.defers) && !b.load.Source.CommitFollows() {
		b.queue(statement{sql: "SELECT " + contextColumns + ", " + tripwiresSQL, onRow: func(row [][]byte) { b.context = cloneValues(row) }})
	} else if b.foretold && !b.fingerprinted {
		return nil // the check's first wait will do for both
	}
	b.foretold = false
	return b.Wait()
}

// check proves the keys that are due, and leaves the deferred ones to the ledger.
func (b *Bracket) check() (proof, error) {
	b.phase.enter(checking)
	c := &check{
		driver: b.driver, engine: b.Engine, settings: &b.environment, trace: b.load.Trace, keys: b.keys, facts: b.facts, terms: b.terms,
		timeout:   b.environment.StatementTimeout * time.Duration(max(1, b.statements)),
		confirmed: b.fingerprinted, switchOn: b.switchOn, behindStore: b.foretold, onNotice: b.load.OnNotice,
	}
	if b.fingerprinted && b.fingerprint != b.facts.Changeable.Value {
		if _, err := c.revise(); err != nil {
			return proof{}, err
		}
	}
	var keep func([]*keySet) error
	if b.context != nil {
		keep = func(waiting []*keySet) error { return b.deferKeys(c.facts, waiting, b.context) }
	}
	proof, err := c.afterLoad(func() int64 { return b.rows }, b.ledger.modes.defers, keep)
	if err == nil && b.admission != nil {
		b.run.lastBatch, b.run.parsed = time.Now(), nil
		b.admission.remember(c, slices.DeleteFunc(b.keys.liveSets(), func(s *keySet) bool { return s.proved == nil }))
	}
	return proof, err
}

func (b *Bracket) release(p proof) {
	p.mustCover(b.keys)
	if b.run.switchedOff {
		b.phase.enter(standing)
		b.server.StandCheck()
		return
	}
	b.phase.enter(released)
	b.disarm(tripwireName)
	b.server.SettleCheck()
}

// abortSQL fails as it is parsed, and says why in the server's log.
const abortSQL = "SELECT 'pgsluice rolls this load back'::pg_catalog.int4"

var errNotAborted = errors.New("the server did not fail the transaction of a failed load")

// Abort fails the transaction, unless the server has. That undoes the rows and
// the switch together. The server is left skipping all up to the next Sync.
func (b *Bracket) Abort() error {
	if err := b.failTransaction(); err != nil {
		return err
	}
	b.forfeitRun()
	b.phase.enter(failed)
	return nil
}

// Free gives back the bracket's memory and files.
func (b *Bracket) Free() {
	if b.phase == storing || b.phase == checking {
		b.server.Abandon() // the connection is lost or there was a panic, and a handler may still be running
	}
	if b.keys != nil {
		b.keys.close()
	}
}

// Plan returns the plan that the guard has admitted.
func (b *Bracket) Plan() *rewrite.Plan { return b.plan }

// MergeLimit returns how many of the load's rows may go as one COPY, or 0.
func (b *Bracket) MergeLimit() int { return b.plan.MergeLimit(b.environment, b.terms) }

// Table returns the target's full name, or "" if the catalogs have not given it.
func (b *Bracket) Table() string {
	if b.facts == nil || b.facts.Target == nil {
		return ""
	}
	return b.facts.Target.String()
}

// Ran reports whether the load's statements were sent.
func (b *Bracket) Ran() bool { return b.keys != nil }

// Checks returns how many checks the load has spared Postgres.
func (b *Bracket) Checks() int64 { return b.keys.checks }

// AddRow takes the plan's stored columns of one row, in binary. A Failure for that row will carry the mark.
func (b *Bracket) AddRow(mark Mark, stored [][]byte) { b.keys.addStored(mark, stored) }

// AddSentRow is AddRow for a row that the Source has sent as COPY data. It takes the values of the plan's Columns.
func (b *Bracket) AddSentRow(mark Mark, values [][]byte) {
	b.keys.add(&row{values: values, mark: mark})
}

// RowsForetold says that AddSentRow has had every row, and that no reply will give another. The check then does not wait for the replies.
func (b *Bracket) RowsForetold() { b.foretold = true }

// AddCount takes the number of rows that one statement stored, by the server's count.
func (b *Bracket) AddCount(rows int64) {
	b.AddStatements(1)
	b.AddCopied(rows)
}

// AddStatements counts statements of the client's that the Source has turned into a COPY.
func (b *Bracket) AddStatements(n int64) { b.statements += n }

// AddCopied takes the number of rows that such a COPY stored, by the server's count.
func (b *Bracket) AddCopied(rows int64) { b.rows += rows }

// Quiet returns a handler for a request of the Source's own. An error fails the load.
func (b *Bracket) Quiet() link.Handler { return &statement{driver: b.driver} }
