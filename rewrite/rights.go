package rewrite

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// maxReadBack is the largest table, in bytes, that is scanned for the rows of every COPY into it.
const maxReadBack = 8 << 20

// right is a condition on the role or its transaction, and what to say if it fails.
type right struct {
	test    string
	lacking reason.Decline
}

func granted(test, what, risk string) right {
	return right{test, reason.Decline{Detail: "needs " + what, SQL: "GRANT " + what + " TO " + reason.Grantee + ";", Risk: risk}}
}

func childRights(p *Plan) []right {
	return []right{granted(fmt.Sprintf("pg_catalog.has_table_privilege(%d::pg_catalog.oid, 'SELECT')", p.Target.OID),
		"SELECT ON "+p.Target.SQL(), "The role can read the table.")}
}

func settledKeys(p *Plan) []right {
	if p.Copy == nil || !slices.ContainsFunc(p.Keys, func(key *checksql.Key) bool { return !key.Validated }) {
		return nil
	}
	return []right{{test: fmt.Sprintf(noFreshKeySQL, catalog.OIDArray(p.facts.Tree))}}
}

func parentRights(p *Plan) (rights []right) {
	schemas := []uint32{0, catalog.SystemSchemaOID}
	for _, key := range p.Keys {
		parent := key.Parent
		for _, column := range key.ParentColumns {
			rights = append(rights, granted(
				fmt.Sprintf("pg_catalog.has_column_privilege(%d::pg_catalog.oid, %d::pg_catalog.int2, 'SELECT')", parent.OID, column.Number),
				"SELECT ("+catalog.Identifier(column.Name)+") ON "+parent.SQL(), "The role can read that column."))
		}
		rights = append(rights, lockRight(p, key))
		// Postgres runs its own check as the parent's owner, and fails if that role has given up its rights.
		rights = append(rights, right{
			fmt.Sprintf(ownerMayLockSQL, parent.Owner, parent.OID, parent.SchemaOID),
			*reason.OwnerCannotLock.Because(parent.String()),
		})
		for _, schema := range append([]uint32{p.Target.SchemaOID, parent.SchemaOID}, key.Schemas()...) {
			if !slices.Contains(schemas, schema) {
				schemas = append(schemas, schema)
				rights = append(rights, granted(fmt.Sprintf("pg_catalog.has_schema_privilege(%d::pg_catalog.oid, 'USAGE')", schema),
					"USAGE ON SCHEMA "+catalog.Identifier(schemaName(p.facts, schema)), "The role can name objects in the schema."))
			}
		}
	}
	return rights
}

var ownerMayLockSQL = catalog.Qualified(`@has_table_privilege(%[1]d::@oid, %[2]d::@oid, 'SELECT')
	AND @has_table_privilege(%[1]d::@oid, %[2]d::@oid, 'UPDATE') AND @has_schema_privilege(%[1]d::@oid, %[3]d::@oid, 'USAGE')`)

var noFreshKeySQL = catalog.Qualified(`NOT EXISTS (SELECT FROM @pg_constraint
	WHERE conrelid = ANY(%s) AND contype = 'f' AND NOT convalidated AND @age(xmin) <= 0)`)

func schemaName(facts *catalog.Facts, oid uint32) string {
	for _, r := range facts.Relations {
		if r.SchemaOID == oid {
			return r.Schema
		}
	}
	for _, t := range facts.Types {
		if t.SchemaOID == oid {
			return t.Schema
		}
	}
	return strconv.Itoa(int(oid))
}

// AdmitColumns returns the select list whose values Admit reads. Rights are
// never cached: they hang on role memberships that no fingerprint covers.
func (p *Plan) AdmitColumns() string {
	mayHandBack, size := "false", "0"
	if p.handBackColumn != nil {
		mayHandBack = fmt.Sprintf("pg_catalog.has_column_privilege(%d::pg_catalog.oid, %d::pg_catalog.int2, 'UPDATE')", p.Target.OID, p.handBackColumn.Number)
	}
	if p.Copy != nil || p.load.Verb == statement.Insert && !p.Target.Partitioned() { // its rows may go as a COPY
		size = fmt.Sprintf("pg_catalog.pg_relation_size(%d)", p.Target.OID)
	}
	columns := []string{mayHandBack, size, newStorageSQL(p)}
	for _, r := range neededRights(p) {
		columns = append(columns, r.test)
	}
	if p.Referrers != nil {
		columns = append(columns, p.Referrers.RightsSQL())
	}
	return strings.Join(columns, ", ")
}

// Terms are what Admit found out about one run of a Plan.
type Terms struct {
	// HandBack says that suspect rows can be given to Postgres's own check.
	HandBack bool
	// Size is the target's size in bytes before a COPY, or an INSERT that could become one.
	Size int64
	// NewStorage says that this transaction may have created or truncated the target of such an INSERT.
	NewStorage bool
	// ReferrerRights is for the Permit of a DELETE's graph.
	ReferrerRights string
}

// Admit applies the rules that depend on the role's rights, and returns every
// one that fails. wholeTransaction says that the load is a transaction by
// itself, so no parent can follow it.
func (p *Plan) Admit(values [][]byte, wholeTransaction bool) (terms Terms, declines []*reason.Decline) {
	terms.HandBack = string(values[0]) == "t"
	terms.Size, _ = strconv.ParseInt(string(values[1]), 10, 64)
	terms.NewStorage = string(values[2]) == "t"
	if p.Referrers != nil {
		terms.ReferrerRights = string(values[len(values)-1])
	}
	for i, r := range neededRights(p) {
		if string(values[3+i]) != "t" {
			declines = append(declines, &r.lacking)
		}
	}
	if p.Copy != nil && p.Copy.SkipsRows && terms.Size > maxReadBack {
		declines = append(declines, reason.SkippedRows.Because(""))
	}
	if p.deferrableKey() != nil && !wholeTransaction {
		if decline := admitKeeping(p, terms); decline != nil {
			declines = append(declines, decline)
		}
	}
	return terms, declines
}

// pinningRights are asked only where PinnedSQL is used.
func pinningRights(p *Plan) (rights []right) {
	for _, key := range p.Keys {
		if key.Pinned() {
			rights = append(rights, granted(fmt.Sprintf("pg_catalog.has_table_privilege(%d::pg_catalog.oid, 'SELECT')", key.Parent.OID),
				"SELECT ON "+key.Parent.SQL(), "The role can read the table."))
		}
	}
	return rights
}
