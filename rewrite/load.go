package rewrite

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/internal/sqlscan"
)

const maxNames = 2000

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
	Verb    Verb
	Dialect Dialect
	Lookup  catalog.Lookup
	// Parameterised reports a $n, which a simple Query may not have.
	Parameterised bool

	operators   map[string]bool
	assigned    map[string]bool // a superset of the columns in SET; nil without one
	supplied    []string        // the column list; nil if there is none or defaults may be used anyway
	saysDefault bool
	unbounded   bool // the text does not limit the number of rows
	copy        copyOptions
}

// Statement is a statement's text with its Outline.
type Statement struct {
	SQL []byte
	Outline
}

// implicitOperators lists the keywords behind which the server looks up an operator by name.
var implicitOperators = map[string][]string{
	"in": {"=", "<>"}, "case": {"="}, "nullif": {"="}, "distinct": {"="}, "using": {"="}, "natural": {"="},
	"between": {"<", "<=", ">", ">="}, "like": {"~~", "!~~"}, "ilike": {"~~*", "!~~*"}, "similar": {"~", "!~"},
}

// ReadLoad reads statements that share a verb and a target. parameterTypes has four bytes per OID.
func ReadLoad(statements []Statement, parameterTypes []byte, dialect Dialect) (*Load, *Decline) {
	first := &statements[0]
	l := &Load{Verb: first.Verb, Dialect: dialect, unbounded: first.Rows == UnknownRows, operators: map[string]bool{}}
	names, calls := map[string]bool{}, map[string]bool{}
	for i := range statements {
		if decline := l.readWords(&statements[i], names, calls); decline != nil {
			return nil, decline
		}
	}
	l.Lookup = catalog.Lookup{
		Major: dialect.Major, Names: slices.Sorted(maps.Keys(names)), Calls: slices.Sorted(maps.Keys(calls)),
		Types: UserTypes(parameterTypes), Queries: names["update"] || names["select"] || names["table"],
	}
	l.Lookup.Table, _ = first.name[first.nameParts-1].Name(first.SQL)
	if first.nameParts == 2 {
		l.Lookup.Schema, _ = first.name[0].Name(first.SQL)
	}
	if l.Verb == Copy {
		return l, l.readCopy(first)
	}
	if len(statements) > 1 {
		l.supplied = nil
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
func (l *Load) Shareable() *Decline {
	if l.assigned != nil {
		return pipelineOrder.Because("the statement updates rows")
	}
	return nil
}

// readWords collects every identifier and operator. With no grammar it cannot
// tell what each one means, so the catalogs are asked about all of them.
func (l *Load) readWords(s *Statement, names, calls map[string]bool) *Decline {
	switch {
	case s.tooDeep:
		return TooLarge.Because("brackets nest too deeply")
	case s.malformed || s.nameParts > 2:
		return StatementShape.Because("")
	}
	if s.assignment != 0 {
		l.readAssignments(s.SQL[s.assignment:s.End])
	}
	listEnd := s.body
	if c := newCursor(s.SQL[s.body:s.End], l.Dialect.StandardStrings); l.Verb == Insert {
		if l.supplied = c.nameList(); l.supplied != nil {
			listEnd += c.previous.End
		}
	}
	hasWith := false
	for c := newCursor(s.SQL[:s.End], l.Dialect.StandardStrings); c.token.Kind != sqlscan.EOF; c.advance() {
		switch c.token.Kind {
		case sqlscan.Param:
			l.Parameterised = true
		case sqlscan.Operator:
			l.addOperator(s.SQL[c.token.Start:c.token.End])
		case sqlscan.Ident, sqlscan.QuotedIdent:
			name, ok := c.token.Name(s.SQL)
			switch {
			case !ok:
				return StatementShape.Because("a name is over-long or has Unicode escapes")
			case !l.Dialect.Unicode() && !IsASCII(name):
				return UnsafeEncoding.Because("a name is not ASCII")
			case len(names) > maxNames:
				return TooLarge.Because("too many distinct names")
			case name == "ctid" || name == "cmin" || name == "cmax":
				return StatementShape.Because("it mentions " + name + ", which the check can change")
			case hasWith && c.depth > 0 && c.isAny("insert", "update", "delete", "merge") && !c.endsLockingClause():
				return modifyingCTE.Because("")
			case c.token.Start >= s.body && (l.Verb == Copy || c.token.End <= listEnd):
				continue // only column names and options: no reason to depend on a table or type of that name
			}
			names[name] = true
			peek := c.scanner
			if inTarget := c.token.Start >= s.TableStart() && c.token.End <= s.body; !inTarget &&
				(c.after(".") || peek.Next().Is(s.SQL, "(")) {
				calls[name] = true // a.f can call f(a)
			}
			if c.token.Kind == sqlscan.Ident {
				hasWith = hasWith || name == "with"
				l.saysDefault = l.saysDefault || name == "default" || name == "overriding"
				for _, operator := range implicitOperators[name] {
					l.operators[operator] = true
				}
			}
		default:
		}
	}
	return nil
}

// endsLockingClause reports the UPDATE of FOR UPDATE or FOR NO KEY UPDATE. A
// column named key can come before a real UPDATE, but that one goes on with a table's name.
func (c *cursor) endsLockingClause() bool {
	peek := c.scanner
	return c.is("update") && (c.after("for") || c.after("key") && peek.Next().Is(c.sql, ")"))
}

func (l *Load) addOperator(operator []byte) {
	if bytes.Equal(operator, []byte("!=")) {
		operator = []byte("<>")
	}
	if !l.operators[string(operator)] { // looking allocates nothing; storing does
		l.operators[string(operator)] = true
	}
}

// readAssignments reads up to RETURNING rather than to the end of the SET list,
// which only a grammar could find. Extra names can only cause a decline.
func (l *Load) readAssignments(sql []byte) {
	if l.assigned == nil {
		l.assigned = map[string]bool{}
	}
	starts, inList := true, false
	for c := newCursor(sql, l.Dialect.StandardStrings); !c.done() && !c.clause("returning"); c.advance() {
		if c.depth == 0 {
			inList = starts && c.mark() == '('
		}
		if name, ok := c.token.Name(sql); ok && (starts || inList) {
			l.assigned[name] = true
		}
		starts = c.depth == 0 && c.mark() == ','
	}
}

// nameList reads (a, b, …), and returns nil if the brackets hold anything else.
func (c *cursor) nameList() []string {
	if !c.accept("(") {
		return nil
	}
	names := c.names()
	if !c.accept(")") {
		return nil
	}
	return names
}

func (c *cursor) names() []string {
	var names []string
	for more := true; more; more = c.accept(",") {
		name, ok := c.token.Name(c.sql)
		if !ok || c.is("select") {
			return nil
		}
		names = append(names, name)
		c.advance()
	}
	return names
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
