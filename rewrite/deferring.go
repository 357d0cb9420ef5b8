package rewrite

import (
	"fmt"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/internal/copyscan"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
)

// A deferrable key is kept until the commit, unless its load is a whole transaction.

func (p *Plan) deferrableKey() *checksql.Key {
	if i := slices.IndexFunc(p.Keys, func(key *checksql.Key) bool { return key.Deferrable }); i >= 0 {
		return p.Keys[i]
	}
	return nil
}

// Deferrable reports whether any of the keys is.
func (p *Plan) Deferrable() bool { return p.deferrableKey() != nil }

// AdmitKeeping declines to keep keys where handing their rows back would show in a change stream.
func AdmitKeeping(e catalog.Environment) *reason.Decline {
	if e.LogicalSlot {
		return reason.DeferredDecoded.Because("")
	}
	return nil
}

// admitKeeping demands that the keys keep their meaning, and that their rows can be handed back at any time.
func admitKeeping(p *Plan, terms Terms) *reason.Decline {
	if p.Target.Partitioned() { // a hand-back would lock every partition, and meet rows that are not the load's
		return reason.DeferredPartitions.Because(p.deferrableKey().Name)
	}
	form := checksql.Binary
	if p.Copy != nil && p.Copy.Options.Format != copyscan.Binary {
		form = checksql.CopyText
	}
	for _, key := range p.Keys {
		if key.Deferrable && slices.ContainsFunc(key.Columns, func(i int) bool { return p.Columns[i].Reinterpretable(form) }) {
			return reason.DeferredMeaning.Because(key.Name)
		}
		if p.Copy != nil && !key.Validated { // its rows could not be told from old ones that the transaction has updated
			return reason.DeferredNotValid.Because(key.Name)
		}
	}
	if p.facts.HasUnvalidatedCheck && p.Copy != nil { // a hand-back could meet such rows too
		return reason.DeferredNotValid.Because("a CHECK")
	}
	if p.Returning().UnchangedFlags() > 1 { // a hand-back checks all of a row's keys, changed or not
		return reason.DeferredUpdate.Because(p.deferrableKey().Name)
	}
	decline := reason.DeferredNoHandBack.Because(p.deferrableKey().Name)
	switch {
	case p.handBackColumn == nil || p.code().RecheckMayDiffer():
	case p.facts.HasExclusion: // its second check would wait for a writer that waits for the first
	case terms.HandBack:
		return nil
	default:
		decline.Reason = reason.DeferredNoUpdate
		decline.SQL = "GRANT UPDATE (" + catalog.Identifier(p.handBackColumn.Name) + ") ON " + p.Target.SQL() + " TO " + reason.Grantee + ";"
		decline.Risk = "The role can change that column."
	}
	return decline
}

var layoutSQL = catalog.Qualified(`@concat(@pg_relation_filenode(%d), ARRAY(SELECT @concat(xmin, ctid) FROM @pg_trigger
	WHERE tgrelid = %[1]d::@oid AND tgfoid = '@"RI_FKey_check_upd"'::@regproc::@oid ORDER BY oid))`)

// LayoutSQL is an expression that changes when the target's rows may have moved with no check queued:
// it has been rewritten, or the trigger of one of its keys has been dropped or switched.
func (p *Plan) LayoutSQL() string { return fmt.Sprintf(layoutSQL, p.Target.OID) }

// Involves reports whether any of the names is that of the target, a table above it, or a parent. The facts name no table that it merely inherits from.
func (p *Plan) Involves(names []string) bool {
	named := func(oid uint32) bool {
		return p.facts.Relation(oid) != nil && slices.Contains(names, p.facts.Relation(oid).Name)
	}
	inherits := len(p.facts.Ancestors) == 0 && slices.ContainsFunc(p.facts.Inheritance, func(i catalog.Inheritance) bool { return i.Child == p.Target.OID })
	return inherits || named(p.Target.OID) || slices.ContainsFunc(p.facts.Ancestors, named) ||
		slices.ContainsFunc(p.facts.ForeignKeys, func(key catalog.ForeignKey) bool { return named(key.Parent) })
}

// LostKey reports that a revised Plan can no longer follow one of its keys.
func (p *Plan) LostKey() bool { return slices.ContainsFunc(p.Keys, (*checksql.Key).Gone) }
