package engine

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"pgsluice/internal/catalog"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/checksql"
)

// defaultPageSize turns a table's size into a page number. On a server built
// with another, the guess is merely a poor one.
const defaultPageSize = 8192

// maxSearchedForError is the largest table that is scanned just so that Postgres can word an INSERT's error.
const maxSearchedForError = 16 << 20

// raise fails the load for a violation. Where it can, it hands the row back with
// an UPDATE that changes nothing, so that Postgres makes its own check and its
// own error. It returns nil if Postgres accepts the row, or defers the check.
func (c *check) raise(v *violation) error {
	r, err := c.locate(v)
	if err != nil {
		return err
	}
	composed, err := c.compose(v.set, r)
	if err != nil {
		return err
	}
	if !c.terms.HandBack || c.committer != "" || r.place == (place{}) {
		if err := c.confirmRules(); err != nil {
			return err
		}
		return c.failWith(composed, r.mark)
	}
	place := binaryArray(pgtype.TIDOID, 1, wire.AppendValue(nil, r.place[:]))
	return c.ask(statement{
		sql: c.keys.plan.Rows().HandBackSQL(), arguments: binaryArguments(binary.BigEndian.AppendUint32(nil, r.leaf), place),
		onCount: func(rows int64) {
			if rows != 1 { // a later statement of the load has replaced the row
				c.Fail(&Failure{Report: composed, At: r.mark})
			}
		},
		onError: func(report wire.Report) {
			switch code := report.Code(); {
			case code == "23503":
				c.Fail(&Failure{Report: report, At: r.mark})
			case strings.HasPrefix(code, "2"): // the row no longer passes a CHECK, say
				c.Fail(&Failure{Report: composed, At: r.mark})
			default:
				c.failStep(report)
			}
		},
	})
}

// handOver makes Postgres run, or defer, its own check on each row of this transaction's whose key is missing.
func (c *check) handOver(set *keySet) error {
	return c.eachStillMissing(set, func(condition string, arguments []byte) (bool, error) {
		return true, c.ask(statement{sql: c.keys.plan.Rows().HandOverSQL(set.Key, condition), arguments: arguments})
	})
}

// locate finds a row of COPY data in the table. Any other row is known already.
// It leaves the place out if only the error's wording could come of a long search.
func (c *check) locate(v *violation) (*row, error) {
	r := v.row
	if r.leaf != 0 {
		return r, nil
	}
	var used []int
	var values [][]byte
	for i, value := range r.values[:len(c.keys.plan.Columns)] {
		if value != nil {
			used, values = append(used, i), append(values, value)
		}
	}
	arguments := c.keys.oneOf(used, values, c.keys.form)

	// New rows are most likely beyond the table's old end, and from 14 a scan can start there.
	var starts []int64
	if page := c.terms.Size/defaultPageSize - 1; page > 0 && c.settings.Major >= 14 {
		starts = append(starts, page)
	}
	// A row that the proxy wrote from an INSERT is stored as it was sent.
	spared := c.keys.plan.Copy == nil && !v.set.Deferrable && c.terms.Size > maxSearchedForError
	if !spared {
		starts = append(starts, 0)
	}
	var found *row
	for _, page := range starts {
		err := c.ask(statement{
			sql: c.keys.plan.Rows().LocateSQL(c.keys.form, r.values, page), arguments: arguments, binary: true,
			onRow: func(stored [][]byte) { found = c.keys.storedRow(r.mark, stored).clone() },
		})
		if found != nil || err != nil {
			return found, err
		}
	}
	if !spared {
		return nil, errDoubt
	}
	found = r.clone()
	found.leaf = c.keys.plan.Target.OID
	return found, nil
}

// compose returns the error that ri_ReportViolation would give, less its line number.
func (c *check) compose(set *keySet, r *row) (wire.Report, error) {
	plan := c.keys.plan
	trigger, known := set.Leaves[r.leaf]
	leaf := plan.Leaf(r.leaf)
	if !known || leaf == nil {
		return nil, c.failWith(errRulesChanged, r.mark)
	}
	detail, routine := "MATCH FULL does not allow mixing of null and nonnull key values.", "RI_FKey_check"
	if set.demand(r) == needsParent {
		detail, routine = fmt.Sprintf(`Key is not present in table "%s".`, set.Parent.Name), "ri_ReportViolation"
		names := make([]string, len(set.Columns))
		for i, column := range set.Columns {
			names[i] = plan.Columns[column].Name
		}
		sql := plan.Rows().DescribeSQL(set.Key, leaf.OID)
		if c.committer != "" {
			for _, name := range names {
				sql += fmt.Sprintf(" AND pg_catalog.has_column_privilege(%s, %d::pg_catalog.oid, %s, 'SELECT')", catalog.Literal(c.committer), leaf.OID, catalog.Literal(name))
			}
		}
		err := c.ask(statement{
			sql: sql, arguments: c.keys.oneOf(set.Columns, set.pick(r.values), checksql.Binary),
			onRow: func(row [][]byte) {
				if visible := string(row[1]) == "t"; visible {
					detail = fmt.Sprintf(`Key (%s)=(%s) is not present in table "%s".`, strings.Join(names, ", "), row[0], set.Parent.Name)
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
