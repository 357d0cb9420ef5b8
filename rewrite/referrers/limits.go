package referrers

import (
	"cmp"
	"slices"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reach"
	"pgsluice/rewrite/reason"
)

// Step is what the proxy does along a key, once its parent has lost rows. A level's steps run in this order.
type Step uint8

const (
	// Yield gives the whole statement to Postgres.
	Yield Step = iota
	// Probe proves that there is no child, and yields if there is.
	Probe
	// Null sets the children's key to NULL.
	Null
	// Delete deletes them.
	Delete
)

// Limit is the most that the proxy may do along a key. Why is the verdict if it has to yield there.
type Limit struct {
	Step Step
	Why  *reason.Decline
}

func (g *Graph) limitOf(key *Key) Limit {
	if why := g.unprovable(key); why != nil {
		return Limit{Yield, why}
	}
	step, why := Probe, key.because(reason.RowsRefer)
	switch key.Action {
	case catalog.Cascade:
		step, why = Delete, g.Undeletable(key.Child)
	case catalog.SetNull:
		step, why = Null, g.unnullable(key)
	}
	if why != nil {
		step = Probe
	}
	return Limit{step, why}
}

// event is the trigger event of the statement that Postgres runs on the child, or 0 for a query.
func (key *Key) event() int {
	switch key.Action {
	case catalog.Cascade:
		return catalog.OnDelete
	case catalog.SetNull, catalog.SetDefault:
		return catalog.OnUpdate
	}
	return 0
}

// unprovable says why Postgres's statement on the child may matter even if it finds no row, or why ours might not find the same.
func (g *Graph) unprovable(key *Key) *reason.Decline {
	child, writes := key.Child, key.event() != 0
	if key.SQL == nil {
		return key.because(reason.UnsupportedKey)
	}
	refusesNull := func(c catalog.Column) bool {
		return c.AlwaysIdentity && c.Relation == child.OID && slices.Contains(key.Nulled, c.Name)
	}
	repeats := len(slices.Compact(slices.Sorted(slices.Values(key.Nulled)))) < len(key.Nulled)
	if key.Action == catalog.SetNull && (repeats || slices.ContainsFunc(g.facts.ReachedColumns, refusesNull)) {
		return key.because(reason.DeleteRefused)
	}
	if writes && child.HasRules {
		return reason.TableRule.Because("on " + child.String())
	}
	if slices.ContainsFunc(g.triggers[child.OID], func(t catalog.Trigger) bool { return fires(t, key.event()) && t.Type&catalog.ForEachRow == 0 }) {
		return reason.DeleteTrigger.Because("a statement trigger on " + child.String())
	}
	columns := g.names(child.OID, key.reference.Columns)
	for _, r := range child.tree {
		switch {
		case key.Unindexed && slices.ContainsFunc(r.PartitionKey, func(name string) bool { return slices.Contains(columns, name) }):
			return key.because(reason.PrunedChild)
		case slices.ContainsFunc(g.facts.Managed, func(m catalog.Managed) bool { return m.Relation == r.OID }):
			return reason.ExtensionTable.Because(r.String())
		case !r.Partitioned() && (r.Kind != "r" || !r.Heap):
			return reason.OtherStorage.Because(r.String())
		case writes && g.facts.PublishesChanges && (!r.Partitioned() && !r.ReplicaIdentity || slices.Contains(g.facts.PartlyPublished, r.OID)):
			return reason.PublishedChild.Because(r.String())
		}
	}
	for i := range g.facts.ReachedCode {
		if e := &g.facts.ReachedCode[i]; child.holds(e.Owner) {
			if obstacle := reach.StoredObstacle(g.facts, e); obstacle != "" {
				return reason.UserCode.Because(strings.TrimSuffix(obstacle, ",") + ", in the definition of " + child.String())
			}
		}
	}
	if key.Action == catalog.SetDefault {
		return key.because(reason.SetsDefault)
	}
	return nil
}

// fires counts a replica's trigger too, which the switch would bring to life.
func fires(t catalog.Trigger, event int) bool {
	return t.Enabled != "D" && t.Type&event != 0 && t.Internal == ""
}

// withTrigger declines a table if it, or a partition, has such a trigger.
func (g *Graph) withTrigger(t *Table, why *reason.Reason, such func(catalog.Trigger) bool) *reason.Decline {
	if i := slices.IndexFunc(t.tree, func(r *catalog.Relation) bool { return slices.ContainsFunc(g.triggers[r.OID], such) }); i >= 0 {
		return why.Because("on " + t.tree[i].String())
	}
	return nil
}

