package sqlscan

import (
	"fmt"
	"strings"
	"testing"
)

func tokens(sql []byte, standardStrings bool) []Token {
	var all []Token
	s := New(sql, standardStrings)
	for t := s.Next(); t.Kind != EOF; t = s.Next() {
		all = append(all, t)
	}
	return all
}

// describe writes each token as kind‹text›, and stops at the first invalid one.
func describe(sql string, standardStrings bool) string {
	names := map[Kind]string{Ident: "id", QuotedIdent: "qid", String: "str", Number: "num", Param: "par", Operator: "op"}
	var parts []string
	for _, t := range tokens([]byte(sql), standardStrings) {
		switch text := sql[t.Start:t.End]; t.Kind {
		case Invalid:
			return strings.Join(append(parts, "invalid"), " ")
		case Punct:
			parts = append(parts, text)
		default:
			parts = append(parts, fmt.Sprintf("%s‹%s›", names[t.Kind], text))
		}
	}
	return strings.Join(parts, " ")
}

func TestTokens(t *testing.T) {
	for sql, want := range map[string]string{
		"a$1.é_(x)[1:2];":            "id‹a$1› . id‹é_› ( id‹x› ) [ num‹1› : num‹2› ] ;",
		"a /* /* ; */ ' */ b --;\rc": "id‹a› id‹b› id‹c›",
		"a /*/ b":                    "id‹a› invalid",
		"'a' -- '\n 'b' 'c'":         "str‹'a' -- '\n 'b'› str‹'c'›",
		"'a' /**/\n'b'":              "str‹'a'› str‹'b'›",
		"e'a'\n'\\''":                "str‹e'a'\n'\\''›",
		`'\' N'''' b'1''0' X'f'`:     `str‹'\'› str‹N''''› str‹b'1'› str‹'0'› str‹X'f'›`,
		`U&'a' u&"b" u&c "d""e"`:     `str‹U&'a'› qid‹u&"b"› id‹u› op‹&› id‹c› qid‹"d""e"›`,
		`"" a`:                       "invalid",
		"$a$ $b$ $$ $a$ $$$$ $12":    "str‹$a$ $b$ $$ $a$› str‹$$$$› par‹$12›",
		"$a b":                       "invalid",
		"a=-1 @- b*+/**/c":           "id‹a› op‹=› op‹-› num‹1› op‹@-› id‹b› op‹*› op‹+› id‹c›",
		"!= => := :: <--x":           "op‹!=› op‹=>› := :: op‹<›",
		"1. .5 1.e-3 1..2":           "num‹1.› num‹.5› num‹1.e-3› num‹1› .. num‹2›",
		`E'\ud83d\ude00' E'\ud83d'`:  `str‹E'\ud83d\ude00'› invalid`,
	} {
		if got := describe(sql, true); got != want {
			t.Errorf("%q\n got %s\nwant %s", sql, got, want)
		}
	}
}

func TestWhatMajorsLexDifferentlyIsInvalid(t *testing.T) {
	for _, sql := range []string{"1a", "0x1F", "1_000", "1e", "1e+", "1.5x", "1e5$", "$1a", "$1_0", "$4294967297", "\v"} {
		if got := describe(sql, true); got != "invalid" {
			t.Errorf("%q: got %s", sql, got)
		}
	}
}

func TestNonStandardStrings(t *testing.T) {
	const want = `str‹'\''› str‹n'\''› str‹x'\'› invalid`
	if got := describe(`'\'' n'\'' x'\' U&'a'`, false); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestName(t *testing.T) {
	longest := strings.Repeat("x", 63)
	for sql, want := range map[string]string{
		"AbÉ":                     "abÉ",
		`"A""b"`:                  `A"b`,
		longest:                   longest,
		`"` + longest[1:] + `"""`: longest[1:] + `"`,
		longest + "x":             "",
		`"` + longest + `x"`:      "",
		`U&"a"`:                   "",
		"'a'":                     "",
	} {
		got, ok := tokens([]byte(sql), true)[0].Name([]byte(sql))
		if got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", sql, got, ok, want)
		}
	}
}

func TestIsMatchesOnlyUnquotedWords(t *testing.T) {
	sql := []byte(`InSeRt "insert" inserts 'insert' insèrt`)
	for i, token := range tokens(sql, true) {
		if got := token.Is(sql, "insert"); got != (i == 0) {
			t.Errorf("token %d: got %v", i, got)
		}
	}
}

const typicalStatement = `SELECT a.id, a."Name" FROM accounts a WHERE a.id IN (1, 2, 3) AND a.note = E'it\'s' /* c */ LIMIT $1`

func TestHashDoesNotAllocate(t *testing.T) {
	sql := []byte(typicalStatement)
	if n := testing.AllocsPerRun(10, func() { Hash(sql, true) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkHash(b *testing.B) {
	for name, sql := range map[string]string{
		"pgbench": "SELECT abalance FROM pgbench_accounts WHERE aid = 48213;",
		"typical": typicalStatement,
		"values":  "INSERT INTO t VALUES (0, 0, '')" + strings.Repeat(", (123456, 654321, 'some text')", 1000),
	} {
		b.Run(name, func(b *testing.B) {
			text := []byte(sql)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				Hash(text, true)
			}
		})
	}
}

func TestSkipPlainRowsEndsWhereTheTokensDo(t *testing.T) {
	for sql, want := range map[string]int{
		", (1, 'a)'),\n(2,'it''s') x": 2,
		",(1),(2.5),(3)":              1,
		",(1),(f(2))":                 1,
		`,('a\'),('b')`:               0,
		",(1 -- )\n)":                 0,
		",('a)":                       0,
		",(1),":                       1,
	} {
		fast, slow := New([]byte(sql), true), New([]byte(sql), true)
		rows := fast.SkipPlainRows()
		for seen := 0; seen < rows; {
			if slow.Next().Is([]byte(sql), ")") {
				seen++
			}
		}
		if rows != want || fast.pos != slow.pos {
			t.Errorf("%q: %d rows up to %d, want %d up to %d", sql, rows, fast.pos, want, slow.pos)
		}
	}
}
