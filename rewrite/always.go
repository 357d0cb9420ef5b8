package rewrite

import (
	"slices"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reach"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// otherTrigger applies unless each trigger of the user's fires in replica mode too, and is harmless there.
func otherTrigger(p *Plan) (advice *reason.Decline) {
	judged := map[catalog.Trigger]bool{} // partitions repeat their table's triggers
	for _, t := range p.triggers.firing {
		table, alike := p.facts.Relation(t.Relation), t
		if alike.Relation = 0; rechecksUniqueness(t) || judged[alike] && table != p.Target {
			continue
		}
		judged[alike] = true
		switch obstacle := triggerObstacle(p, t); {
		case obstacle != "":
			return &reason.Decline{
				Detail: t.Name + " on " + table.String() + " " + obstacle, SQL: alterTrigger(table, t, "DISABLE"), Risk: disablingRisk,
			}
		case t.Enabled != "A" && (advice == nil || table == p.Target):
			advice = &reason.Decline{
				Detail: t.Name + " on " + table.String() + " cannot write, but is not ENABLE ALWAYS", SQL: alterTrigger(table, t, "ENABLE ALWAYS"),
				Risk: "The trigger then also fires wherever session_replication_role is replica: on a logical subscriber that has this " +
					"definition, where it could change or refuse replicated rows, and in tools that set it to skip triggers.",
			}
		}
	}
	return advice
}

// triggerObstacle says why a trigger may not fire in the bracket, even as ENABLE ALWAYS.
func triggerObstacle(p *Plan, t catalog.Trigger) string {
	obstacle := reach.TriggerObstacle(p.facts, t)
	if obstacle == "" && t.Type&beforeEachRow == beforeEachRow {
		return rowObstacle(p, t)
	}
	return obstacle
}

const disablingRisk = "The trigger stops firing for every connection until it is enabled again."

func alterTrigger(table *catalog.Relation, t catalog.Trigger, how string) string {
	return "ALTER TABLE " + table.SQL() + " " + how + " TRIGGER " + catalog.Identifier(t.Name) + ";"
}

// rowObstacle judges what a BEFORE trigger may do to its row. An INSERT's keys are read
// from the stored rows, but a COPY's come from its data, and an update is judged by its SET list.
func rowObstacle(p *Plan, t catalog.Trigger) string {
	mayChange, maySkip := reach.RowEffects(p.facts.Function(t.Function), t)
	var fixed []string
	switch {
	case p.load.Verb == statement.Copy && maySkip:
		return "could skip a row of the COPY"
	case p.load.Verb == statement.Copy:
	case t.Type&p.load.Events()&onUpdate != 0:
		fixed = slices.Clone(p.triggers.referenced)
		for _, table := range p.tree() {
			fixed = append(fixed, table.PartitionKey...)
		}
	default:
		return ""
	}
	for _, column := range p.Columns {
		fixed = append(fixed, column.Name)
	}
	for _, name := range fixed {
		if name == "" || mayChange(name) || p.facts.Generated(name) { // an expression could use any column
			return strings.TrimSpace("could change key " + name)
		}
	}
	return ""
}
