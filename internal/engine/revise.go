package engine

import (
	"errors"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite"
	"pgsluice/rewrite/checksql"
)

// errMoved says that a table or a column has been renamed, so the lookups so far prove nothing.
var errMoved = errors.New("the lookups may have read the wrong table")

// whileTablesMove runs judge until it has gone through under rules that held throughout.
func (c *check) whileTablesMove(judge func() error) error {
	for range maxAttempts {
		c.keys.forgetMisses()
		err := judge()
		if err == nil {
			err = c.confirmRules()
		}
		if !errors.Is(err, errMoved) {
			return err
		}
	}
	return c.failWith(errRulesChanged, LastResult)
}

// revise follows a mismatch of the fingerprint. It reads the facts again, and
// fails the load unless the change can have had no bearing on a stored row.
func (c *check) revise() (moved bool, err error) {
	old := c.keys.plan
	facts, err := catalog.ReadFacts(c, old.Relookup())
	if errors.Is(err, catalog.ErrTooComplex) {
		return false, c.failWith(errRulesChanged, LastResult)
	}
	if err != nil {
		return false, err
	}
	written, err := catalog.WrittenTables(c)
	if err != nil {
		return false, err
	}
	var plan *rewrite.Plan
	if c.storedEarlier {
		plan = old.ReviseStored(facts, written)
	} else {
		plan = old.Revise(facts, written)
	}
	if plan == nil {
		return false, c.failWith(errRulesChanged, LastResult)
	}
	if !c.storedEarlier {
		if err := c.readRights(plan); err != nil {
			return false, err
		}
		facts = plan.Closing(facts)
	}
	for i, key := range plan.Keys {
		moved = moved || key.MissingSQL(checksql.Binary, false) != old.Keys[i].MissingSQL(checksql.Binary, false)
	}
	c.keys.usePlan(plan)
	c.facts = facts
	return moved || plan.Target.SQL() != old.Target.SQL(), nil
}

// readRights fails the load unless the role still has all that the plan needs.
func (c *check) readRights(plan *rewrite.Plan) error {
	rows, err := c.Query("SELECT " + plan.AdmitColumns())
	if err != nil {
		return err
	}
	terms, declines := plan.Admit(rows[0], true)
	if c.terms.HandBack = terms.HandBack; len(declines) > 0 {
		return c.failWith(errRulesChanged, LastResult)
	}
	return nil
}

// Query implements catalog.Querier, outside the client's statement_timeout.
func (c *check) Query(sql string) (rows [][][]byte, err error) {
	c.tune(false)
	c.readCatalogs(c.settings, statement{sql: sql, onRow: collect(&rows)})
	err = c.Wait()
	return rows, err
}