func (g *Graph) rowTrigger(t *Table, event int) *reason.Decline {
	return g.withTrigger(t, reason.DeleteTrigger, func(t catalog.Trigger) bool { return fires(t, event) })
}

// Undeletable says why deleting with triggers off, and following the keys, is not all that Postgres would do to a table.
func (g *Graph) Undeletable(t *Table) *reason.Decline {
	odd := func(t catalog.Trigger) bool {
		return t.Internal != "" && t.Type&catalog.OnDelete != 0 && (t.Enabled != "O" || !t.ActsOnDelete())
	}
	return cmp.Or(g.withTrigger(t, reason.DeleteKeyDisabled, odd), g.rowTrigger(t, catalog.OnDelete))
}

// unnullable demands that the update can neither start actions of its own, nor change what another key finds.
// It runs with triggers on, so Postgres checks the row as it would have.
func (g *Graph) unnullable(key *Key) *reason.Decline {
	changed := slices.Clone(key.Nulled)
	for _, c := range g.facts.ReachedColumns {
		if c.Generated && key.Child.holds(c.Relation) {
			changed = append(changed, c.Name)
		}
	}
	changes := func(name string) bool { return name == "" || slices.Contains(changed, name) }
	for _, r := range key.Child.tree {
		if slices.ContainsFunc(r.PartitionKey, changes) {
			return key.because(reason.SharedNullColumn)
		}
	}
	for _, r := range g.facts.References {
		if key.Child.holds(r.Parent) && slices.ContainsFunc(g.names(r.Parent, r.ParentColumns), changes) {
			return key.because(reason.SharedNullColumn)
		}
	}
	for _, other := range g.Keys {
		columns := g.names(other.Child.OID, other.reference.Columns)
		// Whichever of these comes first leaves the row as the other would.
		alike := other.Action == catalog.SetNull && slices.Equal(other.Nulled, key.Nulled)
		if !alike && other.Child.overlaps(key.Child) && slices.ContainsFunc(columns, changes) {
			return key.because(reason.SharedNullColumn)
		}
	}
	nullsToo := func(other *Key) bool {
		return other.Action == catalog.SetNull && other.Child.overlaps(key.Child) && !slices.Equal(other.Nulled, key.Nulled)
	}
	conflicts := func(index catalog.LeadingColumn) bool { return index.MayConflict && key.Child.holds(index.Relation) }
	deferrable := g.withTrigger(key.Child, reason.NullBeforeCascade, func(t catalog.Trigger) bool { return t.Deferrable }) != nil
	twice := slices.ContainsFunc(g.Keys, nullsToo) // the order decides which checks the second update queues
	if twice && deferrable || g.nullsBeforeCascade(key) && (deferrable || twice || slices.ContainsFunc(g.facts.ReachedIndexes, conflicts)) {
		return key.because(reason.NullBeforeCascade)
	}
	return cmp.Or(g.rowTrigger(key.Child, catalog.OnUpdate), g.ownersCode(key.Child))
}

// ownersCode finds code that Postgres would run as the table's owner, and the proxy as the client. Any domain in the facts counts.
func (g *Graph) ownersCode(t *Table) *reason.Decline {
	for _, e := range slices.Concat(g.facts.ReachedCode, g.facts.Expressions) {
		if e.Kind != "domain" && (e.Kind == "default" || !t.holds(e.Owner)) {
			continue
		}
		if name := reach.Unportable(g.facts, &e); name != "" {
			return reason.OwnersCode.Because("function " + name + ", for " + t.String())
		}
	}
	return nil
}

// nullsBeforeCascade reports that the proxy may update a row that Postgres would only have deleted. A change stream would show that,
// a deferrable check would stay pending, a unique index could wait, and a row that the transaction has written already would have its other parents locked.
func (g *Graph) nullsBeforeCascade(key *Key) bool {
	cascades := func(other *Key) bool { return other.Action == catalog.Cascade && other.Child.overlaps(key.Child) }
	return key.Action == catalog.SetNull && slices.ContainsFunc(g.Keys, cascades)
}

func (t *Table) overlaps(other *Table) bool { return t.holds(other.OID) || other.holds(t.OID) }
