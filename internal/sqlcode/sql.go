package sqlcode

import "pgsluice/internal/sqlscan"

// forbidden lists the words by which a query can write, or see what the check does to a row or the connection.
var (
	forbidden         = []string{"insert", "update", "delete", "merge", "into", "execute", "cursor", "refcursor"}
	forbiddenAnywhere = map[string]bool{"ctid": true, "cmin": true, "cmax": true, "xmax": true}
)

// implicitOperators lists the keywords behind which the server looks up an operator by name.
var implicitOperators = map[string][]string{
	"in": {"=", "<>"}, "case": {"="}, "nullif": {"="}, "distinct": {"="}, "using": {"="}, "natural": {"="},
	"between": {"<", "<=", ">", ">="}, "like": {"~~", "!~~"}, "ilike": {"~~*", "!~~*"}, "similar": {"~", "!~"},
	"cycle": {"=", "<>"},
}

// ImplicitOperators returns the operators that the server looks up for a keyword.
func ImplicitOperators(keyword string) []string { return implicitOperators[keyword] }

// implicitCalls lists the keywords behind which the grammar calls a function of another name, or with no brackets.
// It looks in pg_catalog, where a superuser may have added overloads.
var implicitCalls = map[string][]string{
	"trim": {"btrim", "ltrim", "rtrim"}, "extract": {"date_part"}, "zone": {"timezone"}, "local": {"timezone"},
	"escape": {"like_escape"}, "similar": {"similar_escape", "similar_to_escape"}, "normalized": {"is_normalized"},
	"overlaps": {"overlaps"}, "collation": {"pg_collation_for"}, "system_user": {"system_user"},
}

// ImplicitCalls returns the functions that the server looks up for a keyword.
func ImplicitCalls(keyword string) []string { return implicitCalls[keyword] }

// CallsByType reports the start of TREAT(x AS t), which calls whatever built-in function has the name of t.
func CallsByType(sql []byte, token, next sqlscan.Token) bool {
	return token.Is(sql, "treat") && next.Is(sql, "(")
}

// script reads the statements of a SQL function.
func (r *reader) script() {
	for !r.done() {
		if !r.accept(";") {
			r.query(r.until())
		}
	}
}

func (r *reader) query(tokens []sqlscan.Token) {
	if first := at(tokens, 0); !isAny(r.sql, first, "select", "with", "values", "table", "(") {
		r.refuseToken(first)
	}
	r.expression(tokens)
}

// expression reads what could follow SELECT, which may go on to a FROM clause.
func (r *reader) expression(tokens []sqlscan.Token) { r.words(tokens, Places{operand: true}) }

func (r *reader) words(tokens []sqlscan.Token, places Places) {
	for i, token := range tokens {
		places.Step(r.sql, token)
		switch {
		case token.Is(r.sql, "!="):
			r.Operators = append(r.Operators, "<>")
		case token.Kind == sqlscan.Operator:
			r.Operators = append(r.Operators, string(r.sql[token.Start:token.End]))
		case isName(token):
			r.word(token, at(tokens, i-1).Is(r.sql, "."), tokens[i+1:], &places)
		}
	}
}

func (r *reader) word(token sqlscan.Token, afterDot bool, rest []sqlscan.Token, places *Places) {
	name, _ := token.Name(r.sql)
	// PL/pgSQL takes INTO for a clause wherever it stands, even after a dot.
	if forbiddenAnywhere[name] || token.Is(r.sql, "into") || !afterDot && (isAny(r.sql, token, forbidden...) || CallsByType(r.sql, token, at(rest, 0))) {
		r.refuseToken(token)
	}
	r.Names = append(r.Names, name)
	if places.MayNameTable(r.sql, at(rest, 0)) {
		r.Tables = append(r.Tables, name)
	}
	if afterDot || at(rest, 0).Is(r.sql, "(") { // a.f can call f(a)
		r.Calls = append(r.Calls, name)
		i := -1
		next := func() sqlscan.Token { i++; return at(rest, i) }
		r.ReadsAnySetting = r.ReadsAnySetting || name == CurrentSetting && !HarmlessArguments(r.sql, next)
	}
	r.Calls = append(r.Calls, implicitCalls[name]...)
	r.Operators = append(r.Operators, implicitOperators[name]...)
}
