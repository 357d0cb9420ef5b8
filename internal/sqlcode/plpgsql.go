package sqlcode

import (
	"slices"

	"pgsluice/internal/sqlscan"
)

// The server ends a dotted name at one of its reserved words, or after three parts. After INTO, the rest would join the query.
const maxTargetParts = 3

var reserved = []string{
	"all", "begin", "by", "case", "declare", "else", "end", "execute", "for", "foreach", "from", "if",
	"in", "into", "loop", "not", "null", "or", "strict", "then", "to", "using", "when", "while",
}

// builtinTypeWords are the words with which the usual built-in types are declared.
var builtinTypeWords = []string{
	"bigint", "bool", "boolean", "bytea", "char", "character", "constant", "date", "decimal", "double", "float", "float4", "float8",
	"inet", "int", "int2", "int4", "int8", "integer", "interval", "json", "jsonb", "name", "not", "null", "numeric", "oid", "precision", "real",
	"record", "smallint", "text", "time", "timestamp", "timestamptz", "tsvector", "uuid", "varchar", "varying", "with", "without", "zone",
}

// function reads a PL/pgSQL body. The methods below follow the server's grammar, less every statement that is not admitted.
func (r *reader) function() {
	for r.accept("#") {
		r.expect("variable_conflict", "print_strict_params")
		r.name()
	}
	r.label()
	r.block()
	if r.accept(";"); !r.done() {
		r.refuseToken(r.take())
	}
}

func (r *reader) label() {
	if r.accept("<<") {
		r.declared(r.name())
		r.expect(">>")
	}
}

// declared notes a new name. One that hides a trigger's row leaves us unable to follow that row.
func (r *reader) declared(name string) {
	if name == "new" || name == "old" {
		r.AssignsAny, r.MaySkip = true, true
	}
}

func (r *reader) block() {
	for r.accept("declare") {
		for !r.done() && !r.is("begin", "declare") {
			r.declaration()
		}
	}
	r.expect("begin")
	r.statements()
	if r.accept("exception") {
		for r.accept("when") {
			r.until("then")
			r.expect("then")
			r.statements()
		}
	}
	r.expect("end")
	r.endLabel()
}

func (r *reader) endLabel() {
	if isName(at(r.tokens, 0)) {
		r.take()
	}
}

func (r *reader) declaration() {
	r.declared(r.name())
	if r.is("alias") {
		r.AssignsAny, r.MaySkip = true, true
	}
	typ := r.until(":=", "=", "default")
	r.KeepsTypes = r.KeepsTypes || slices.ContainsFunc(typ, func(token sqlscan.Token) bool {
		return isAny(r.sql, token, ".", "%") || isName(token) && !isAny(r.sql, token, builtinTypeWords...)
	})
	// In the zero Places, and with no operator among them, each of the type's names may be a table's.
	r.words(typ, Places{})
	if r.accept(":=", "=", "default") {
		r.expression(r.until())
	}
	r.expect(";")
}

func (r *reader) statements() {
	if r.nesting++; r.nesting > maxNesting {
		r.refuse("nests too deeply")
	}
	for !r.done() && (r.assigning() || !r.is("end", "else", "elsif", "elseif", "when", "exception")) {
		r.statement()
		r.expect(";")
	}
	r.nesting--
}

// assigning reports a statement that starts with a variable. No SQL command has such a second token.
func (r *reader) assigning() bool {
	first := at(r.tokens, 0)
	return (isName(first) || first.Kind == sqlscan.Param) && isAny(r.sql, at(r.tokens, 1), ":=", "=", "[", ".")
}

