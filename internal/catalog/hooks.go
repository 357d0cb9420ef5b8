package catalog

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// The kinds of Hook.
const (
	Cast         = "cast"
	relabelling  = "relabelling" // an implicit cast with no function, which lends one type another's operator classes
	UserOperator = "operator"
	typeClass    = "operator class"          // that the server can pick by a value's type
	indexClass   = "operator class in index" // on a table of the load
)

// Hook is a user-defined cast, operator or operator-class member: a function
// that can run without being named.
type Hook struct {
	Kind        string
	Left, Right uint32 // types
	Function    uint32 // 0 if there is none

	// Of an operator:
	OID      uint32
	Name     string
	Partners []uint32 // its commutator and negator, which the planner can put in its place
}

// RunsUnnamed reports whether the load can reach a cast or an operator class.
// casts says that it parses some text that may need one.
func (f *Facts) RunsUnnamed(hook Hook, casts bool) bool {
	switch hook.Kind {
	case indexClass:
		return true
	case Cast:
		// to_json and its kin look for a cast as they run. So do ||, quote_literal and quote_nullable, which are written in SQL.
		casts = casts || hook.Right == pgtype.JSONOID || hook.Right == pgtype.JSONBOID || hook.Right == pgtype.TextOID
		return casts && f.inPlay(hook.Left) && f.inPlay(hook.Right)
	}
	return hook.Kind == typeClass && f.inPlay(hook.Left) && f.inPlay(hook.Right)
}

// inPlay reports whether a value of the type could arise in the load, or be asked for.
func (f *Facts) inPlay(typ uint32) bool {
	return typ < FirstUserOID || f.keepsTypes || f.Type(typ) != nil ||
		slices.ContainsFunc(f.Relations, func(r Relation) bool { return r.RowType == typ || r.ArrayType == typ })
}
