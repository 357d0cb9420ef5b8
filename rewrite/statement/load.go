package statement

import (
	"encoding/binary"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
)

// Dialect is how the server reads the client's SQL.
type Dialect struct {
	Major           int
	StandardStrings bool
	ClientEncoding  string
	ServerEncoding  string
}

// Unicode reports whether both ends use UTF-8, so that names and positions outside ASCII are predictable.
func (d Dialect) Unicode() bool { return d.ClientEncoding == "UTF8" && d.ServerEncoding == "UTF8" }

// Load is one statement, or several INSERTs into one table, read as far as safety needs.
type Load struct {
	Verb    Verb // never Merge: that counts as the Insert or the Update whose triggers it fires
	Dialect Dialect
	Lookup  catalog.Lookup
	// Parameterised reports a $n, which a simple Query may not have.
	Parameterised bool

	operators   map[string]bool
	Assigned    map[string]bool // a superset of the columns in SET; nil without one
	Restated    map[string]bool // those that an upsert sets only to the value that it matched on
	HidesOld    bool            // the statement gives "old" a meaning of its own
	supplied    []string        // the column list; nil if there is none or defaults may be used anyway
	Merges      bool
	deletes     bool
	inWith      bool
	saysDefault bool
	AnySetting  bool // it calls current_setting with other than a harmless constant
	Unbounded   bool // the text does not limit the number of rows
	copy        copyOptions
}

// Statement is a statement's text with its Outline.
type Statement struct {
	SQL []byte
	Outline
}

// ReadLoad reads statements that share a verb and a target. parameterTypes has four bytes per OID.
func ReadLoad(statements []Statement, parameterTypes []byte, dialect Dialect) (*Load, *reason.Decline) {
	first := &statements[0]
	if !slices.Contains([]Verb{Insert, Update, Copy, Merge, Delete}, first.Verb) {
		return nil, reason.StatementShape.Because("")
	}
	l := &Load{Verb: first.Verb, Dialect: dialect, Unbounded: first.Rows == UnknownRows, operators: map[string]bool{}}
	w := &words{load: l, names: map[string]bool{}, tables: map[string]bool{}, qualifiers: map[string]bool{}, calls: map[string]bool{}}
	if len(statements) > 1 && slices.ContainsFunc(statements, func(s Statement) bool { return s.InWith() }) {
		return nil, reason.InScript.Because("")
	}
	if l.inWith = first.InWith(); l.inWith {
		if decline := w.readAround(first); decline != nil {
			return nil, decline
		}
		statements = []Statement{*first.Enclosed(dialect.StandardStrings)}
		first = &statements[0]
	}
	if first.Verb == Merge {
		if decline := l.readActions(first); decline != nil {
			return nil, decline
		}
	}
	for i := range statements {
		if decline := w.read(&statements[i]); decline != nil {
			return nil, decline
		}
	}
	l.Lookup = catalog.Lookup{
		Major: dialect.Major, Names: sorted(w.names), Qualifiers: sorted(w.qualifiers), Calls: sorted(w.calls),
		Types: UserTypes(parameterTypes), Operators: sorted(l.operators), Queries: l.Verb == Update || l.Verb == Delete || l.Merges || w.queries,
		Tables: sorted(w.tables), Casts: l.Verb != Copy,
	}
	l.Lookup.Table, _ = first.name[first.nameParts-1].Name(first.SQL)
	if first.nameParts == 2 {
		l.Lookup.Schema, _ = first.name[0].Name(first.SQL)
	}
	l.Lookup.Events = l.Events()
	if l.Verb == Copy {
		return l, l.readCopy(first)
	}
	for i := range statements {
		l.HidesOld = l.HidesOld || l.Assigned != nil && hidesOldRow(&statements[i], dialect.StandardStrings)
	}
	if len(statements) > 1 {
		l.supplied = nil
	} else if first.Verb == Insert && l.Assigned != nil {
		l.readRestated(first)
	}
	return l, nil
}

// UserTypes returns the distinct user-defined types in a list of OIDs.
func UserTypes(parameterTypes []byte) []uint32 {
	var types []uint32
	for oid := range slices.Chunk(parameterTypes, 4) {
		if oid := binary.BigEndian.Uint32(oid); oid >= catalog.FirstUserOID && !slices.Contains(types, oid) {
			types = append(types, oid)
		}
	}
	return types
}

// Shareable reports whether executions may share one check, as far as the text shows.
func (l *Load) Shareable() *reason.Decline {
	switch {
	case l.Verb == Update || l.Verb == Delete || l.Merges:
		return reason.PipelineOrder.Because("the statement updates rows")
	case l.inWith:
		return reason.PipelineOrder.Because("the INSERT is inside a WITH")
	}
	return nil
}

// IsASCII reports whether text has no byte above 0x7f.
func IsASCII[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i] >= 0x80 {
			return false
		}
	}
	return true
}

// MayUseDefault reports whether the load may evaluate a column's default.
func (l *Load) MayUseDefault(column string) bool {
	switch {
	case l.Verb == Copy:
		return l.supplied != nil && !slices.Contains(l.supplied, column)
	case l.saysDefault:
		return true
	}
	return l.Verb == Insert && !slices.Contains(l.supplied, column)
}

// ExistsSQL returns a row whose value is NULL if the target's name means nothing.
func (l *Load) ExistsSQL() string {
	name := catalog.Identifier(l.Lookup.Table)
	if l.Lookup.Schema != "" {
		name = catalog.Identifier(l.Lookup.Schema) + "." + name
	}
	return "SELECT pg_catalog.to_regclass(" + catalog.Literal(name) + ")::pg_catalog.oid"
}