func (r *reader) statement() {
	r.label()
	switch {
	case r.assigning():
		r.assignment()
	case r.is("declare", "begin"):
		r.block()
	case r.accept("if"):
		r.branches("if", "elsif", "elseif")
	case r.accept("case"):
		r.Operators = append(r.Operators, "=")
		r.expression(r.until("when"))
		r.expect("when")
		r.branches("case", "when")
	case r.is("loop", "while", "for", "foreach"):
		r.loop()
	case r.accept("exit", "continue"):
		r.until("when")
		r.expression(r.until())
	case r.accept("return"):
		r.result()
	case r.accept("raise"):
		notice := r.accept("debug", "log", "info", "notice", "warning")
		r.Notices, r.Raises = r.Notices || notice, r.Raises || !notice
		r.expression(r.until())
	case r.accept("assert"):
		r.Raises = true
		r.expression(r.until())
	case r.accept("perform"):
		r.expression(r.until())
	case r.accept("get"):
		r.diagnostics()
	case r.accept("notify"):
		r.Notifies = true
		if r.name(); r.accept(",") && r.take().Kind != sqlscan.String {
			r.refuseToken(sqlscan.Token{})
		}
	case r.accept("null"):
	default:
		r.selectInto()
	}
}

func (r *reader) assignment() {
	if r.is(forbidden...) {
		r.refuseToken(r.take())
	}
	r.target()
	r.expression(r.until(":=", "=")) // subscripts, and fields after them
	r.expect(":=", "=")
	r.expression(r.until())
}

// target reads a variable or field that is given a value.
func (r *reader) target() {
	parts := []string{""}
	if at(r.tokens, 0).Kind == sqlscan.Param {
		r.take()
	} else {
		parts[0] = r.name()
	}
	for r.accept(".") {
		if len(parts) == maxTargetParts || r.is(reserved...) {
			r.refuseToken(sqlscan.Token{})
		}
		parts = append(parts, r.name())
	}
	switch {
	case len(parts) > 1 && parts[0] == "new" && !slices.Contains(parts[1:], "new") && !slices.Contains(parts, "old"):
		r.Assigns = append(r.Assigns, parts[1])
	case slices.Contains(parts, "new") || slices.Contains(parts, "old"):
		r.AssignsAny = true
	}
}

func (r *reader) targets() {
	for more := true; more; more = r.accept(",") {
		r.target()
	}
}

func (r *reader) branches(closer string, openers ...string) {
	for more := true; more; more = r.accept(openers...) {
		r.expression(r.until("then"))
		r.expect("then")
		r.statements()
	}
	if r.accept("else") {
		r.statements()
	}
	r.expect("end")
	r.expect(closer)
}

func (r *reader) loop() {
	switch {
	case r.accept("while"):
		r.expression(r.until("loop"))
	case r.accept("foreach"):
		r.targets()
		if r.accept("slice") {
			r.take()
		}
		r.expect("in")
		r.expect("array")
		r.expression(r.until("loop"))
	case r.accept("for"):
		r.targets()
		r.expect("in")
		if first := r.until("..", "loop"); r.accept("..") {
			r.expression(first)
			r.expression(r.until("loop"))
		} else {
			r.query(first)
		}
	}
	r.expect("loop")
	r.statements()
	r.expect("end")
	r.expect("loop")
	r.endLabel()
}

func (r *reader) result() {
	if r.accept("query") {
		r.query(r.until())
		return
	}
	r.accept("next")
	value := r.until()
	only := func(word string) bool { return len(value) == 1 && value[0].Is(r.sql, word) }
	r.MaySkip = r.MaySkip || !only("new")
	r.AssignsAny = r.AssignsAny || !only("new") && !only("old") && !only("null")
	r.expression(value)
}

func (r *reader) diagnostics() {
	r.accept("current", "stacked")
	r.expect("diagnostics")
	for more := true; more; more = r.accept(",") {
		r.target()
		r.expect(":=", "=")
		r.name()
	}
}

// selectInto reads a query as the server gets it: PL/pgSQL cuts the INTO clause out, and what stood on either side meets.
func (r *reader) selectInto() {
	if !r.is("select", "with", "values", "table", "(") {
		r.refuseToken(r.take())
	}
	tokens := r.until("into")
	if r.accept("into") {
		r.Raises = r.accept("strict") || r.Raises
		r.targets()
		if !r.is("from", ";") && !at(tokens, len(tokens)-1).Is(r.sql, "select") {
			r.refuse("has an INTO clause in an unusual place")
		}
		tokens = slices.Concat(tokens, r.until())
	}
	r.query(tokens)
}
