package rewrite

import (
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
)

// actionsFireSQL asks whether every trigger of some tables' keys is enabled, those on the parents included.
var actionsFireSQL = catalog.Qualified(`NOT EXISTS (SELECT FROM @pg_trigger WHERE tgenabled <> 'O'
	AND tgconstraint = ANY(ARRAY(SELECT oid FROM @pg_constraint WHERE conrelid = ANY(%s) AND contype = 'f' AND condeferrable)))`)

func (p *Plan) deferrableKey() *checksql.Key {
	if i := slices.IndexFunc(p.Keys, func(key *checksql.Key) bool { return key.Deferrable }); i >= 0 {
		return p.Keys[i]
	}
	return nil
}

// admitDeferring applies to a deferrable key when the transaction goes on after
// the load. Rows without a parent must be handed back. Rows with one get no
// check at COMMIT, so the parent's own triggers must be sure to protect them:
// our lock does not stop this same transaction from deleting it.
func (p *Plan) admitDeferring(terms Terms, actionsFire bool) *reason.Decline {
	key := p.deferrableKey()
	mayDefeatCascade := func(t catalog.Trigger) bool {
		return t.Enabled != "D" && t.Type&onDelete != 0 && t.Type&beforeEachRow == beforeEachRow
	}
	switch {
	case !actionsFire:
		return reason.DeferredDisabled.Because(key.Name)
	case p.facts.SetsConstraints != "":
		return reason.DeferredByFunction.Because(p.facts.SetsConstraints)
	case slices.ContainsFunc(p.facts.Triggers, mayDefeatCascade):
		return reason.DeferredBeforeDelete.Because(key.Name)
	case terms.HandBack:
		return nil
	}
	decline := reason.DeferredNoHandBack.Because(key.Name)
	if p.handBackColumn != nil {
		decline.Reason = reason.DeferredNoUpdate
		decline.SQL = "GRANT UPDATE (" + catalog.Identifier(p.handBackColumn.Name) + ") ON " + p.Target.SQL() + " TO " + reason.Grantee + ";"
		decline.Risk = "The role can change that column."
	}
	return decline
}
