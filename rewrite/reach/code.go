package reach

import (
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// Code is all that a load can run.
type Code struct {
	Load     *statement.Load
	Facts    *catalog.Facts
	Triggers []catalog.Trigger // those that it fires, other than key checks
}

// Obstacle names something that might write or see the bracket, or returns "".
func (c Code) Obstacle() string { return c.follow(newReach(c.Facts)) }

func (c Code) recheck() *reach {
	r := newReach(c.Facts)
	for i := range c.Facts.Expressions {
		if e := &c.Facts.Expressions[i]; e.Kind != "default" {
			r.expression(e, route{repeated: true})
		}
	}
	return r
}

// RecheckMayRaise reports whether updating a row in place could fail with an error of some function's choosing.
func (c Code) RecheckMayRaise() bool { return c.recheck().raises }

// RecheckMayDiffer reports whether a row that passed its checks could fail them later in its transaction.
func (c Code) RecheckMayDiffer() bool {
	r := c.recheck()
	for v := range r.seen {
		if f := c.Facts.Function(v.function); f != nil && f.OID < catalog.FirstUserOID && !f.Immutable {
			return true
		}
	}
	return r.queries || r.settings
}

// LaterHook applies to a prepared statement that might be older than an operator or a cast of the user's, which its twin would find.
func (c Code) LaterHook() *reason.Decline {
	for _, h := range c.Facts.Hooks {
		f := c.Facts.Function(h.Function)
		named := h.Kind == catalog.UserOperator && slices.Contains(c.Load.Lookup.Operators, h.Name)
		cast := h.Kind == catalog.Cast && c.Load.Lookup.Casts && c.Facts.RunsUnnamed(h, true)
		if (named || cast) && f != nil && f.OID >= catalog.FirstUserOID && f.Extension == "" && !f.Compiled() {
			return reason.AmbiguousName.Because("the " + h.Kind + " of function " + f.Name)
		}
	}
	return nil
}

// follow visits the code that the facts show a load can reach. Every table and type in the facts counts, whatever brought it there.
func (c Code) follow(r *reach) string {
	l, facts := c.Load, c.Facts
	named := func(f *catalog.Function) bool { return f.Named }
	if obstacle := r.names(named, l.Lookup.Operators, l.AnySetting, route{}); obstacle != "" {
		return obstacle + " in the statement"
	}
	for _, t := range c.Triggers {
		if t.Enabled != "A" {
			continue // the rule on triggers has declined it
		}
		if obstacle := r.trigger(t); obstacle != "" {
			return obstacle + " in trigger " + t.Name
		}
	}
	for i := range facts.Expressions {
		e := &facts.Expressions[i]
		if e.Kind == "default" && !l.MayUseDefault(e.Name) {
			continue
		}
		if obstacle := r.expression(e, route{repeated: e.Kind != "default"}); obstacle != "" {
			return obstacle + " in " + e.Kind + " " + e.Name
		}
	}
	unnamed := route{support: true, repeated: true}
	for _, t := range facts.Types {
		if obstacle := r.functions(t.Supports, unnamed); obstacle != "" {
			return obstacle + " in type " + t.Name
		}
	}
	// A hook with a body can bring the casts within reach, so there are two passes.
	for range 2 {
		for _, hook := range facts.Hooks {
			if !facts.RunsUnnamed(hook, l.Lookup.Casts || r.parses) {
				continue
			}
			if obstacle := r.function(hook.Function, unnamed); obstacle != "" {
				return obstacle + " in a user-defined " + hook.Kind
			}
		}
	}
	return ""
}
