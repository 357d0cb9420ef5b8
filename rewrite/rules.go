package rewrite

import (
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// rule is one reason to leave a load alone, and how to tell whether it applies.
// It has one of the three tests. A test returns nil, or what it found; the rule supplies the Reason.
type rule struct {
	why        *reason.Reason
	connection func(catalog.Environment) *reason.Decline
	tables     func(*Plan) *reason.Decline
	rights     func(*Plan) []right // the server is asked about these whenever the guard runs
}

// rules holds the conditions on the connection, the tables and the rights of a load, in the order that they are reported.
// Those on its text are in ReadLoad. Those on how it is sent are the other Admit functions, and the Shareable methods.
var rules = []rule{
	{why: reason.CatalogPrivilege, connection: closedCatalog},
	{why: reason.ClientOptOut, connection: func(e catalog.Environment) *reason.Decline { return when(e.OptOut) }},
	{why: reason.ReadOnly, connection: func(e catalog.Environment) *reason.Decline { return when(e.ReadOnly) }},
	{why: reason.AlreadyReplica, connection: func(e catalog.Environment) *reason.Decline { return when(e.ReplicationRole == "replica") }},
	{why: reason.PlannerSettings, connection: func(e catalog.Environment) *reason.Decline { return when(e.InvitesJIT) }},
	{why: reason.SwitchPrivilege, connection: cannotSwitch},

	{why: reason.StatementShape, tables: otherEffect},
	{why: reason.ExtensionTable, tables: managedTable},
	{why: reason.NotHeap, tables: otherKindOfTarget},
	{why: reason.SetsReferenced, tables: changesReferencedKey},
	{why: reason.NoForeignKeys, tables: noKeyInPlay}, // early, since removing any other obstacle would not help
	{why: reason.NotHeap, tables: otherKindOfLeaf},
	{why: reason.TableRule, tables: rewriteRule},
	{why: reason.DeferrableUnique, tables: uniqueTrigger},
	{why: reason.BlindTrigger, tables: triggerHidesOldRows}, // first, since ENABLE ALWAYS would not help
	{why: reason.UserTrigger, tables: otherTrigger},
	{why: reason.UnsupportedKey, tables: oddKey},
	{why: reason.UnsafeUpdate, tables: riskyUpdate},
	{why: reason.BlindUpdate, tables: hiddenOldRows},
	{why: reason.UserCode, tables: reachableCode},
	{why: reason.UnsafeEncoding, tables: lossyEncoding},
	{why: reason.CopyOption, tables: unknownCopyFormat},
	{why: reason.CopyColumns, tables: keyOutsideCopy},
	{why: reason.UnevenPartitions, tables: copyNeedsPartitions},
	{why: reason.CopyOfNames, tables: copyOfNames},

	{why: reason.RowSecurity, rights: unfilteredRows},
	{why: reason.UserCode, rights: unfilteredSources},
	{why: reason.ChildPrivilege, rights: childRights},
	{why: reason.FreshKey, rights: settledKeys},
	{why: reason.ParentPrivilege, rights: parentRights},
	{why: reason.ParentPrivilege, rights: pinningRights},
}

func when(applies bool) *reason.Decline {
	if applies {
		return &reason.Decline{}
	}
	return nil
}

func found(detail string) *reason.Decline { return &reason.Decline{Detail: detail} }

func (r *rule) decline(finding *reason.Decline) *reason.Decline {
	if finding.Reason == nil {
		finding.Reason = r.why
	}
	return finding
}

// AdmitEnvironment applies the rules that depend on the connection alone.
func AdmitEnvironment(e catalog.Environment) *reason.Decline {
	for _, r := range rules {
		if r.connection == nil {
			continue
		}
		if finding := r.connection(e); finding != nil {
			return r.decline(finding)
		}
	}
	return nil
}

// NewPlan applies the rules that depend on the catalogs alone.
func NewPlan(l *statement.Load, facts *catalog.Facts) (*Plan, *reason.Decline) {
	if facts.Target == nil {
		return nil, reason.UnknownTable.Because("")
	}
	p := draft(l, facts)
	if decline := firstObstacle(p); decline != nil {
		return nil, decline
	}
	return p, nil
}

// NewKeylessPlan is NewPlan for a load that was declined only for having no keys to check.
func NewKeylessPlan(l *statement.Load, facts *catalog.Facts) (*Plan, *reason.Decline) {
	p := draft(l, facts)
	if decline := firstObstacle(p, reason.NoForeignKeys); decline != nil {
		return nil, decline
	}
	return p, nil
}

// firstObstacle applies the rules on tables, less those for the excused reasons.
func firstObstacle(p *Plan, excused ...*reason.Reason) *reason.Decline {
	for _, r := range p.rules() {
		if r.tables == nil || slices.Contains(excused, r.why) {
			continue
		}
		if finding := r.tables(p); finding != nil {
			return r.decline(finding)
		}
	}
	return nil
}

// neededRights lists the rules on rights as they apply to this Plan.
func neededRights(p *Plan) (all []right) {
	for _, r := range p.rules() {
		if r.rights == nil {
			continue
		}
		for _, needed := range r.rights(p) {
			needed.lacking = *r.decline(&needed.lacking)
			all = append(all, needed)
		}
	}
	return all
}
