package deferred

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/check"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// A settlement that a rollback could undo takes an advisory lock with this key and its number.
// The rollback releases that, and nothing else can: a setting would be lost to RESET ALL.
const settledLock = "1885827948"

// Only a trigger of the user's can change rows at the commit. Postgres's own checks commute with the proof.
var situationSQL = catalog.Qualified(`@txid_current_if_assigned(),
	(SELECT @max(objid::@int8) FROM @pg_lock_status() WHERE pid = @pg_backend_pid() AND locktype = 'advisory'::@text AND classid = ` + settledLock + `::@oid),
	@current_setting('role'), EXISTS (SELECT FROM @pg_trigger WHERE tgdeferrable AND tgfoid >= 16384::@oid AND tgrelid = ANY(ARRAY(
		SELECT relation FROM @pg_lock_status() WHERE pid = @pg_backend_pid() AND mode = 'RowExclusiveLock'))),
	(SELECT @string_agg(id::@text, ' ') FROM @unnest('{%s}'::@int8[]) id WHERE @txid_status(id) = 'aborted'::@text)`)

var errRowsWouldMove = wire.NewReport("ERROR", "40001", "pgsluice: after the rollback to a savepoint, a deferred load's rows would not keep their ctid and xmin").
	With(wire.FieldHint, "Retry the transaction. On this connection, Postgres will check deferred keys from now on.")

// settlement brings every debt to one of its ends.
type settlement struct {
	driver  *driver.Driver
	steps   *driver.Steps
	clients catalog.Environment
	role    string
	prove   bool

	handedBack []string // the tables' names
}

// Settle proves the keys if it is asked to and can, and otherwise hands their rows back. It never reports
// a key itself: Postgres does, when it would have. The server must be idle and usable.
func (l *Ledger) Settle(d *driver.Driver, to *link.Link, major int, prove bool) (handedBack []string, err error) {
	s := &settlement{driver: d}
	err = l.settle(s, to, major, prove)
	for _, owed := range l.debts {
		owed.seen = l.RowVersions
	}
	return s.handedBack, err
}

func (l *Ledger) settle(s *settlement, to *link.Link, major int, prove bool) error {
	d := s.driver
	if !l.rolledBack.Swap(false) && !slices.ContainsFunc(l.debts, func(d *debt) bool { return d.settled == 0 }) {
		return nil
	}
	inForce, err := l.catchUp(s, major, prove)
	if err != nil {
		return err
	}
	to.Turns.Insist(s.prove) // the commit then runs only Postgres's own checks
	defer to.WatchClient(s.clients.ClientCheckInterval)()
	l.settlements++
	settledAny := false
	for _, owed := range l.debts {
		if owed.settled == 0 || owed.settled > inForce {
			owed.settled, settledAny = l.settlements, true // if this fails, the lock is not taken
			if err := s.settle(owed); err != nil {
				return err
			}
		}
	}
	if s.steps.Restore(); settledAny && l.Undoable() {
		d.Queue(driver.Statement{SQL: fmt.Sprintf("SELECT pg_catalog.pg_try_advisory_xact_lock_shared(%s, %d)", settledLock, l.settlements)})
	}
	if err := d.Drain(); err != nil {
		return err
	}
	if d.Cancelled() {
		return d.FailWith(wire.Cancelled)
	}
	if d.Disarm(driver.Deferred); !l.Undoable() {
		l.Drop()
	}
	return nil
}

