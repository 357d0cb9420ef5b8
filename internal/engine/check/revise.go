package check

import (
	"errors"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/driver"
	"pgsluice/rewrite"
	"pgsluice/rewrite/checksql"
)

// maxRenames is how often the lookups start again before the load fails.
const maxRenames = 4

// errMoved says that a table or a column has been renamed, so the lookups so far prove nothing.
var errMoved = errors.New("the lookups may have read the wrong table")

// whileTablesMove runs judge until it has gone through under rules that held throughout.
func (c *Check) whileTablesMove(judge func() error) error {
	for range maxRenames {
		c.Keys.forgetMisses()
		err := judge()
		if err == nil {
			err = c.confirmRules()
		}
		if !errors.Is(err, errMoved) {
			return err
		}
	}
	return c.Driver.FailWith(driver.ErrRulesChanged)
}

// Reread returns the target's facts as they now are.
func (c *Check) Reread() (*catalog.Facts, error) {
	facts, err := catalog.ReadFacts(c.Steps, c.Keys.plan.Relookup(), &catalog.Common{})
	if errors.Is(err, catalog.ErrTooComplex) {
		err = c.Driver.FailWith(driver.ErrRulesChanged)
	}
	return facts, err
}

// Revise follows a mismatch of the fingerprint. It reads the facts again, and
// fails the load unless the change can have had no bearing on a stored row.
func (c *Check) Revise() (moved bool, err error) {
	if c.Facts.Changeable.Probe.SQL != "" { // the snapshot would show the same facts again
		return false, c.Driver.FailWith(driver.ErrRulesChanged)
	}
	old := c.Keys.plan
	facts, err := c.Reread()
	if err != nil {
		return false, err
	}
	written, err := catalog.WrittenTables(c.Steps)
	if err != nil {
		return false, err
	}
	plan := old.Revise(facts, written)
	if plan == nil {
		return false, c.Driver.FailWith(driver.ErrRulesChanged)
	}
	if err := c.readRights(plan); err != nil {
		return false, err
	}
	for i, key := range plan.Keys {
		moved = moved || key.MissingSQL(checksql.Binary, false) != old.Keys[i].MissingSQL(checksql.Binary, false) ||
			key.Parent.SchemaVersion != old.Keys[i].Parent.SchemaVersion
	}
	c.Keys.UsePlan(plan)
	c.Facts = plan.Closing(facts)
	return moved || plan.Target.SQL() != old.Target.SQL(), nil
}

// readRights fails the load unless the role still has all that the plan needs.
func (c *Check) readRights(plan *rewrite.Plan) error {
	rows, err := c.Steps.Query("SELECT " + plan.AdmitColumns())
	if err != nil {
		return err
	}
	terms, declines := plan.Admit(rows[0], true)
	if c.Terms.HandBack = terms.HandBack; len(declines) > 0 {
		return c.Driver.FailWith(driver.ErrRulesChanged)
	}
	return nil
}
