package sqlcode

import "pgsluice/internal/sqlscan"

// Places tells, without a grammar, the names that can only be columns or variables
// from those that might be a table, or a table's row type. In doubt, they might.
//
// The zero value stands where anything may come next.
type Places struct {
	inFrom  bool   // a comma or a bracket may be followed by a table
	outer   []bool // inFrom outside each open bracket
	operand bool   // the last token opens an expression
	label   bool   // the last token makes a plain name of any keyword
	sorting bool   // the last token is GROUP or ORDER
	dotted  bool   // the last token is a dot
	column  bool   // the current name, with its qualifiers, began where an expression does
}

// Step takes the next token.
func (p *Places) Step(sql []byte, token sqlscan.Token) {
	operand, label, dotted, sorting := p.operand, p.label, p.dotted, p.sorting
	p.operand, p.label, p.dotted, p.sorting = token.Kind == sqlscan.Operator, false, false, false
	switch {
	case isName(token):
		p.column = dotted && p.column || !dotted && operand
		if !label {
			p.keyword(sql, token, sorting)
		}
	case token.Kind == sqlscan.Punct && token.End-token.Start == 1:
		p.mark(sql[token.Start])
	default:
		p.column = false
	}
}

// keyword heeds only reserved words, and BY and SET, which no table or type can follow outside a FROM clause.
func (p *Places) keyword(sql []byte, token sqlscan.Token, sorting bool) {
	switch {
	case isAny(sql, token, "from", "using"):
		p.inFrom = true
	case isAny(sql, token, "select", "where", "having"):
		p.inFrom, p.operand = false, true
	case token.Is(sql, "returning"): // in a JSON function's brackets, a type follows
		p.inFrom, p.operand = false, len(p.outer) == 0
	case token.Is(sql, "do"):
		p.inFrom = false
	case isAny(sql, token, "group", "order"):
		p.sorting = true
	case isAny(sql, token, "on", "and", "or", "not", "case", "when", "then", "else", "distinct"):
		p.operand = true
	case isAny(sql, token, "by", "set"):
		p.inFrom = p.inFrom && !sorting
		p.operand = !p.inFrom
	case token.Is(sql, "as"):
		p.label = true
	}
}

func (p *Places) mark(mark byte) {
	switch mark {
	case '.':
		p.label, p.dotted = true, true
		return
	case '(', '[':
		p.outer, p.operand = append(p.outer, p.inFrom), !p.inFrom
	case ',':
		p.operand = !p.inFrom
	case ')', ']':
		if last := len(p.outer) - 1; last >= 0 {
			p.inFrom, p.outer = p.outer[last], p.outer[:last]
		}
	}
	p.column = false
}

// MayNameTable is asked about the name that Step has just taken, given the token after it.
// A type's name can also stand before a literal, or before its modifiers.
func (p *Places) MayNameTable(sql []byte, next sqlscan.Token) bool {
	return !p.column || next.Kind == sqlscan.String || next.Is(sql, "(")
}
