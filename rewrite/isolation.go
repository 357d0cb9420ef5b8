package rewrite

import (
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
)

// AdmitIsolation declines a load whose check would not be Postgres's above READ COMMITTED.
// The caller must also show that the snapshot hides no change from the facts.
func (p *Plan) AdmitIsolation(e catalog.Environment, wholeTransaction bool) *reason.Decline {
	partitioned := slices.IndexFunc(p.Keys, func(key *checksql.Key) bool { return key.Parent.Partitioned() })
	switch {
	case partitioned >= 0:
		return reason.IsolationLevel.Because("Postgres looks past the snapshot in the partitioned table " + p.Keys[partitioned].Parent.String())
	case p.Target.Partitioned() && len(p.facts.Tree) == 1: // the probes take it for a table that its lock settles
		return reason.IsolationLevel.Because("the snapshot could hide the first partition of " + p.Target.String())
	case slices.ContainsFunc(p.facts.Relations, func(r catalog.Relation) bool { return r.Kind == "m" }):
		return reason.IsolationLevel.Because("a concurrent refresh of a materialized view would look like DDL")
	case p.Deferrable() && !wholeTransaction:
		return reason.IsolationLevel.Because(p.deferrableKey().Name + " is deferrable")
	case !e.Serializable:
	case p.Copy != nil:
		return reason.SerializableRead.Because("a COPY's rows may have to be read back")
	case p.load.Assigned != nil && !p.Returning().HasOldRow():
		return reason.SerializableRead.Because("the old rows would have to be looked up")
	}
	return nil
}

// NewProbe returns one of catalog.Unseen's queries, under the planner settings that it needs.
// The query itself gives back the client's, by which time it has been planned.
func NewProbe(unseen string, e catalog.Environment) catalog.Probe {
	setup, sql := "SELECT NULL", "SELECT "+unseen
	for i, name := range catalog.PlannerSettings {
		setup, sql = setup+", "+SetCall(name, "off"), sql+", "+SetCall(name, e.Planner[i])
	}
	return catalog.Probe{Setup: setup, SQL: sql}
}
