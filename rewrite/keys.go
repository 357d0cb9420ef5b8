package rewrite

import (
	"fmt"
	"slices"

	"pgsluice/internal/catalog"
)

// The event bits of pg_trigger.tgtype.
const (
	onInsert = 1 << 2
	onDelete = 1 << 3
	onUpdate = 1 << 4

	beforeEachRow = 1<<0 | 1<<1
)

// Key is one foreign key, as the partitions that have it share it.
type Key struct {
	Name       string
	Columns    []int // indexes into the Plan's Columns
	Parent     *catalog.Relation
	MatchFull  bool
	Deferrable bool
	Deferred   bool // initially
	// Leaves holds the key's trigger on each table that stores rows.
	Leaves map[uint32]KeyTrigger

	parentColumns []*catalog.Column
	toParent      []comparison
	toItself      []comparison
	validated     bool
}

// KeyTrigger is a key's check on one table. A row's checks run in order of Name.
type KeyTrigger struct {
	Name, Constraint string
}

// triggers sorts the enabled triggers of the target's tree by what they do.
type triggers struct {
	checks      map[int][]catalog.Trigger // the key checks on leaves, by event
	referenced  []string                  // columns that other tables' keys point at
	otherUpdate *catalog.Trigger          // any other trigger that an UPDATE fires
}

func isKeyCheck(t catalog.Trigger) bool {
	return t.Internal == "RI_FKey_check_ins" || t.Internal == "RI_FKey_check_upd"
}

func (l *Load) events() int {
	switch {
	case l.Verb == Update:
		return onUpdate
	case l.assigned != nil:
		return onInsert | onUpdate
	}
	return onInsert
}

// readTriggers declines if replica mode would change whether any trigger but a key check fires.
func (l *Load) readTriggers(facts *catalog.Facts, constraints map[uint32]*catalog.ForeignKey) (triggers, *Decline) {
	found := triggers{checks: map[int][]catalog.Trigger{}}
	for i, t := range facts.Triggers {
		table, key, event := facts.Relation(t.Relation), constraints[t.Constraint], t.Type&(onInsert|onUpdate)
		isCheck := isKeyCheck(t)
		switch {
		case t.Enabled == "D" || event == 0:
		case key != nil && isCheck && t.Enabled == "O":
			if !table.Partitioned() {
				found.checks[event] = append(found.checks[event], t)
			}
		case key != nil && !isCheck && t.Internal != "":
			found.referenced = append(found.referenced, key.ParentColumns...)
		case event&l.events() == 0:
			if event&onUpdate != 0 {
				found.otherUpdate = &facts.Triggers[i]
			}
		case t.Internal == "unique_key_recheck":
			return found, deferrableUnique.Because("on " + table.String())
		default:
			decline := userTrigger.Because(t.Name + " on " + table.String())
			decline.SQL = "ALTER TABLE " + table.SQL() + " DISABLE TRIGGER " + catalog.Identifier(t.Name) + ";"
			decline.Risk = "The trigger stops firing for every connection until it is enabled again."
			return found, decline
		}
	}
	return found, nil
}

// symmetric reports whether an UPDATE checks exactly the keys that an INSERT does.
func (t triggers) symmetric() bool {
	constraints := func(event int) []uint32 {
		var oids []uint32
		for _, trigger := range t.checks[event] {
			oids = append(oids, trigger.Constraint)
		}
		slices.Sort(oids)
		return oids
	}
	return slices.Equal(constraints(onInsert), constraints(onUpdate))
}

// readKeys turns check triggers into Keys, one for each distinct definition.
func (p *Plan) readKeys(checks []catalog.Trigger, constraints map[uint32]*catalog.ForeignKey) *Decline {
	byDefinition := map[string]*Key{}
	for _, t := range checks {
		fk := constraints[t.Constraint]
		definition := fmt.Sprintf("%#v", []any{fk.Parent, fk.Columns, fk.ParentColumns, fk.Operators, fk.MatchFull, fk.Deferrable, fk.Deferred})
		key := byDefinition[definition]
		if key == nil {
			var decline *Decline
			if key, decline = p.newKey(fk); decline != nil {
				return decline
			}
			byDefinition[definition] = key
			p.Keys = append(p.Keys, key)
		}
		// Of two identical keys on a table, the first to fire reports the error.
		if _, repeated := key.Leaves[t.Relation]; !repeated {
			key.Leaves[t.Relation] = KeyTrigger{Name: t.Name, Constraint: fk.Name}
		}
		key.validated = key.validated && fk.Validated
	}
	return nil
}

func (p *Plan) newKey(fk *catalog.ForeignKey) (*Key, *Decline) {
	facts := p.facts
	key := &Key{
		Name: fk.Name, Parent: facts.Relation(fk.Parent), MatchFull: fk.MatchFull, Deferrable: fk.Deferrable, Deferred: fk.Deferred,
		Leaves: map[uint32]KeyTrigger{}, validated: true,
	}
	if key.Parent.RowSecurity {
		return nil, rowSecurity.Because("on " + key.Parent.String())
	}
	if fk.Temporal {
		return nil, unsupportedKey.Because(fk.Name + " is temporal")
	}
	for i, name := range fk.Columns {
		own, theirs := facts.Column(facts.Target.OID, name), facts.Column(fk.Parent, fk.ParentColumns[i])
		child, childOK := resolveColumn(facts, name, own.Type, own.Modifier)
		parent, parentOK := resolveColumn(facts, theirs.Name, theirs.Type, theirs.Modifier)
		toParent, toParentOK := resolveComparison(facts, fk.Operators[i], parent, child)
		toItself, toItselfOK := resolveComparison(facts, fk.OwnOperators[i], child, child)
		if !childOK || !parentOK || !toParentOK || !toItselfOK {
			return nil, unsupportedKey.Because("column " + name + " of " + fk.Name)
		}
		toParent.oneToOne = toParent.oneToOne && !theirs.Nondeterministic
		column := slices.IndexFunc(p.Columns, func(c KeyColumn) bool { return c.Name == name })
		if column < 0 {
			column, p.Columns = len(p.Columns), append(p.Columns, child)
		}
		key.Columns, key.parentColumns = append(key.Columns, column), append(key.parentColumns, theirs)
		key.toParent, key.toItself = append(key.toParent, toParent), append(key.toItself, toItself)
	}
	return key, nil
}
