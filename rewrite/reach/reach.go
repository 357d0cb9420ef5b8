// Package reach finds the code that a load can run, and judges whether it is safe while triggers are off.
package reach

import (
	"fmt"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/internal/sqlcode"
)

// reach follows calls from function to function, and notes what the admitted ones can do.
// Its methods return "" or the first obstacle, such as "function f, which uses INSERT".
type reach struct {
	facts *catalog.Facts
	seen  map[visit]bool

	parses   bool // some body is parsed as the load runs, and may look up casts
	queries  bool // some function may read a table
	settings bool // a harmless one is read
	notices  bool
	raises   bool
}

// route is how a function comes to be called.
type route struct {
	support    bool // behind a cast, an operator or an index
	inFunction bool
	// repeated says that the server may run it more often with the proxy than without: when
	// it plans a statement again, or when a row is handed back. It must then say nothing.
	repeated bool
}

type visit struct {
	function, operator uint32
	route
}

func newReach(facts *catalog.Facts) *reach { return &reach{facts: facts, seen: map[visit]bool{}} }

func (r *reach) first(v visit) bool {
	seen := r.seen[v]
	r.seen[v] = true
	return !seen
}

func firstOf[T any](items []T, obstacle func(T) string) string {
	for _, item := range items {
		if found := obstacle(item); found != "" {
			return found
		}
	}
	return ""
}

func (r *reach) function(oid uint32, via route) string {
	f := r.facts.Function(oid)
	switch {
	case oid == 0 || !r.first(visit{function: oid, route: via}):
		return ""
	case f == nil:
		return fmt.Sprint("function ", oid)
	case oid < catalog.FirstUserOID && harmlessBuiltin(f, via.inFunction):
		return ""
	case oid < catalog.FirstUserOID:
		return "function " + f.Name
	}

	inside := route{inFunction: true, repeated: via.repeated || !f.Volatile && !f.Trigger}
	if obstacle := r.expression(&f.Stored, inside); obstacle != "" {
		return obstacle
	}
	switch {
	case f.Vouched:
		r.parses, r.queries = true, true
	case isPostGISCore(f):
		r.queries = r.queries || !via.support
	case isPureExtensionCore(f), via.support && onlyConverts(f):
	case f.Body.Refusal != "":
		return "function " + f.Name + ", which " + f.Body.Refusal + ","
	case inside.repeated && (f.Body.Notices || f.Body.Notifies):
		return "function " + f.Name + ", which sends a notice or notification,"
	default:
		return r.body(&f.Body, inside)
	}
	return ""
}

func (r *reach) body(b *sqlcode.Body, via route) string {
	r.parses, r.notices, r.raises = true, r.notices || b.Notices, r.raises || b.Raises
	for _, oid := range r.facts.Mentioned {
		table := r.facts.Relation(oid)
		r.queries = r.queries || table == nil || slices.Contains(b.Tables, table.Name)
	}
	called := func(f *catalog.Function) bool { return !f.Trigger && slices.Contains(b.Calls, f.Name) }
	return r.names(called, b.Operators, b.ReadsAnySetting, via)
}

// names follows every function and operator that some text could mean.
func (r *reach) names(called func(*catalog.Function) bool, operators []string, readsAnySetting bool, via route) string {
	for i := range r.facts.Functions {
		f := &r.facts.Functions[i]
		if !called(f) || f.OID < catalog.FirstUserOID && f.Name == sqlcode.CurrentSetting && !readsAnySetting {
			r.settings = r.settings || called(f)
			continue
		}
		if obstacle := r.function(f.OID, via); obstacle != "" {
			return obstacle
		}
	}
	return r.operators(func(h catalog.Hook) bool { return slices.Contains(operators, h.Name) }, via)
}

func (r *reach) operators(chosen func(catalog.Hook) bool, via route) string {
	via.support = true
	return firstOf(r.facts.Hooks, func(h catalog.Hook) string {
		if h.Kind != catalog.UserOperator || !chosen(h) || !r.first(visit{operator: h.OID, route: via}) {
			return ""
		}
		if obstacle := r.function(h.Function, via); obstacle != "" {
			return obstacle + " behind operator " + h.Name
		}
		return r.operators(func(other catalog.Hook) bool { return slices.Contains(h.Partners, other.OID) }, via)
	})
}

func (r *reach) expression(e *catalog.Expression, via route) string {
	r.queries, r.settings = r.queries || via.inFunction && len(e.Relations) > 0, r.settings || e.ReadsSetting
	if obstacle := r.functions(e.Calls, via); obstacle != "" {
		return obstacle
	}
	via.support = true
	if obstacle := r.functions(e.Supports, via); obstacle != "" || len(e.Operators) == 0 {
		return obstacle
	}
	return r.operators(func(h catalog.Hook) bool { return slices.Contains(e.Operators, h.OID) }, via)
}

func (r *reach) functions(oids []uint32, via route) string {
	return firstOf(oids, func(oid uint32) string { return r.function(oid, via) })
}
