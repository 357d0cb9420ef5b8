package rewrite

import (
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// EnvironmentObstacles is AdmitEnvironment without stopping at the first.
func EnvironmentObstacles(e catalog.Environment) (all []*reason.Decline) {
	for _, r := range rules {
		if r.connection == nil {
			continue
		}
		if finding := r.connection(e); finding != nil {
			all = append(all, r.decline(finding))
		}
	}
	return all
}

// Obstacles is NewPlan without stopping at the first; some may be repeated. The Plan
// is good for Admit alone, and is nil if no right could make a difference.
func Obstacles(l *statement.Load, facts *catalog.Facts) (_ *Plan, all []*reason.Decline) {
	if facts.Target == nil {
		return nil, []*reason.Decline{reason.UnknownTable.Because("")}
	}
	p := draft(l, facts)
	for _, r := range p.rules() {
		if r.tables == nil {
			continue
		}
		finding := r.tables(p)
		if finding == nil {
			continue
		}
		if finding = r.decline(finding); finding.NothingToGain() && len(all) > 0 {
			return nil, all
		}
		if all = append(all, finding); finding.NothingToGain() || finding.Reason == reason.ExtensionTable {
			return nil, all
		}
		for _, narrower := range oneCulpritEach(p) {
			if finding := r.tables(narrower); finding != nil {
				all = append(all, r.decline(finding))
			}
		}
	}
	return p, all
}

// oneCulpritEach returns a copy of the Plan for each trigger, odd key and stored
// expression, without the others of its kind. A rule names only the first that it meets.
func oneCulpritEach(p *Plan) (plans []*Plan) {
	narrow := func(change func(*Plan)) {
		narrower := *p
		change(&narrower)
		plans = append(plans, &narrower)
	}
	for _, t := range p.triggers.firing {
		original := func(o catalog.Trigger) bool { return o.Relation == p.Target.OID && o.Name == t.Name }
		if t.Relation == p.Target.OID || !slices.ContainsFunc(p.triggers.firing, original) {
			narrow(func(q *Plan) { q.triggers.firing = []catalog.Trigger{t} })
		}
	}
	for _, key := range p.unchecked {
		narrow(func(q *Plan) { q.unchecked = []string{key} })
	}
	for _, e := range p.facts.Expressions {
		original := func(o catalog.Expression) bool {
			return o.Owner == p.Target.OID && o.Kind == e.Kind && slices.Equal(o.Calls, e.Calls)
		}
		if e.Owner == p.Target.OID || !slices.ContainsFunc(p.facts.Expressions, original) {
			facts := *p.facts
			facts.Expressions = []catalog.Expression{e}
			narrow(func(q *Plan) { q.facts = &facts })
		}
	}
	return plans
}
