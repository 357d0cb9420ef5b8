package engine

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
)

// Occasion is why deferred keys are checked.
type Occasion struct {
	// Due says that Postgres is about to check all of its own: at a commit, or
	// at SET CONSTRAINTS ALL IMMEDIATE. Otherwise it may or may not, so rows
	// whose keys are missing are handed over to it.
	Due bool
	// Names, if any, are the constraints that are about to become immediate.
	Names []string
	// Timed says that the client's statement is under its timeout, as a commit is not.
	Timed bool
}

func (o Occasion) concerns(d *debt) bool {
	return slices.ContainsFunc(d.keys.sets, func(set *keySet) bool { return o.concernsKey(d, set) })
}

func (o Occasion) concernsKey(d *debt, set *keySet) bool {
	named := func(name string) bool { return slices.Contains(set.Names, name) }
	return !d.checked && (o.Due || !set.handedOver) && (o.Names == nil || slices.ContainsFunc(o.Names, named))
}

// settlement is one checking of the ledger.
type settlement struct {
	*Conn
	*driver
	occasion Occasion
	// The values of contextSettings that the client has, and those now in force.
	clients, context []string
}

// Settle checks the transaction's deferred keys. The server must be idle and usable.
// After a *Failure, the transaction has failed and the server skips to the next Sync.
func (c *Conn) Settle(occasion Occasion) error {
	l := &c.ledger
	l.noteRollback()
	if !slices.ContainsFunc(l.debts, occasion.concerns) {
		return nil
	}
	s := &settlement{Conn: c, driver: &driver{to: c.server}, occasion: occasion}
	return s.conclude(s.checkAll())
}

// RefuseBlindCommit fails a Query that could undo a check and then commit, with no
// moment between for another. No tripwire would survive that rollback. Errors are as for Settle.
func (c *Conn) RefuseBlindCommit() error {
	return (&driver{to: c.server}).conclude(&Failure{Report: errBlindCommit, At: LastResult})
}

// conclude makes a *Failure the server's too, or else pushes out what is queued, which a pooler may not do for a Query.
func (d *driver) conclude(err error) error {
	if _, isFailure := errors.AsType[*Failure](err); isFailure {
		if lost := d.failTransaction(); lost != nil {
			return lost
		}
	}
	d.to.Send(wire.Flush, link.Route{})
	return err
}

func (s *settlement) checkAll() error {
	rows, err := s.Query("SELECT " + catalog.EnvironmentColumns(s.major, false) + ", " + contextColumns)
	if err != nil {
		return err
	}
	now, context := catalog.ParseEnvironment(s.major, rows[0])
	defer s.server.WatchClient(now.ClientCheckInterval)()
	if string(context[0]) != s.ledger.transaction {
		s.ledger.dropDebts()
		return nil
	}
	for _, value := range context[1:] {
		s.context = append(s.context, string(value))
	}
	s.clients = s.context
	defer s.server.HideParameters(false) // an error skips the request that would do this
	for _, d := range s.ledger.debts {
		if s.occasion.concerns(d) {
			s.assume(d.context)
			if err := s.checkDebt(d, &now); err != nil {
				return err
			}
		}
	}
	if s.assume(s.clients); s.queued {
		if err := s.Wait(); err != nil {
			return err
		}
	}
	for _, d := range s.ledger.debts {
		target := d.keys.plan.Target
		owed := func(other *debt) bool {
			return other.keys.plan.Target.OID == target.OID && other.outstanding()
		}
		if !slices.ContainsFunc(s.ledger.debts, owed) {
			s.disarmTable(target)
			s.ledger.unarmed.Store(true)
		}
	}
	if s.occasion.Due && !s.ChecksCanBeUndone() {
		s.ledger.dropDebts()
	}
	return nil
}

// assume gives contextSettings these values. Setting the first resets the role.
func (s *settlement) assume(context []string) {
	if s.major < 14 && !slices.Equal(context[:len(contextSettings)], s.context[:len(contextSettings)]) { // it reports each change at once
		s.whenReached(func() { s.server.HideParameters(true) })
		defer s.whenReached(func() { s.server.HideParameters(false) })
	}
	for i, name := range contextSettings {
		if context[i] != s.context[i] || name == "role" && context[0] != s.context[0] {
			s.queue(statement{sql: "SELECT " + rewrite.SetCall(name, context[i])})
		}
	}
	s.context = context
}

