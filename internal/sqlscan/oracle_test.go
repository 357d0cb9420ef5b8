//go:build cgo

package sqlscan

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	pgquery "github.com/pganalyze/pg_query_go/v6"
	"pgregory.net/rapid"

	"pgsluice/internal/seeded"
)

func TestLexerAgreesWithPostgres(t *testing.T) {
	seeded.Check(t, 20000, func(t *rapid.T) {
		compareWithOracle(t, joined(fragments, 10).Draw(t, "sql"))
	})
}

func FuzzLexer(f *testing.F) {
	for _, seed := range []string{
		typicalStatement,
		"COPY t (a, b) FROM STDIN WITH (FORMAT csv, NULL '', QUOTE E'\\'');",
		"select $a$ $b$ $a$, U&'\\0041' UESCAPE '!', b'01'\n'10', n'x', 1.e-3::numeric(5,2), a=-1, f(x => 1)",
		"/* /* */ */ select E'\\ud83d\\ude00\\x41\\101' @-@ \"a\"\"b\"[1:2] -- end",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) { compareWithOracle(t, sql) })
}

var (
	// The oracle reports comments as tokens, which stops it from continuing a string across one.
	commentInContinuation = regexp.MustCompile(`'\s*--`)
	// Whether a byte given by number is valid depends on the server's encoding, which we do not know.
	highByteEscape = regexp.MustCompile(`\\(x[89a-fA-F][[:xdigit:]]|[2367][0-7][0-7])`)
	// What we refuse on purpose: junk after a number, a huge parameter, a long run of signs.
	refusedOnPurpose = regexp.MustCompile(`^([$.]?[0-9]|[-+*/<>=]{63})`)
)

func compareWithOracle(t rapid.TB, sql string) {
	if !utf8.ValidString(sql) || strings.ContainsAny(sql, "\x00\v") || commentInContinuation.MatchString(sql) {
		return
	}
	got := tokens([]byte(sql), true)
	want, err := oracleTokens(sql)
	invalid := slices.IndexFunc(got, func(t Token) bool { return t.Kind == Invalid })
	switch {
	case err != nil:
		if invalid < 0 && !highByteEscape.MatchString(sql) {
			t.Fatalf("%q: accepted, but Postgres says: %v", sql, err)
		}
		return
	case invalid >= 0 && refusedOnPurpose.MatchString(sql[got[invalid].Start:]):
		got, want = got[:invalid], want[:min(invalid, len(want))]
	case invalid >= 0:
		got, want = got[:invalid+1], want[:min(invalid+1, len(want))]
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%q\n got %v\nwant %v", sql, got, want)
	}
}

func oracleTokens(sql string) ([]Token, error) {
	result, err := pgquery.Scan(sql)
	if err != nil {
		return nil, err
	}
	var all []Token
	for _, t := range result.Tokens {
		token := Token{oracleKind(t, sql[t.Start:]), int(t.Start), int(t.End)}
		last := len(all) - 1
		switch {
		case token.Kind == comment:
		case token.Kind == String && last >= 0 && all[last].End == token.Start && all[last].Kind == Ident &&
			strings.EqualFold(sql[all[last].Start:token.Start+1], "n'"):
			all[last].Kind, all[last].End = String, token.End // Postgres makes two tokens of N'…'
		default:
			all = append(all, token)
		}
	}
	return all, nil
}

func oracleKind(t *pgquery.ScanToken, text string) Kind {
	switch {
	case t.Token == pgquery.Token_SQL_COMMENT, t.Token == pgquery.Token_C_COMMENT:
		return comment
	case t.Token == pgquery.Token_UIDENT, t.Token == pgquery.Token_IDENT && text[0] == '"':
		return QuotedIdent
	case t.Token == pgquery.Token_IDENT, t.KeywordKind != pgquery.KeywordKind_NO_KEYWORD:
		return Ident
	case t.Token == pgquery.Token_SCONST, t.Token == pgquery.Token_USCONST,
		t.Token == pgquery.Token_BCONST, t.Token == pgquery.Token_XCONST:
		return String
	case t.Token == pgquery.Token_ICONST, t.Token == pgquery.Token_FCONST:
		return Number
	case t.Token == pgquery.Token_PARAM:
		return Param
	case strings.Contains("()[],;.:", text[:1]):
		return Punct
	case strings.Contains("+-*/<>=~!@#^&|`?%", text[:1]):
		return Operator
	}
	return Invalid // a stray byte, which the lexer passes on for the grammar to refuse
}