// catchUp drops the debts whose rows were rolled back, and returns the number of the latest settlement that stands.
func (l *Ledger) catchUp(s *settlement, major int, prove bool) (inForce int, err error) {
	var writers []string
	for _, d := range l.debts {
		for _, writer := range d.writers {
			writers = append(writers, strconv.FormatUint(writer, 10))
		}
	}
	rows, err := s.driver.Query("SELECT " + catalog.EnvironmentColumns(major) + ", " + fmt.Sprintf(situationSQL, strings.Join(writers, ",")))
	if err != nil {
		return 0, err
	}
	var now [][]byte
	s.clients, now = catalog.ParseEnvironment(major, rows[0])
	s.steps, s.role, s.prove = s.driver.Steps(&s.clients, 0), string(now[2]), prove && string(now[3]) == "f"
	over, aborted := string(now[0]) != strconv.FormatUint(l.transaction, 10), strings.Fields(string(now[4]))
	l.debts = slices.DeleteFunc(l.debts, func(d *debt) bool {
		d.writers = slices.DeleteFunc(d.writers, func(writer uint64) bool { return over || slices.Contains(aborted, strconv.FormatUint(writer, 10)) })
		if len(d.writers) == 0 {
			d.close()
		}
		return len(d.writers) == 0
	})
	inForce, _ = strconv.Atoi(string(now[1])) // without one, every debt is owed again
	return inForce, nil
}

func (s *settlement) become(role string) {
	s.driver.Queue(driver.Statement{SQL: "SELECT " + rewrite.SetCall("role", role)})
}

// settle acts as the role that loaded, which only a function can have changed by now.
func (s *settlement) settle(d *debt) error {
	if d.origin.role != s.role {
		s.become(d.origin.role)
	}
	if err := s.proveOrHandBack(d); err != nil {
		return err
	}
	if d.origin.role != s.role {
		s.become(s.role)
	}
	return nil
}

func (s *settlement) proveOrHandBack(d *debt) error {
	c := &check.Check{Driver: s.driver, Steps: s.steps, Trace: untraced{}, Keys: d.keys, Facts: d.facts}
	found, err := s.findTables(d, c)
	if err != nil || !found.hasKeys {
		return err
	}
	if s.prove && found.provable && d.origin.encoding == s.clients.ClientEncoding {
		if present, err := c.AllPresent(); present || err != nil {
			return err
		}
	}
	switch {
	case !found.mayHandBack:
		return s.driver.FailWith(driver.ErrRulesChanged)
	case d.seen:
		return s.driver.FailWith(errRowsWouldMove)
	}
	return s.handBack(d, found.layout == d.origin.layout)
}

// tables is what has become of a debt's tables.
type tables struct {
	hasKeys, provable, mayHandBack bool
	layout                         string
}

// maxRereads is how often the facts are read again while they keep changing.
const maxRereads = 4

// findTables brings the plan and the role's rights up to date, before any table is named.
func (s *settlement) findTables(d *debt, c *check.Check) (found tables, err error) {
	for range maxRereads {
		plan := c.Keys.Plan()
		rows, err := s.steps.Query("SELECT " + c.Facts.Changeable.SQL + ", " + c.Facts.Guarded.SQL + ", " + plan.LayoutSQL() + ", " + plan.AdmitColumns())
		if err != nil {
			return found, err
		}
		if string(rows[0][0]) == c.Facts.Changeable.Value && string(rows[0][1]) == c.Facts.Guarded.Value {
			terms, declines := plan.Admit(rows[0][3:], true)
			return tables{hasKeys: true, provable: len(declines) == 0 && !plan.LostKey(), mayHandBack: terms.HandBack, layout: string(rows[0][2])}, nil
		}
		facts, err := c.Reread()
		if err != nil || facts.Target == nil {
			return found, err
		}
		if plan = plan.ReviseStored(facts); plan == nil {
			break
		}
		if !slices.ContainsFunc(facts.ForeignKeys, func(key catalog.ForeignKey) bool { return key.Child == facts.Target.OID }) {
			return found, nil
		}
		c.Keys.UsePlan(plan)
		c.Facts, d.facts = facts, facts
	}
	return found, s.driver.FailWith(driver.ErrRulesChanged)
}

type untraced struct{}

func (untraced) Phase(string, string) {}
func (untraced) Keys(int64)           {}
