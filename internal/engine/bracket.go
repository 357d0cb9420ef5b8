package engine

import (
	"slices"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/check"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// Load describes a bulk statement, or several that may share a check.
type Load struct {
	// Read is nil if Decline is set, which the text or the messages alone have decided.
	Read    *statement.Load
	Decline *reason.Decline
	First   *statement.Statement
	// WholeTransaction says that it is one statement, that a commit follows, and that nothing came before.
	WholeTransaction bool
	// CommitFollows says that the Source will commit it without another message of the client's.
	CommitFollows bool
	// Batch says that the bracket is to stand afterwards. A transaction block must be open.
	Batch bool
	// Long says that it may run long enough for DDL to be likely meanwhile.
	Long bool

	Source Source
	Trace  check.Tracer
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
}

// obligation is work that Postgres's triggers would have done for the load's rows.
type obligation interface {
	// addRow takes the plan's hidden columns of one row, in binary, on the server's goroutine.
	addRow(mark driver.Mark, hidden [][]byte)
	// discharge does that work. The load's statements are queued, and may be unanswered.
	discharge() error
	// spared counts the queries that Postgres would have run.
	spared() int64
	close()
}

// Bracket is one load's passage through the server: Guard, then Run, and Abort
// if either gave a *driver.Failure. Any other error must end the connection.
//
// While an obligation is open nothing can commit: the gate forbids it, and the server refuses it at the tripwire.
type Bracket struct {
	Driver *driver.Driver
	// HandedBack says that Run has left the load's checks to Postgres after all.
	HandedBack bool

	conn  *Conn
	load  Load
	phase phase

	// Set by the guard.
	inBlock   bool
	facts     *catalog.Facts
	plan      *rewrite.Plan
	terms     rewrite.Terms
	admission *admission // nil unless the bracket is to stand

	switchedOff bool
	obligations []obligation
	discharged  int
	parents     *parentCheck // nil for a DELETE
	children    *childCheck  // nil for any other load

	// Counted by the Source, on the server's goroutine.
	statements, rows int64
}

// Begin returns the Bracket for a load. The server must have answered everything
// earlier, so that no pooler can give it to another client. The caller must Free it.
func (c *Conn) Begin(load Load) *Bracket {
	if load.Read != nil {
		load.Read.Lookup.Vouched = c.engine.config.Vouched
	}
	return &Bracket{Driver: driver.New(c.link), conn: c, load: load, phase: guarding}
}

// Run stores an admitted load and discharges its obligations. If it returns nil, the transaction may go on, or commit.
// After an *Undone it is as if the guard had declined.
func (b *Bracket) Run() error {
	defer b.conn.link.WatchClient(b.conn.environment.ClientCheckInterval)()
	b.open()
	if err := b.store(); err != nil {
		return b.retreat(err)
	}
	if err := b.discharge(); err != nil {
		return b.retreat(err)
	}
	b.release()
	return b.settleEarly()
}

func (b *Bracket) open() {
	b.phase.enter(storing)
	b.load.Trace.Phase("insert", "")
	if b.children != nil {
		b.children.begin()
		b.obligations = []obligation{b.children}
	} else {
		b.parents = newParentCheck(b)
		b.obligations = []obligation{b.parents}
	}
	if !b.conn.triggers.Off() {
		if !b.plan.Freezes() {
			b.Driver.Arm(driver.Unchecked)
		}
		b.Driver.Switch(&b.conn.environment, driver.Replica)
	}
	b.switchedOff, b.conn.triggers = true, gate.InBracket
	if b.admission != nil {
		b.Driver.Prepared = b.conn.run.prepared()
	}
}

func (b *Bracket) store() error {
	if err := b.load.Source.Store(); err != nil {
		return err
	}
	if b.plan.Freezes() { // the server refuses that under an open cursor
		b.Driver.Arm(driver.Unchecked)
	}
	return nil
}

func (b *Bracket) discharge() error {
	b.phase.enter(checking)
	for _, o := range b.obligations {
		if err := o.discharge(); err != nil {
			return err
		}
		b.discharged++
	}
	if b.admission == nil {
		b.switchOn()
	}
	if err := b.Driver.Drain(); err != nil {
		return err
	}
	if b.Driver.Cancelled() {
		return b.Driver.FailWith(wire.Cancelled)
	}
	return nil
}

// switchOn is explicit. Left to COMMIT, deferred triggers would run with keys off.
func (b *Bracket) switchOn() {
	if b.switchedOff {
		b.switchedOff = false
		b.Driver.Switch(&b.conn.environment, b.conn.environment.ReplicationRole)
	}
}

func (b *Bracket) release() {
	if b.discharged != len(b.obligations) {
		panic("a bracket cannot be released with an obligation open")
	}
	b.phase.enter(released)
	switch {
	case b.switchedOff:
		b.conn.triggers = gate.Standing
		return
	case b.admission != nil:
		b.conn.triggers = gate.Resting
	default:
		b.conn.triggers = gate.On
	}
	b.Driver.Disarm(driver.Unchecked)
}

// settleEarly ends the wait of keys that no message of the client's will bring to the gate in time.
func (b *Bracket) settleEarly() error {
	undecided := b.parents != nil && b.parents.check.Undecided
	if b.conn.ledger.Keys() == gate.NoKeys || !undecided && !b.load.CommitFollows {
		return nil
	}
	handedBack, err := b.conn.settle(b.Driver, !undecided)
	b.HandedBack = slices.Contains(handedBack, b.Table())
	return err
}

// steps starts the time that an obligation may take. Several statements had a timeout each.
func (b *Bracket) steps() *driver.Steps {
	return b.Driver.Steps(&b.conn.environment, b.conn.environment.StatementTimeout*time.Duration(max(1, b.statements)))
}

// Abort fails the transaction, unless the server has. That undoes the rows and
// the switch together. The server is left skipping all up to the next Sync.
func (b *Bracket) Abort() error {
	if err := b.Driver.FailTransaction(); err != nil {
		return err
	}
	b.conn.forfeitRun()
	b.phase.enter(failed)
	return nil
}

// Free gives back the bracket's memory and files.
func (b *Bracket) Free() {
	if b.phase == storing || b.phase == checking {
		b.conn.link.Abandon() // the connection is lost or there was a panic, and a handler may still be running
	}
	for _, o := range b.obligations {
		o.close()
	}
}

// Plan returns the plan that the guard has admitted.
func (b *Bracket) Plan() *rewrite.Plan { return b.plan }

// MayMerge reports whether the load's rows may go as a COPY, which does not say where it has put rows that may have to be handed back.
func (b *Bracket) MayMerge() bool {
	return !b.KeepsKeys() && rewrite.MayMerge(b.conn.environment, b.terms)
}

// Table returns the target's full name, or "" if the catalogs have not given it.
func (b *Bracket) Table() string {
	if b.facts == nil || b.facts.Target == nil {
		return ""
	}
	return b.facts.Target.String()
}

// KeysPerRow returns the keys that Postgres checks for each row of the load. All is -1 if that is not known.
func (b *Bracket) KeysPerRow() rewrite.RowKeys {
	if b.Table() == "" || b.load.Read.Verb == statement.Delete {
		return rewrite.RowKeys{All: -1}
	}
	return rewrite.KeysPerRow(b.load.Read, b.facts)
}

// Ran reports whether the load's statements were sent.
func (b *Bracket) Ran() bool { return b.obligations != nil }

// Checks returns how many queries the load has spared Postgres.
func (b *Bracket) Checks() (spared int64) {
	for _, o := range b.obligations {
		spared += o.spared()
	}
	return spared
}

// Toil returns the time that went on searching the table for a COPY's rows, and the keys that were looked up one by one. It is not for a DELETE.
func (b *Bracket) Toil() (scanned time.Duration, singly int64) {
	return b.parents.check.Scanned, b.parents.check.Singly
}

// AddRow takes the plan's hidden columns of one row, in binary. A Failure for that row will carry the mark.
func (b *Bracket) AddRow(mark driver.Mark, hidden [][]byte) {
	for _, o := range b.obligations {
		o.addRow(mark, hidden)
	}
}

// Keys takes the rows of a Source that sends them as COPY data.
func (b *Bracket) Keys() *check.Keys { return b.parents.keys }

// KeepsKeys reports that the ledger will take some of the load's keys.
func (b *Bracket) KeepsKeys() bool { return b.plan.Deferrable() && !b.load.WholeTransaction }

// KeysComplete says that Keys has had every row, and that no reply will give another. The check then does not wait for the replies.
func (b *Bracket) KeysComplete() { b.parents.keysComplete = true }

// AddStatements counts statements of the client's that have been run, or turned into a COPY.
func (b *Bracket) AddStatements(n int64) { b.statements += n }

// AddStored takes a number of rows that were stored, by the server's count.
func (b *Bracket) AddStored(rows int64) { b.rows += rows }
