package reach

import (
	"encoding/hex"
	"slices"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/statement"
)

// TriggerObstacle says why ENABLE ALWAYS would not be enough, or returns "".
func TriggerObstacle(facts *catalog.Facts, t catalog.Trigger) string {
	r := newReach(facts)
	switch obstacle := r.trigger(t); {
	case t.Enabled == "R":
		return "is ENABLE REPLICA"
	case t.Internal != "" || t.Constraint != 0:
		return "is a constraint trigger"
	case obstacle != "":
		return "reaches " + strings.TrimSuffix(obstacle, ",")
	case t.Type&catalog.Before == 0 && !facts.Function(t.Function).Vouched && (r.notices || r.raises || r.queries):
		// Postgres would stop at a missing parent before it came to this trigger.
		return "could raise a message or read a table after a row with no parent"
	}
	return ""
}

func (r *reach) trigger(t catalog.Trigger) string {
	if f := r.facts.Function(t.Function); f != nil && (setsFirstArgument(f) || onlySkips(f)) {
		return ""
	}
	return r.function(t.Function, route{inFunction: true})
}

func onlySkips(f *catalog.Function) bool {
	return f.OID < catalog.FirstUserOID && f.Name == "suppress_redundant_updates_trigger"
}

// RowEffects says what a BEFORE trigger with this function may do to its row.
func RowEffects(f *catalog.Function, t catalog.Trigger) (mayChange func(column string) bool, maySkip bool) {
	switch {
	case onlySkips(f):
		return func(string) bool { return false }, true
	case setsFirstArgument(f):
		arguments, _ := hex.DecodeString(t.Arguments)
		first, _, _ := strings.Cut(string(arguments), "\x00")
		return func(column string) bool { return column == first || !statement.IsASCII(first) }, false
	case f.Vouched || f.Language != "plpgsql" || f.Body.Refusal != "":
		return func(string) bool { return true }, true
	}
	return func(column string) bool { return f.Body.AssignsAny || slices.Contains(f.Body.Assigns, column) }, f.Body.MaySkip
}
