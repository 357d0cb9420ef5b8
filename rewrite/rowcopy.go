package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/statement"
)

// RowCopy is a binary COPY that does what a plain INSERT does, or many executions of one.
type RowCopy struct {
	SQL string
	// Fields holds the column that each of a row's values goes to. The COPY lists them in that order.
	Fields []RowField
	// Keys holds the field of each of the Plan's Columns.
	Keys []int
}

// RowField is a column of a RowCopy.
type RowField struct {
	Type      uint32
	MaxLength int // of a varchar, or 0
}

// MayMerge reports whether sending rows as a COPY would leave no trace outside the table's rows. A COPY logs no values, and its rows
// share an LSN for each page. In new storage it does not record the pages that it adds ahead of need, so nothing would use them.
func MayMerge(e catalog.Environment, terms Terms) bool {
	return !e.LogsStatements && !e.LogicalSlot && !terms.NewStorage && !e.Serializable // a bad row would have to be searched for
}

var newStorageTemplate = catalog.Qualified(`(SELECT @age(xmin) <= 0 FROM @pg_class WHERE oid = %d::@oid)`)

func newStorageSQL(p *Plan) string {
	if p.load.Verb != statement.Insert || p.Target.Partitioned() || p.load.Dialect.Major < 16 { // until then COPY adds one page at a time
		return "false"
	}
	return fmt.Sprintf(newStorageTemplate, p.Target.OID)
}

// AsCopy returns nil unless the statement is exactly
//
//	INSERT INTO t [(columns)] VALUES ($1, $2, …)
//
// and nothing in the table could tell a COPY of many such rows from their INSERTs.
func (p *Plan) AsCopy(s *statement.Statement) *RowCopy {
	if values := p.values(s); values != nil && values.AreParameters() {
		return copyInto(p, values.Columns)
	}
	return nil
}

// ConstantsAsCopy returns nil unless the statement begins exactly
//
//	INSERT INTO t [(columns)] VALUES (
//
// and nothing in the table could tell a COPY of its rows from the statement.
// The server will not see its text, so the COPY spells each name as the client did: a reserved word is still refused.
func (p *Plan) ConstantsAsCopy(s *statement.Statement) (*RowCopy, *statement.Values) {
	values := p.values(s)
	if values == nil || values.Target == "" || !p.load.Dialect.StandardStrings {
		return nil, nil
	}
	rowCopy := copyInto(p, values.Columns)
	if rowCopy == nil {
		return nil, nil
	}
	target := values.Target
	if !values.Listed {
		target += columnList(values.Columns)
	}
	rowCopy.SQL = copyFrom(target)
	return rowCopy, values
}

func (p *Plan) values(s *statement.Statement) *statement.Values {
	var names []string
	for _, column := range p.facts.Columns {
		if column.Relation == p.Target.OID {
			names = append(names, column.Name)
		}
	}
	return s.Values(names, p.load.Dialect.StandardStrings)
}

func copyInto(p *Plan, names []string) *RowCopy {
	if !blindToCopy(p) {
		return nil
	}
	c := &RowCopy{}
	for i, name := range names {
		column := p.facts.Column(p.Target.OID, name)
		if column == nil || column.Generated || column.AlwaysIdentity || slices.Contains(names[:i], name) {
			return nil
		}
		c.Fields = append(c.Fields, RowField{Type: column.Type, MaxLength: checksql.MaxLength(p.facts, column)})
	}
	for _, column := range p.Columns {
		c.Keys = append(c.Keys, slices.Index(names, column.Name))
	}
	if slices.Contains(c.Keys, -1) {
		return nil
	}
	c.SQL = copyFrom(p.Target.SQL() + " " + columnList(names))
	return c
}

func copyFrom(target string) string { return "COPY " + target + " FROM STDIN (FORMAT binary)" }

func columnList(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = catalog.Identifier(name)
	}
	return "(" + strings.Join(quoted, ", ") + ")"
}

// statementClocks give each INSERT a value of its own, but perhaps not each row of a COPY.
var statementClocks = []string{"statement_timestamp", "clock_timestamp", "timeofday"}

const tsvectorOID, tsqueryOID, gtsvectorOID = 3614, 3615, 3642

// Text search and XML raise notices, as does an unlock in vain. Those of a COPY would not come in the rows' order.
var noisyTypes = []uint32{tsvectorOID, tsqueryOID, pgtype.XMLOID}

func isNoisy(function string) bool {
	return strings.HasPrefix(function, "ts_") || function == "pg_advisory_unlock"
}

// blindToCopy holds for a table with no code of the user's. COPY stores rows in
// bunches, leaf by leaf, and does not apply a domain to a column that is left out.
func blindToCopy(p *Plan) bool {
	mayTell := func(oid uint32) bool {
		f := p.facts.Function(oid)
		return oid >= catalog.FirstUserOID || f != nil && (slices.Contains(statementClocks, f.Name) || isNoisy(f.Name))
	}
	unfit := func(c catalog.Column) bool {
		t := p.facts.Type(c.Type)
		isDomain := t != nil && t.Kind == "d"
		// A binary COPY wants a binary form even of the columns that it leaves out.
		mayLackBinaryForm := t != nil && t.Kind == "b" || c.Type == pgtype.ACLItemOID || c.Type == gtsvectorOID
		return c.Relation == p.Target.OID && (isDomain || mayLackBinaryForm)
	}
	tells := func(e catalog.Expression) bool {
		return slices.ContainsFunc(slices.Concat(e.Calls, e.Supports), mayTell) ||
			slices.ContainsFunc(e.Types, func(oid uint32) bool { return slices.Contains(noisyTypes, oid) })
	}
	return p.load.Dialect.Unicode() && !p.Target.Partitioned() && !p.Target.RowSecurity && len(p.triggers.firing) == 0 &&
		!slices.ContainsFunc(p.facts.Columns, unfit) && !slices.ContainsFunc(p.facts.Expressions, tells)
}
