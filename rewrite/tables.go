package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// otherEffect applies to any change that checking the parents of the target's stored rows does not make up for.
func otherEffect(p *Plan) *reason.Decline {
	e := p.load.Effects()
	elsewhere := func(t statement.Table) bool { return t != p.load.Target() }
	return when(len(e.DeletesFrom) > 0 || slices.ContainsFunc(slices.Concat(e.InsertsInto, e.Updates), elsewhere))
}

// managedTable lets a hypertable be read. Citus plans any statement that touches a table of its own.
func managedTable(p *Plan) *reason.Decline {
	for _, m := range p.facts.Managed {
		isParent := func(key catalog.ForeignKey) bool { return key.Parent == m.Relation }
		if m.Extension == catalog.Citus || slices.Contains(p.facts.Tree, m.Relation) || slices.ContainsFunc(p.facts.ForeignKeys, isParent) {
			return found(m.Extension + " manages " + p.facts.Relation(m.Relation).String())
		}
	}
	return nil
}

func otherKindOfTarget(p *Plan) *reason.Decline {
	if p.Target.Kind == "f" {
		return reason.OtherStorage.Because(p.Target.String())
	}
	if p.Target.Kind != "r" && !p.Target.Partitioned() {
		return found(p.Target.String())
	}
	return nil
}

func otherKindOfLeaf(p *Plan) *reason.Decline {
	finding := anyOf(p.tree(), "", func(r *catalog.Relation) bool { return !r.Partitioned() && (r.Kind != "r" || !r.Heap) })
	if finding != nil {
		finding.Reason = reason.OtherStorage
	}
	return finding
}

func rewriteRule(p *Plan) *reason.Decline {
	return anyOf(p.tree(), "on ", func(r *catalog.Relation) bool { return r.HasRules })
}

func (p *Plan) parents() (parents []*catalog.Relation) {
	for _, key := range p.Keys {
		parents = append(parents, key.Parent)
	}
	return parents
}

func anyOf(tables []*catalog.Relation, preposition string, applies func(*catalog.Relation) bool) *reason.Decline {
	if i := slices.IndexFunc(tables, applies); i >= 0 {
		return found(preposition + tables[i].String())
	}
	return nil
}

func noKeyInPlay(p *Plan) *reason.Decline {
	assigned := func(c checksql.Column) bool { return p.load.Assigned[c.Name] }
	mayChangeKey := func(t catalog.Trigger) bool { // otherTrigger then declines
		return t.Type&beforeEachRow == beforeEachRow && triggerObstacle(p, t) != ""
	}
	disabled := func(t catalog.Trigger) bool { return isKeyCheck(t) && t.Enabled == "D" }
	switch {
	case len(p.unchecked) > 0 || slices.ContainsFunc(p.triggers.firing, isKeyCheck):
		return nil
	case len(p.Keys) == 0 && slices.ContainsFunc(p.facts.Triggers, disabled):
		return reason.KeysDisabled.Because("")
	}
	return when(len(p.Keys) == 0 || p.load.Verb == statement.Update && !slices.ContainsFunc(p.Columns, assigned) &&
		!slices.ContainsFunc(p.triggers.firing, mayChangeKey))
}

func oddKey(p *Plan) *reason.Decline {
	if len(p.unchecked) > 0 {
		return found(p.unchecked[0])
	}
	return nil
}

// lossyEncoding applies if names or keys could be changed, or refused, on the way to the proxy and back.
func lossyEncoding(p *Plan) *reason.Decline {
	d := p.load.Dialect
	if d.Unicode() {
		return nil
	}
	names := p.Rows().ReadBackSQL() + p.Target.SQL()
	for _, key := range p.Keys {
		names += key.MissingSQL(checksql.Binary, false) + key.Name
	}
	return lossyText(d, names, p.load.Verb != statement.Copy && slices.ContainsFunc(p.Columns, func(c checksql.Column) bool { return c.Textual }))
}

func lossyText(d statement.Dialect, names string, textKeys bool) *reason.Decline {
	if !statement.IsASCII(names) {
		return found("a name is not ASCII")
	}
	lossless := d.ClientEncoding == d.ServerEncoding || d.ClientEncoding == "SQL_ASCII" ||
		d.ClientEncoding == "UTF8" && strings.HasPrefix(d.ServerEncoding, "LATIN")
	if !lossless && textKeys {
		return found("text keys would be converted from " + d.ServerEncoding + " to " + d.ClientEncoding)
	}
	return nil
}

// AdmitPrepared declines a statement that was parsed some time ago, if parsing
// it again could give a name another meaning. The server does not notice that a name has become hidden.
func (p *Plan) AdmitPrepared() *reason.Decline {
	if len(p.facts.Hidden) > 0 {
		return reason.AmbiguousName.Because(p.facts.Hidden[0])
	}
	for _, f := range p.facts.Functions {
		overloads := func(other catalog.Function) bool { return other.Named && other.Name == f.Name && other.OID != f.OID }
		if f.Named && f.OID >= catalog.FirstUserOID && f.Extension == "" && slices.ContainsFunc(p.facts.Functions, overloads) {
			return reason.Overloaded.Because("function " + f.Name)
		}
	}
	return p.code().LaterHook()
}

// plainKinds are the kinds of relation that run no code when read, or whose code the facts list.
const plainKinds = "rpvmSctiI"

// reachableCode applies if anything that the load can run might write to
// another table, whose triggers would be silenced too, or see the bracket.
func reachableCode(p *Plan) *reason.Decline {
	facts := p.facts
	if obstacle := p.code().Obstacle(); obstacle != "" {
		return found(obstacle)
	}
	for _, oid := range facts.Sources {
		if r := facts.Relation(oid); r == nil || r.RowSecurity && mayReadAsAnother(p) || !strings.Contains(plainKinds, r.Kind) {
			return reason.OpaqueSource.Because(fmt.Sprint(r))
		}
	}
	return nil
}
