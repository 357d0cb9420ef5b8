package sqlscan

import "bytes"

// Stand-ins for what a shape leaves out.
var (
	anyValue = []byte("?")
	anyList  = []byte("...")
	cutOff   = []byte("…")
)

// shape yields a statement's tokens less all that varies between its executions. Hash and Normalize
// both read it, so they agree on what a group is.
type shape struct {
	scanner  Scanner
	previous Token
	depth    uint   // open parentheses
	rows     uint64 // bit n: the parenthesis opened at depth n starts a VALUES list
	listEnd  int    // where the list of constants just opened closes, or 0
	examined int    // no list that opens before this is looked into, which keeps the work linear
	setting  setClause
	handle   handleClause
	done     bool
}

// next returns the next piece of the shape; its text is valid for as long as the SQL is.
func (s *shape) next() (Kind, []byte) {
	if s.done {
		return EOF, nil
	}
	if s.listEnd > 0 {
		s.scanner.pos, s.listEnd = s.listEnd, 0
		return String, anyList
	}
	sql := s.scanner.sql
	t := s.scanner.Next()
	if t.Kind == Operator && s.isSign(t) {
		t = s.scanner.Next()
	}
	kind, text := t.Kind, sql[t.Start:t.End]
	isSetting, isHandle := s.setting.isValue(sql, s.previous, t), s.handle.isName(sql, t)
	switch {
	case kind == String && s.runsOn(t):
		kind, text, s.done = Invalid, cutOff, true
	case isSetting, isHandle, isLiteral(sql, t), kind == Ident && s.isValueWord(t):
		kind, text = String, anyValue
	case kind == Invalid:
		// Past this point we cannot tell what is inside a literal.
		text, s.done = cutOff, true
	case kind == Punct:
		if text[0] == ';' && s.peek().Kind == EOF {
			return EOF, nil
		}
		s.trackLists(t)
	}
	s.previous = t
	return kind, text
}

func (s *shape) peek() Token {
	ahead := s.scanner
	return ahead.Next()
}

// runsOn reports a string such as 'it\'s', whose writer took the backslash for an escape. The rest of it would pass for names.
func (s *shape) runsOn(t Token) bool {
	if !bytes.HasSuffix(s.scanner.sql[t.Start:t.End], []byte(`\'`)) {
		return false
	}
	next := s.peek()
	return next.Kind == Ident && next.Start == t.End
}

func (s *shape) follows(words ...string) bool {
	for _, word := range words {
		if s.previous.Is(s.scanner.sql, word) {
			return true
		}
	}
	return false
}

func (s *shape) expectsOperand() bool {
	return s.previous.Kind == Operator ||
		s.follows(",", "(", "[", "select", "where", "and", "or", "between", "when", "then", "else", "limit", "offset")
}

func (s *shape) isSign(t Token) bool {
	sql := s.scanner.sql
	return t.Is(sql, "-") && s.expectsOperand() && isLiteral(sql, s.peek())
}

// isValueWord tells the constants in "= NULL" and "(DEFAULT" from the syntax in "IS NULL".
func (s *shape) isValueWord(t Token) bool {
	return isConstantWord(s.scanner.sql, t) && s.expectsOperand()
}

func isConstantWord(sql []byte, t Token) bool {
	return t.Is(sql, "null") || t.Is(sql, "true") || t.Is(sql, "false") || t.Is(sql, "default")
}

// isLiteral includes numbers such as 0x1F and 1_000, unless their last letter could open a string.
func isLiteral(sql []byte, t Token) bool {
	if t.Kind != Invalid {
		return t.Kind == String || t.Kind == Number || t.Kind == Param
	}
	after := at(sql, t.End)
	return classes[sql[t.Start]]&digit != 0 && after != '\'' && after != '&' &&
		bytes.IndexByte(sql[t.Start:t.End], '$') < 0
}

func (s *shape) trackLists(t Token) {
	switch s.scanner.sql[t.Start] {
	case '(':
		if s.follows("values") {
			s.rows |= 1 << s.depth
		} else if s.follows("in") {
			s.findConstantList()
		}
		s.depth++
	case '[':
		if s.follows("array") {
			s.findConstantList()
		}
	case ')':
		s.depth--
		if bit := uint64(1) << s.depth; s.rows&bit != 0 {
			s.rows &^= bit
			s.skipFurtherRows()
		}
	}
}

// findConstantList sets listEnd if the list just opened holds only constants and their casts.
func (s *shape) findConstantList() {
	if s.scanner.pos < s.examined {
		return
	}
	sql, ahead := s.scanner.sql, s.scanner
	for depth, inType := 1, false; ; {
		t := ahead.Next()
		switch {
		case isLiteral(sql, t), t.Is(sql, "-"), t.Is(sql, "."):
		case t.Is(sql, ","), t.Is(sql, "::"):
			inType = t.Is(sql, "::")
		case t.Is(sql, "("), t.Is(sql, "["):
			depth++
		case t.Is(sql, ")"), t.Is(sql, "]"):
			if depth--; depth == 0 {
				s.listEnd = t.Start
				return
			}
		case inType && (t.Kind == Ident || t.Kind == QuotedIdent), isConstantWord(sql, t), t.Is(sql, "array"):
		default:
			s.examined = t.Start
			return
		}
	}
}

// skipFurtherRows passes over every ", (…)", so that the first row stands for them all.
func (s *shape) skipFurtherRows() {
	sql := s.scanner.sql
	for {
		s.scanner.SkipPlainRows()
		ahead := s.scanner
		if !ahead.Next().Is(sql, ",") || !ahead.Next().Is(sql, "(") {
			return
		}
		for depth := 1; depth > 0; {
			switch t := ahead.Next(); {
			case t.Kind == Punct && sql[t.Start] == '(':
				depth++
			case t.Kind == Punct && sql[t.Start] == ')':
				depth--
			case t.Kind == EOF, t.Kind == Invalid && !isLiteral(sql, t):
				s.done = true
				return
			}
		}
		s.scanner = ahead
	}
}
