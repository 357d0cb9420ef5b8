// Package sqlscan splits SQL into the tokens that PostgreSQL 12 to 19 see, without parsing it.
//
// The text must be in an encoding whose ASCII bytes always mean ASCII (not SJIS, BIG5, GBK, UHC,
// GB18030 or JOHAB).
package sqlscan

const (
	// MaxNameLength is NAMEDATALEN - 1. It also bounds operators.
	MaxNameLength  = 63
	maxParamDigits = 9 // majors disagree on parameter numbers that overflow an int32
)

// Scanner yields the tokens of one text. A copy is an independent cursor, which gives lookahead.
type Scanner struct {
	sql             []byte
	pos             int
	standardStrings bool
}

// New returns a Scanner at the start of sql. standardStrings is the session's
// standard_conforming_strings.
func New(sql []byte, standardStrings bool) Scanner {
	return Scanner{sql: sql, standardStrings: standardStrings}
}

// Next skips space and comments and returns the next token, or EOF for ever once there is none.
// Every other token is at least a byte long. The tokens after an Invalid one may not be the server's.
func (s *Scanner) Next() Token {
	for {
		start := skip(s.sql, s.pos, space)
		if start == len(s.sql) {
			s.pos = start
			return Token{EOF, start, start}
		}
		kind, end := s.scan(start)
		s.pos = end
		if kind != comment {
			return Token{kind, start, end}
		}
	}
}

// SkipPlainRows passes over each ", (…)" that holds only whole numbers and strings with no
// backslash, and returns how many. Such rows are most of a load's text, and this is several times as fast as Next.
func (s *Scanner) SkipPlainRows() (rows int) {
	for sql := s.sql; ; rows++ {
		i := skip(sql, s.pos, space)
		if at(sql, i) != ',' {
			return rows
		}
		if i = skip(sql, i+1, space); at(sql, i) != '(' {
			return rows
		}
		quoted := false
		for i++; i < len(sql) && sql[i] != '\\'; i++ {
			if c := sql[i]; c == '\'' {
				quoted = !quoted
			} else if !quoted && c-'0' > 9 && c != ',' && c != ' ' {
				break
			}
		}
		if at(sql, i) != ')' {
			return rows
		}
		s.pos = i + 1
	}
}

// Last returns the token of one character that the Scanner has just passed.
func (s *Scanner) Last() Token { return Token{Punct, s.pos - 1, s.pos} }

// scan returns the kind and the end of the token or comment at start.
func (s *Scanner) scan(start int) (Kind, int) {
	sql := s.sql
	c, next := sql[start], at(sql, start+1)
	switch class := classes[c]; {
	case class&letter != 0:
		if next == '\'' || next == '&' {
			if kind, end, ok := s.scanPrefixed(start); ok {
				return kind, end
			}
		}
		return Ident, skip(sql, start+1, letter|digit|dollar)
	case class&single != 0:
		return Punct, start + 1
	case class&digit != 0, c == '.' && classes[next]&digit != 0:
		return scanNumber(sql, start)
	case c == '\'':
		return scanString(sql, start+1, plainStyle(s.standardStrings))
	case c == '"':
		return scanQuotedIdent(sql, start+1)
	case c == '$' && classes[next]&digit != 0:
		return scanParam(sql, start)
	case c == '$':
		return scanDollarString(sql, start)
	case c == '-' && next == '-':
		return comment, lineEnd(sql, start)
	case c == '/' && next == '*':
		return scanBlockComment(sql, start)
	case class&operator != 0:
		return scanOperator(sql, start)
	case c == ':' && (next == ':' || next == '='), c == '.' && next == '.':
		return Punct, start + 2
	case c == ':', c == '.':
		return Punct, start + 1
	}
	// This includes the vertical tab, which only the newer majors take for space.
	return Invalid, start + 1
}

// scanPrefixed scans the strings and identifiers that a letter introduces: B, E, N, X and U&.
func (s *Scanner) scanPrefixed(start int) (kind Kind, end int, ok bool) {
	sql := s.sql
	switch prefix, next := lower(sql[start]), sql[start+1]; {
	case next == '\'' && prefix == 'e':
		kind, end = scanString(sql, start+2, escaped)
	case next == '\'' && prefix == 'n':
		kind, end = scanString(sql, start+2, plainStyle(s.standardStrings))
	case next == '\'' && (prefix == 'b' || prefix == 'x'):
		kind, end = scanString(sql, start+2, bits)
	case next == '&' && prefix == 'u' && at(sql, start+2) == '"':
		kind, end = scanQuotedIdent(sql, start+3)
	case next == '&' && prefix == 'u' && at(sql, start+2) == '\'':
		kind, end = scanString(sql, start+3, standard)
		if !s.standardStrings {
			kind = Invalid
		}
	default:
		return Invalid, start, false
	}
	return kind, end, true
}

func scanNumber(sql []byte, start int) (Kind, int) {
	end := skip(sql, start, digit)
	if at(sql, end) == '.' && at(sql, end+1) != '.' {
		end = skip(sql, end+1, digit)
	}
	if lower(at(sql, end)) == 'e' {
		exponent := end + 1
		if sign := at(sql, exponent); sign == '+' || sign == '-' {
			exponent++
		}
		if last := skip(sql, exponent, digit); last > exponent {
			end = last
		}
	}
	return refuseJunk(sql, Number, end)
}

func scanParam(sql []byte, start int) (Kind, int) {
	end := skip(sql, start+1, digit)
	if end-start-1 > maxParamDigits {
		return refuseJunk(sql, Invalid, end)
	}
	return refuseJunk(sql, Param, end)
}

// refuseJunk makes a number Invalid if a word touches it: 0x1F and 1_000 are a number and an alias
// up to 14, an error on 15, and one number from 16.
func refuseJunk(sql []byte, kind Kind, end int) (Kind, int) {
	if junkEnd := skip(sql, end, letter|digit|dollar); junkEnd > end {
		return Invalid, junkEnd
	}
	return kind, end
}

func scanOperator(sql []byte, start int) (Kind, int) {
	end, nonSQL := start, false
	for ; classes[at(sql, end)]&operator != 0; end++ {
		c, next := sql[end], at(sql, end+1)
		if c == '-' && next == '-' || c == '/' && next == '*' {
			break
		}
		// The server splits a long run of signs; refusing it here keeps scanning linear.
		if end-start == MaxNameLength {
			return Invalid, end
		}
		nonSQL = nonSQL || classes[c]&nonSQLOperator != 0
	}
	// "=-1" is two operators and a number, whereas "@-" is one operator.
	for !nonSQL && end-start > 1 && (sql[end-1] == '+' || sql[end-1] == '-') {
		end--
	}
	return Operator, end
}

func scanBlockComment(sql []byte, start int) (Kind, int) {
	depth := 0
	for i := start; i+1 < len(sql); i++ {
		switch {
		case sql[i] == '/' && sql[i+1] == '*':
			depth++
			i++
		case sql[i] == '*' && sql[i+1] == '/':
			depth--
			i++
			if depth == 0 {
				return comment, i + 1
			}
		}
	}
	return Invalid, len(sql)
}

func lineEnd(sql []byte, i int) int {
	for i < len(sql) && sql[i] != '\n' && sql[i] != '\r' {
		i++
	}
	return i
}
