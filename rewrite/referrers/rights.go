package referrers

import (
	"fmt"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
)

// Postgres acts on each child as its owner, past row security. The proxy has only the client's role.

// The places of the answers that RightsSQL gives for each table.
const (
	ownerMayAct = iota
	unfiltered
	mayUseSchema
	maySelect
	mayUpdate
	mayDelete
	unwritten  // by this transaction
	seemsEmpty // to the planner, however it has grown since

	answers
)

var writes = map[Step]*struct {
	answer       int
	right, power string
}{Null: {mayUpdate, "UPDATE", "change any row of the table."}, Delete: {mayDelete, "DELETE", "delete any row of the table."}}

var rightsTemplate = catalog.Qualified(`(SELECT @string_agg(@concat(
		%s @has_schema_privilege(relowner, relnamespace, 'USAGE') AND @has_table_privilege(relowner, oid, 'SELECT')
			AND @has_table_privilege(relowner, oid, 'UPDATE') AND @has_table_privilege(relowner, oid, 'DELETE'),
		NOT @row_security_active(oid), @has_schema_privilege(relnamespace, 'USAGE'),
		@has_table_privilege(oid, 'SELECT'), @has_table_privilege(oid, 'UPDATE'), @has_table_privilege(oid, 'DELETE'), %s, %s), '' ORDER BY oid)
	FROM @pg_class c WHERE oid = ANY(%s))`)

// userTypesTemplate is for keys with a type of the user's. Postgres names and calls its operator as the owner, and the proxy calls it as the client.
var userTypesTemplate = catalog.Qualified(`NOT EXISTS (SELECT FROM @unnest(%s) s WHERE NOT @has_schema_privilege(relowner, s, 'USAGE'))
	AND NOT EXISTS (SELECT FROM @pg_operator o WHERE o.oid = ANY(ARRAY(SELECT @unnest(conpfeqop) FROM @pg_constraint WHERE conrelid = c.oid))
		AND NOT (@has_function_privilege(relowner, oprcode::@oid, 'EXECUTE') AND @has_function_privilege(oprcode::@oid, 'EXECUTE'))) AND`)

// A rewrite makes every row this transaction's own.
var unwrittenSQL = catalog.Qualified(`oid <> ALL(ARRAY(SELECT relation FROM @pg_lock_status()
	WHERE pid = @pg_backend_pid() AND mode = ANY('{RowExclusiveLock,AccessExclusiveLock}'::@text[]) AND relation IS NOT NULL))`)

// The planner takes a table for empty if it had pages and no rows, or was never analysed and its declared widths fill a page.
var seemsEmptySQL = catalog.Qualified(`CASE WHEN relpages > 0 THEN reltuples < relpages
	ELSE (SELECT @sum(LEAST(atttypmod, 250)) FROM @pg_attribute WHERE attrelid = c.oid) > 3000 END IS TRUE`)

// RightsSQL is the expression whose value Permit reads.
func (g *Graph) RightsSQL() string {
	userTypes := ""
	if schemas := g.Schemas(); len(schemas) > 0 {
		userTypes = fmt.Sprintf(userTypesTemplate, catalog.OIDArray(schemas))
	}
	isUnwritten := "true"
	if slices.ContainsFunc(g.Keys, g.nullsBeforeCascade) {
		isUnwritten = unwrittenSQL
	}
	isMisjudged := "false"
	if slices.ContainsFunc(g.Keys, func(key *Key) bool { return key.Search == checksql.ByJoin }) {
		isMisjudged = seemsEmptySQL
	}
	return fmt.Sprintf(rightsTemplate, userTypes, isUnwritten, isMisjudged, catalog.OIDArray(g.facts.Reached))
}

// Schemas returns the user's schemas in which the keys' SQL names a type or an operator.
func (g *Graph) Schemas() (schemas []uint32) {
	for _, key := range g.Keys {
		if key.SQL != nil {
			schemas = append(schemas, key.SQL.Schemas()...)
		}
	}
	slices.Sort(schemas)
	return slices.DeleteFunc(slices.Compact(schemas), func(oid uint32) bool { return oid == 0 || oid == catalog.SystemSchemaOID })
}

