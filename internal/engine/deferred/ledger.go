// Package deferred keeps a transaction's deferrable keys. They have two ends:
// they are proved just before they are due, or every row is handed back to Postgres.
package deferred

import (
	"slices"
	"strconv"
	"sync/atomic"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/check"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/keyset"
	"pgsluice/internal/link"
	"pgsluice/rewrite"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
)

// Further loads with deferrable keys are left to Postgres. From half of maxDebts on,
// a table's loads share a debt across savepoints, and are dropped only together.
const (
	maxDebts   = 64
	maxWriters = 4096
)

// Ledger belongs to the client's goroutine.
type Ledger struct {
	Modes Modes
	// InBlock says that the transaction is a block, so no Sync commits it.
	InBlock bool
	// RowVersions says that the connection has named ctid or xmin, so it may hold on to some.
	RowVersions bool

	debts       []*debt
	transaction uint64 // its id, which tells one transaction from the next where no message does
	writers     int
	settlements int

	// Set on the server's goroutine.
	rolledBack atomic.Bool // to a savepoint, since the last settlement
	savepoint  atomic.Bool // one was made after the first debt
}

// debt is the keys of some loads into one table. They are a superset: rows may have been changed or deleted since.
type debt struct {
	keys    *check.Keys
	facts   *catalog.Facts
	origin  Origin
	writers []uint64 // the subtransactions that stored its rows
	// places holds the rows' ctids, unless some came by COPY and must be searched for.
	places   *keyset.Ints
	search   bool
	lookedUp bool // some key seemed immediate
	// seen says that the client may hold the ctid or the xmin of a row as its settlement left it.
	seen bool
	// settled numbers the settlement that proved it or handed it back, or is 0.
	settled int
}

// Origin is where and how a load's rows were stored.
type Origin struct {
	transaction, writer uint64
	role, encoding      string
	layout              string // while it holds, so do the rows' ctids and writers
	armed               bool
}

// The newest id that a backend has locked is that of the subtransaction in which it has just written.
var originSQL = catalog.Qualified(`SELECT @txid_current_if_assigned(), (SELECT transactionid FROM @pg_lock_status()
		WHERE pid = @pg_backend_pid() AND mode = 'ExclusiveLock' AND transactionid IS NOT NULL ORDER BY @age(transactionid) LIMIT 1),
	@current_setting('role'), @current_setting('client_encoding'), EXISTS (SELECT FROM @pg_cursor() WHERE name = '` + string(driver.Deferred) + `'::@text), `)

// ReadOrigin is the statement that fills in o. It must follow the load's own.
func ReadOrigin(plan *rewrite.Plan, o *Origin) driver.Statement {
	return driver.Statement{SQL: originSQL + plan.LayoutSQL(), OnRow: func(row [][]byte) {
		transaction, _ := strconv.ParseUint(string(row[0]), 10, 64)
		writer, _ := strconv.ParseUint(string(row[1]), 10, 32)
		*o = Origin{
			transaction: transaction, writer: transaction + uint64(uint32(writer)-uint32(transaction)),
			role: string(row[2]), encoding: string(row[3]), armed: string(row[4]) == "t", layout: string(row[5]),
		}
	}}
}

// Keys returns what the gate needs to know. A debt that is settled counts, since a rollback can undo that.
func (l *Ledger) Keys() gate.Keys {
	switch {
	case len(l.debts) == 0:
		return gate.NoKeys
	case slices.ContainsFunc(l.debts, func(d *debt) bool { return d.lookedUp }):
		return gate.Proved
	}
	return gate.Owed
}

// Undoable reports that a rollback to a savepoint could keep rows, and undo their settlement. The server must be idle.
func (l *Ledger) Undoable() bool { return l.savepoint.Load() }

// Involves reports whether any of the names is that of a table with kept keys, or of a parent.
func (l *Ledger) Involves(names []string) bool {
	return slices.ContainsFunc(l.debts, func(d *debt) bool { return d.keys.Plan().Involves(names) })
}

// CommandDone takes the tag of each command that the client completes, on the server's goroutine.
func (l *Ledger) CommandDone(tag []byte) {
	switch string(tag) {
	case "SAVEPOINT":
		l.savepoint.Store(true)
	case "ROLLBACK":
		l.rolledBack.Store(true)
	}
}

// Drop forgets the debts of a transaction that is over.
func (l *Ledger) Drop() {
	for _, d := range l.debts {
		d.close()
	}
	l.debts, l.transaction, l.writers = nil, 0, 0
}

func (d *debt) close() {
	d.keys.Close()
	d.places.Close()
}

// Admit declines a load whose deferrable keys could not be kept.
func (l *Ledger) Admit(state link.State) *reason.Decline {
	switch {
	case l.Modes.unknown:
		return reason.UnknownConstraintMode.Because("")
	case l.Modes.switched:
		return reason.DeferredNoHandBack.Because("the transaction has switched triggers")
	case l.RowVersions:
		return reason.DeferredRowVersions.Because("the connection has named ctid or xmin")
	case len(l.debts) == maxDebts || l.writers == maxWriters:
		return reason.TooManyDeferred.Because("")
	case state.BlockInDoubt:
		return reason.UnknownBlock.Because("")
	}
	return nil
}

// Keep takes over a checked load's deferrable keys, under a tripwire. It reports whether there were any.
func (l *Ledger) Keep(c *check.Check, budget *keyset.Budget, origin *Origin, inBlock bool) (bool, error) {
	keys := c.Keys.Keepable()
	if keys == nil {
		return false, nil
	}
	if origin.transaction != l.transaction {
		l.Drop()
		l.transaction, l.InBlock = origin.transaction, inBlock
		l.savepoint.Store(false)
	}
	d := l.debtFor(keys, origin)
	if d.places == nil {
		d.facts, d.places = c.Facts, keyset.NewInts(budget)
	}
	if !slices.Contains(d.writers, origin.writer) {
		d.writers, l.writers = append(d.writers, origin.writer), l.writers+1
	}
	known, err := c.Keys.AddPlaces(d.places)
	if err == nil {
		err = d.keys.Take(c.Keys)
	}
	if err != nil {
		return true, c.Driver.FailWith(driver.StorageError(err))
	}
	immediate := func(key *checksql.Key) bool { return key.Deferrable && !l.Modes.Defers(key) }
	d.search, d.lookedUp = d.search || !known, d.lookedUp || slices.ContainsFunc(keys.Plan().Keys, immediate)
	if !origin.armed {
		origin.armed = true
		c.Driver.Arm(driver.Deferred)
	}
	return true, c.Driver.Drain()
}

func (l *Ledger) debtFor(keys *check.Keys, origin *Origin) *debt {
	for _, d := range slices.Backward(l.debts) {
		alike := d.settled == 0 && d.origin.role == origin.role && d.origin.encoding == origin.encoding && d.origin.layout == origin.layout && d.keys.CanTake(keys)
		if alike && (d.origin.writer == origin.writer || len(l.debts) >= maxDebts/2) {
			return d
		}
	}
	l.debts = append(l.debts, &debt{keys: keys, origin: *origin})
	return l.debts[len(l.debts)-1]
}
