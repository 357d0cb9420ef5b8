package engine

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
)

// maxDebts bounds a transaction's ledger. Further loads with deferred keys are left to Postgres.
const maxDebts = 64

// ledger holds the deferred keys of one transaction's loads, until Postgres would have checked them.
type ledger struct {
	debts       []*debt
	transaction string // its id, which tells one transaction from the next where no message does
	modes       modes

	// Set on the server's goroutine.
	inBlock    atomic.Bool // the transaction is a block, so no Sync commits it
	rolledBack atomic.Bool // to a savepoint, since the last settlement
	savepoint  atomic.Bool // one was made after the first debt, so a rollback can undo a check and keep its rows
	unarmed    atomic.Bool // tripwires were closed while keys were owed
}

// debt is the keys that loads into one table have left unchecked. They are a
// superset: rows may have been changed, deleted or rolled back since.
type debt struct {
	keys    *keys
	facts   *catalog.Facts
	context []string // the values of contextSettings when they were loaded
	// opened says that its sets have been read, and take no more keys.
	opened bool
	// checked says that nothing is owed at present. A rollback to a savepoint can undo that, along with the locks.
	checked bool
}

// outstanding reports a key that nothing but a tripwire yet stands for.
func (d *debt) outstanding() bool { return Occasion{}.concerns(d) }

// contextSettings decide who checks a key, and how its text is read. The order is that in which they must be set.
var contextSettings = []string{"session_authorization", "role", "client_encoding", "DateStyle", "TimeZone"}

// roleIn returns the current user under those settings.
func roleIn(context []string) string {
	if context[1] == "none" {
		return context[0]
	}
	return context[1]
}

var contextColumns = catalog.Qualified(`@txid_current_if_assigned(), @current_setting('` + strings.Join(contextSettings, `'), @current_setting('`) + `')`)

var tripwiresSQL = catalog.Qualified(`(SELECT @string_agg(name, ' ') FROM @pg_cursor() WHERE is_holdable)`)

// Owes reports whether the transaction may have deferred keys of the engine's.
func (c *Conn) Owes() bool { return len(c.ledger.debts) > 0 }

// OwesInBlock reports that the keys belong to a transaction block, which a Sync does not commit.
func (c *Conn) OwesInBlock() bool { return c.ledger.inBlock.Load() }

// ChecksCanBeUndone reports that a rollback to a savepoint could keep rows, and undo their check. The server must be idle.
func (c *Conn) ChecksCanBeUndone() bool { return c.Owes() && c.ledger.savepoint.Load() }

// EndTransaction drops what was kept for a transaction that is over.
func (c *Conn) EndTransaction() {
	c.ledger.dropDebts()
	c.ledger.modes = modes{}
}

// noteRollback makes every key owed again after a rollback to a savepoint.
func (l *ledger) noteRollback() {
	if l.rolledBack.Swap(false) {
		for _, d := range l.debts {
			d.checked = false
			for _, set := range d.keys.sets {
				set.handedOver = false
			}
		}
	}
}

func (l *ledger) dropDebts() {
	for _, d := range l.debts {
		d.keys.close()
	}
	l.debts, l.transaction = nil, ""
}

// admitDeferred declines a load whose deferrable keys could not be kept until the right moment.
func (b *Bracket) admitDeferred(state link.State) *reason.Decline {
	seemsImmediate := func(key *checksql.Key) bool { return key.Deferrable && !b.ledger.modes.defers(key) }
	switch {
	case !slices.ContainsFunc(b.plan.Keys, func(key *checksql.Key) bool { return key.Deferrable }):
	case b.ledger.modes.unknown || slices.ContainsFunc(b.plan.Keys, b.ledger.modes.mayDiffer):
		return reason.UnknownConstraintMode.Because("")
	case b.facts.RunsDynamicSQL != "" && !b.load.WholeTransaction && slices.ContainsFunc(b.plan.Keys, seemsImmediate):
		return reason.MaybeDeferred.Because(b.facts.RunsDynamicSQL)
	case len(b.ledger.debts) == maxDebts:
		return reason.TooManyDeferred.Because("")
	case state.BlockInDoubt:
		return reason.UnknownBlock.Because("")
	}
	return nil
}

// deferKeys moves the waiting sets to the ledger, and arms a tripwire that reads
// their table. The server then also refuses DDL on it, as it does with its own checks pending.
func (b *Bracket) deferKeys(facts *catalog.Facts, waiting []*keySet, context [][]byte) error {
	l, loaded := &b.ledger, b.keys
	if transaction := string(context[0]); transaction != l.transaction {
		l.dropDebts()
		l.transaction = transaction
		l.inBlock.Store(b.inBlock)
		l.savepoint.Store(false)
		l.unarmed.Store(false)
	}
	plan := loaded.plan.Only(func(key *checksql.Key) bool {
		return slices.ContainsFunc(waiting, func(s *keySet) bool { return s.Key == key })
	})
	fresh := &debt{keys: &keys{plan: plan, budget: loaded.budget, form: loaded.form}, facts: facts}
	for _, value := range context[1 : 1+len(contextSettings)] {
		fresh.context = append(fresh.context, string(value))
	}
	if i := slices.IndexFunc(l.debts, fresh.joins); i >= 0 {
		fresh = l.debts[i]
	} else {
		l.debts = append(l.debts, fresh)
	}
	if err := fresh.keys.takeOver(loaded, waiting); err != nil {
		return b.failWith(StorageError(err), LastResult)
	}
	if name := tripwireFor(plan.Target); !slices.Contains(strings.Fields(string(context[len(context)-1])), name) {
		b.arm(name, tripwireOn(plan.Target))
		return b.Wait()
	}
	return nil
}

// joins reports whether one debt can hold the keys of both.
func (d *debt) joins(other *debt) bool {
	ours, theirs := d.keys.plan, other.keys.plan
	return !other.opened && d.keys.form == other.keys.form && slices.Equal(d.context, other.context) && ours.Uneven == theirs.Uneven &&
		slices.EqualFunc(ours.Keys, theirs.Keys, func(a, b *checksql.Key) bool {
			return ours.Definition(a) == theirs.Definition(b) && maps.Equal(a.Leaves, b.Leaves)
		})
}