func (s *settlement) checkDebt(d *debt, now *catalog.Environment) error {
	d.opened = true
	// Postgres's checks at a commit are outside statement_timeout.
	c := &check{driver: s.driver, engine: s.Engine, settings: now, trace: untraced{}, keys: d.keys, facts: d.facts, storedEarlier: true, timed: s.occasion.Timed}
	if role := roleIn(s.clients); s.major < 18 && role != roleIn(d.context) { // from 18 a trigger runs as the role that queued it
		c.committer = role
	}
	c.onNotice = func(body []byte) { s.server.Emit(wire.NoticeResponse, body) }
	c.asClient = func() func() {
		s.assume(s.clients)
		return func() { s.assume(d.context) }
	}
	if err := c.findTables(); err != nil {
		return err
	}
	c.terms.HandBack = c.terms.HandBack && now.ReplicationRole != "replica"
	handedOver := true
	err := c.whileTablesMove(func() error {
		c.skipLocked = s.occasion.Due || s.occasion.Names == nil
		sets := slices.DeleteFunc(d.keys.liveSets(), func(set *keySet) bool { return !s.occasion.concernsKey(d, set) })
		if err := c.lookUpAndConfirm(sets); err != nil {
			return err
		}
		if s.occasion.Due {
			c.skipLocked, c.waitsOnlyIfHeld = false, true
			return c.judgeAtCommit(sets)
		}
		if !c.terms.HandBack {
			c.skipLocked, c.waitsOnlyIfHeld = false, true
			v, err := c.firstHolder(withMisses(sets))
			if handedOver = v == nil; !handedOver { // the load's own tripwire may be closed by now
				c.disarm(leafTripwireFor(d.keys.plan.Target))
				c.arm(leafTripwireFor(d.keys.plan.Target), tripwireSQL)
			}
			return err
		}
		for _, set := range withMisses(sets) {
			if err := c.handOver(set); err != nil {
				return err
			}
		}
		return nil
	})
	for _, set := range d.keys.sets {
		if err == nil && handedOver && !s.occasion.Due && s.occasion.concernsKey(d, set) {
			set.handedOver = true
		}
	}
	d.facts, d.checked = c.facts, err == nil && s.occasion.Due
	return err
}

// findTables brings the plan and the role's rights up to date, before any table is named.
func (c *check) findTables() error {
	for range maxAttempts {
		plan := c.keys.plan
		rows, err := c.Query("SELECT " + c.facts.Changeable.SQL + ", " + c.facts.Guarded.SQL + ", " + plan.AdmitColumns())
		if err != nil {
			return err
		}
		if string(rows[0][0]) == c.facts.Changeable.Value && string(rows[0][1]) == c.facts.Guarded.Value {
			var declines []*reason.Decline
			if c.terms, declines = plan.Admit(rows[0][2:], true); len(declines) == 0 {
				return nil
			}
			break
		}
		if _, err := c.revise(); err != nil || len(c.keys.liveSets()) == 0 {
			return err
		}
	}
	return c.failWith(errRulesChanged, LastResult)
}

// GuardPartitions comes before DDL. A tripwire on a partitioned table reads none
// of its partitions, so this adds one for those that hold rows, and for any
// table that has lost its own. Errors are as for Settle.
func (c *Conn) GuardPartitions() error {
	c.ledger.noteRollback()
	d := &driver{to: c.server}
	var guarded []uint32
	for _, owed := range c.ledger.debts {
		target := owed.keys.plan.Target
		if !target.Partitioned() && !c.ledger.unarmed.Load() || !owed.outstanding() || slices.Contains(guarded, target.OID) {
			continue
		}
		guarded = append(guarded, target.OID)
		leaves, err := d.Query(writtenLeavesSQL(c.ledger.leavesOf(target.OID), c.ledger.transaction))
		if err != nil {
			return d.conclude(err)
		}
		var names []string
		for _, leaf := range leaves {
			names = append(names, string(leaf[0]))
		}
		if d.disarm(leafTripwireFor(target)); names != nil {
			d.arm(leafTripwireFor(target), tripwireOnAll(names))
		}
	}
	if guarded == nil {
		return nil
	}
	return d.conclude(d.Wait())
}

// leavesOf lists the partitions of a table that have a key which is owed.
func (l *ledger) leavesOf(table uint32) (leaves []uint32) {
	for _, d := range l.debts {
		for _, key := range d.keys.plan.Keys {
			if d.keys.plan.Target.OID == table {
				leaves = slices.AppendSeq(leaves, maps.Keys(key.Leaves))
			}
		}
	}
	slices.Sort(leaves)
	return slices.Compact(leaves)
}

func writtenLeavesSQL(leaves []uint32, transaction string) string {
	return strings.NewReplacer("{leaves}", catalog.OIDArray(leaves), "{transaction}", transaction).Replace(catalog.Qualified(
		`SELECT c.oid::@regclass FROM @pg_lock_status() l JOIN @pg_class c ON c.oid = l.relation
		WHERE l.pid = @pg_backend_pid() AND l.mode = 'RowExclusiveLock' AND c.oid = ANY({leaves}) AND c.relkind = 'r'
			AND @has_table_privilege(c.oid, 'SELECT') AND @has_schema_privilege(c.relnamespace, 'USAGE')
			AND @txid_current_if_assigned() = {transaction}::@int8`))
}

// LiftTripwires comes before COPY FREEZE, which the server refuses while any cursor is open. The keys are still owed.
func (c *Conn) LiftTripwires() {
	d := &driver{to: c.server}
	c.ledger.unarmed.Store(true)
	for _, owed := range c.ledger.debts {
		d.disarmTable(owed.keys.plan.Target)
	}
	_ = d.conclude(nil)
}

type untraced struct{}

func (untraced) Phase(string, string) {}
func (untraced) Keys(int64)           {}