// Limits holds one Limit for each Key, by its Index.
type Limits []Limit

// Permit returns what a role may do along each key. allows says which tables the operator lets the proxy write.
func (g *Graph) Permit(rights string, decoded bool, allows func(schema, table string) bool) Limits {
	reached := slices.Compact(slices.Sorted(slices.Values(g.facts.Reached)))
	has := func(r *catalog.Relation, answer int) bool {
		i, _ := slices.BinarySearch(reached, r.OID)
		return len(rights) == answers*len(reached) && rights[answers*i+answer] == 't'
	}
	limits := make(Limits, len(g.Keys))
	for i, key := range g.Keys {
		child, write := key.Child.Relation, writes[key.limit.Step]
		ownerless := func(r *catalog.Relation) bool { return !has(r, ownerMayAct) }
		written := func(r *catalog.Relation) bool { return !has(r, unwritten) }
		misjudged := func(r *catalog.Relation) bool { return has(r, seemsEmpty) }
		switch limits[i] = key.limit; {
		case key.limit.Step == Yield:
		case ownerless(child) || slices.ContainsFunc(key.parent.tree, ownerless):
			limits[i] = Limit{Yield, key.because(reason.OwnerCannotDelete)}
		case !has(child, unfiltered):
			limits[i] = Limit{Yield, reason.RowSecurity.Because("on " + child.String())}
		case !has(child, mayUseSchema):
			limits[i] = Limit{Yield, needs("USAGE ON SCHEMA "+catalog.Identifier(child.Schema), "The role can name objects in the schema.")}
		case !has(child, maySelect) && write != nil:
			limits[i] = Limit{Yield, needs("SELECT, "+write.right+" ON "+child.SQL(), "The role can read and "+write.power)}
		case !has(child, maySelect):
			limits[i] = Limit{Yield, needs("SELECT ON "+child.SQL(), "The role can read the table.")}
		case key.Search == checksql.ByJoin && slices.ContainsFunc(key.Child.tree, misjudged): // the plan would compare each row with each key
			limits[i] = Limit{Yield, reason.StaleChild.Because(child.String())}
		case key.limit.Step == Probe:
		case !allows(child.Schema, child.Name):
			limits[i] = Limit{Probe, reason.TableExcluded.Because(child.String())}
		case !has(child, write.answer):
			limits[i] = Limit{Probe, needs(write.right+" ON "+child.SQL(), "The role can "+write.power)}
		case g.nullsBeforeCascade(key) && (decoded || slices.ContainsFunc(key.Child.tree, written)):
			limits[i] = Limit{Probe, key.because(reason.NullBeforeCascade)}
		}
	}
	return limits
}

func needs(what, risk string) *reason.Decline {
	return &reason.Decline{Reason: reason.ReferrerPrivilege, Detail: "needs " + what, SQL: "GRANT " + what + " TO " + reason.Grantee + ";", Risk: risk}
}

// Hopeless returns the reason that any deleted row would make the proxy yield, or nil.
func (g *Graph) Hopeless(limits Limits) *reason.Decline {
	for _, set := range g.Root.Sets {
		for _, key := range set.Keys {
			if limit := limits[key.Index]; limit.Step == Yield && set.Leaves == nil {
				return limit.Why
			}
		}
	}
	return nil
}

// MayYield reports whether the rows can make the proxy give a DELETE up. SET NULL can break a constraint, and a cycle can be too deep to pay.
func (g *Graph) MayYield(limits Limits) bool {
	finished := map[*Table]bool{} // false while the search is below the table
	var yields func(t *Table) bool
	yields = func(t *Table) bool {
		if done, seen := finished[t]; seen {
			return !done
		}
		finished[t] = false
		for _, set := range t.Sets {
			if slices.ContainsFunc(set.Keys, func(key *Key) bool { return limits[key.Index].Step != Delete || yields(key.Child) }) {
				return true
			}
		}
		finished[t] = true
		return false
	}
	return yields(g.Root)
}
