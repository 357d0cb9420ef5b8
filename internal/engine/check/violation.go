package check

import (
	"encoding/binary"
	"fmt"
	"strings"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/checksql"
)

// defaultPageSize turns a table's size into a page number. On a server built
// with another, the guess is merely a poor one.
const defaultPageSize = 8192

// maxSearchedForError is the largest table that is scanned just so that Postgres can word an INSERT's error.
const maxSearchedForError = 16 << 20

// raise fails the load for a key with no parent. Where it can, it hands the row back with
// an UPDATE that changes nothing, so that Postgres makes its own check and its
// own error. It returns nil if Postgres accepts the row, or defers the check.
func (c *Check) raise(v suspect) error {
	r, err := c.locate(v)
	if err != nil {
		return err
	}
	composed, err := c.compose(v.set, r)
	if err != nil {
		return err
	}
	if !c.Terms.HandBack || c.Keys.plan.Serializable || r.place == (place{}) {
		if err := c.confirmRules(); err != nil {
			return err
		}
		return c.Driver.FailAt(composed, r.mark)
	}
	return c.ask(driver.Statement{
		SQL: c.Keys.plan.Rows().HandBackRowSQL(), Arguments: driver.Arguments(binary.BigEndian.AppendUint32(nil, r.leaf), r.place[:]),
		OnCount: func(rows int64) {
			if rows != 1 { // a later statement of the load has replaced the row
				c.Driver.Fail(&driver.Failure{Report: composed, At: r.mark})
			}
		},
		OnError: func(report wire.Report) {
			switch code := report.Code(); {
			case code == "23503":
				c.Driver.Fail(&driver.Failure{Report: report, At: r.mark})
			case strings.HasPrefix(code, "2"): // the row no longer passes a CHECK, say
				c.Driver.Fail(&driver.Failure{Report: composed, At: r.mark})
			default:
				c.Driver.FailStep(report)
			}
		},
	})
}

// locate finds a row of COPY data in the table. Any other row is known already.
// It leaves the place out if only the error's wording could come of a long search.
func (c *Check) locate(v suspect) (*row, error) {
	r := v.row
	if r.leaf != 0 {
		return r, nil
	}
	var used []int
	var values [][]byte
	for i, value := range r.values[:len(c.Keys.plan.Columns)] {
		if value != nil {
			used, values = append(used, i), append(values, value)
		}
	}
	arguments := c.Keys.oneOf(used, values, c.Keys.form)

	// New rows are most likely beyond the table's old end, and from 14 a scan can start there.
	var starts []int64
	if page := c.Terms.Size/defaultPageSize - 1; page > 0 && c.Keys.plan.Relookup().Major >= 14 {
		starts = append(starts, page)
	}
	// A row that the proxy wrote from an INSERT is stored as it was sent.
	spared := c.Keys.plan.Copy == nil && !v.set.key.Deferrable && c.Terms.Size > maxSearchedForError
	if !spared {
		starts = append(starts, 0)
	}
	var found *row
	for _, page := range starts {
		err := c.ask(driver.Statement{
			SQL: c.Keys.plan.Rows().LocateSQL(c.Keys.form, r.values, page), Arguments: arguments, Binary: true,
			OnRow: func(stored [][]byte) { found = c.Keys.storedRow(r.mark, stored).clone() },
		})
		if found != nil || err != nil {
			return found, err
		}
	}
	if !spared {
		return nil, errDoubt
	}
	found = r.clone()
	found.leaf = c.Keys.plan.Target.OID
	return found, nil
}

// compose returns the error that ri_ReportViolation would give, less its line number.
func (c *Check) compose(set *keySet, r *row) (wire.Report, error) {
	plan := c.Keys.plan
	trigger, known := set.key.Leaves[r.leaf]
	leaf := plan.Leaf(r.leaf)
	if !known || leaf == nil {
		return nil, c.Driver.FailAt(driver.ErrRulesChanged, r.mark)
	}
	detail, routine := "MATCH FULL does not allow mixing of null and nonnull key values.", "RI_FKey_check"
	if set.demand(r) == needsParent {
		detail, routine = fmt.Sprintf(`Key is not present in table "%s".`, set.key.Parent.Name), "ri_ReportViolation"
		names := make([]string, len(set.key.Columns))
		for i, column := range set.key.Columns {
			names[i] = plan.Columns[column].Name
		}
		err := c.ask(driver.Statement{
			SQL: plan.Rows().DescribeSQL(set.key, leaf.OID), Arguments: c.Keys.oneOf(set.key.Columns, set.pick(r.values), checksql.Binary),
			OnRow: func(row [][]byte) {
				if visible := string(row[1]) == "t"; visible {
					detail = fmt.Sprintf(`Key (%s)=(%s) is not present in table "%s".`, strings.Join(names, ", "), row[0], set.key.Parent.Name)
				}
			},
		})
		if err != nil {
			return nil, err
		}
	}
	message := fmt.Sprintf(`insert or update on table "%s" violates foreign key constraint "%s"`, leaf.Name, trigger.Constraint)
	return wire.NewReport("ERROR", "23503", message).With(wire.FieldDetail, detail).
		With(wire.FieldSchema, leaf.Schema).With(wire.FieldTable, leaf.Name).With(wire.FieldConstraint, trigger.Constraint).
		With(wire.FieldFile, "ri_triggers.c").With(wire.FieldRoutine, routine), nil
}
