package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/referrers"
	"pgsluice/rewrite/statement"
)

// deleteRules take the place of the rules on tables and rights for a DELETE. They judge its
// target. What stands in the way further down matters only if rows lead there: see referrers.Limit.
var deleteRules = []rule{
	{why: reason.ExtensionTable, tables: managedTable},
	{why: reason.NotHeap, tables: otherKindOfTarget},
	{why: reason.NoForeignKeys, tables: func(p *Plan) *reason.Decline { return when(len(p.Referrers.Keys) == 0) }},
	{why: reason.NotHeap, tables: otherKindOfLeaf},
	{why: reason.TableRule, tables: rewriteRule},
	{why: reason.UnsafeDelete, tables: inheritedDelete},
	{why: reason.UserTrigger, tables: func(p *Plan) *reason.Decline { return p.Referrers.Undeletable(p.Referrers.Root) }},
	{why: reason.UserCode, tables: reachableCode},
	{why: reason.UnrepeatableDelete, tables: unrepeatable},
	{why: reason.UnsafeEncoding, tables: lossyReferrers},

	{why: reason.RowSecurity, rights: unfilteredRows},
	{why: reason.UserCode, rights: unfilteredSources},
	{why: reason.ChildPrivilege, rights: childRights},
	{why: reason.ReferrerPrivilege, rights: keyTypeRights},
}

func (p *Plan) rules() []rule {
	if p.Referrers != nil {
		return deleteRules
	}
	return rules
}

// draftDelete has no Keys. Its Columns are those that other tables' keys reference.
func draftDelete(l *statement.Load, facts *catalog.Facts) *Plan {
	p := &Plan{Target: facts.Target, Referrers: referrers.New(facts), load: l, facts: facts}
	for _, name := range p.Referrers.Root.Returned {
		if name != "tableoid" { // the hidden RETURNING ends with that anyway
			p.Columns = append(p.Columns, checksql.Column{Name: name})
		}
	}
	return p
}

// AdmitDelete declines a DELETE that the connection's state rules out, whatever holds for loads.
func AdmitDelete(l *statement.Load, e catalog.Environment) *reason.Decline {
	if l.Verb == statement.Delete && !e.ReadCommitted {
		return reason.DeleteIsolation.Because("")
	}
	return nil
}

func inheritedDelete(p *Plan) *reason.Decline {
	if !p.Target.Partitioned() && slices.ContainsFunc(p.facts.Inheritance, func(edge catalog.Inheritance) bool { return edge.Parent == p.Target.OID }) {
		return found(p.Target.String())
	}
	return nil
}

func unrepeatable(p *Plan) *reason.Decline {
	if name := p.code().Unrepeatable(); name != "" {
		return found("function " + name)
	}
	return nil
}

func lossyReferrers(p *Plan) *reason.Decline {
	d := p.load.Dialect
	if d.Unicode() {
		return nil
	}
	names, textual := p.Target.SQL()+strings.Join(p.Referrers.Root.Returned, ""), false
	for _, key := range p.Referrers.Keys {
		if names += key.String(); key.SQL != nil {
			names += key.SQL.DeleteSQL(checksql.ByJoin, key.Child.Returned)
			textual = textual || key.SQL.Textual()
		}
	}
	return lossyText(d, names, textual)
}

func keyTypeRights(p *Plan) (rights []right) {
	for _, schema := range append(p.Referrers.Schemas(), p.Target.SchemaOID) {
		rights = append(rights, granted(fmt.Sprintf("pg_catalog.has_schema_privilege(%d::pg_catalog.oid, 'USAGE')", schema),
			"USAGE ON SCHEMA "+catalog.Identifier(schemaName(p.facts, schema)), "The role can name objects in the schema."))
	}
	return rights
}
