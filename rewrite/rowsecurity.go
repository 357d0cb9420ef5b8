package rewrite

import (
	"fmt"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
)

// Row security is no obstacle to a role that it does not apply to: a superuser, one
// with BYPASSRLS, or the owner of a table without FORCE. That hangs on role attributes
// and memberships, so the guard asks the server each time. With row_security = off, where
// a policy would raise an error and not filter, it still answers that the policy applies.

var unfilteredTemplate = catalog.Qualified(`NOT EXISTS (SELECT FROM @unnest(%s) t WHERE @row_security_active(t))`)

func unfilteredSQL(tables ...*catalog.Relation) string {
	oids := make([]uint32, len(tables))
	for i, r := range tables {
		oids[i] = r.OID
	}
	return fmt.Sprintf(unfilteredTemplate, catalog.OIDArray(oids))
}

func secured(tables []*catalog.Relation) []*catalog.Relation {
	return slices.DeleteFunc(tables, func(r *catalog.Relation) bool { return r == nil || !r.RowSecurity })
}

func securedSources(p *Plan) []*catalog.Relation {
	var sources []*catalog.Relation
	for _, oid := range p.facts.Sources {
		sources = append(sources, p.facts.Relation(oid))
	}
	return secured(sources)
}

// unfilteredRows asks about partitions too. Their policies filter nothing that
// is read through the root, but they make Postgres keep the key out of its error.
func unfilteredRows(p *Plan) (rights []right) {
	for _, r := range secured(append([]*catalog.Relation{p.Target}, p.parents()...)) {
		rights = append(rights, right{unfilteredSQL(r), reason.Decline{Detail: "on " + r.String()}})
	}
	if partitions := secured(slices.DeleteFunc(p.tree(), func(r *catalog.Relation) bool { return r == p.Target })); len(partitions) > 0 {
		rights = append(rights, right{unfilteredSQL(partitions...), reason.Decline{Detail: "on a partition of " + p.Target.String()}})
	}
	return rights
}

// unfilteredSources keeps a policy's code from running with triggers off.
func unfilteredSources(p *Plan) []right {
	sources := securedSources(p)
	if len(sources) == 0 {
		return nil
	}
	return []right{{unfilteredSQL(sources...), *reason.OpaqueSource.Because(sources[0].String())}}
}

// mayReadAsAnother reports whether a source could be read with the rights of a
// view's or a function's owner, for whom row_security_active does not answer.
func mayReadAsAnother(p *Plan) bool {
	return slices.ContainsFunc(p.facts.Relations, func(r catalog.Relation) bool { return r.Kind == "v" }) ||
		slices.ContainsFunc(p.facts.Functions, func(f catalog.Function) bool { return f.Definer })
}

// TargetPolicies returns a query that must give true before the target is locked, and
// the decline if it does not; or "". The statement that locks would plan the policies.
func (p *Plan) TargetPolicies() (string, *reason.Decline) {
	if !p.Target.RowSecurity {
		return "", nil
	}
	return "SELECT " + unfilteredSQL(p.Target), reason.RowSecurity.Because("on " + p.Target.String())
}

// Closing returns the facts with a Changeable fingerprint that also
// fails if row security has come to apply since Admit, as after ALTER ROLE.
func (p *Plan) Closing(read *catalog.Facts) *catalog.Facts {
	tables := slices.Concat(secured(append(p.tree(), p.parents()...)), securedSources(p))
	if len(tables) == 0 {
		return read
	}
	facts := *read
	facts.Changeable.SQL = "CASE WHEN " + unfilteredSQL(tables...) + " THEN " + facts.Changeable.SQL + " END"
	return &facts
}
