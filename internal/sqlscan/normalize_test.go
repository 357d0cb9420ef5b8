package sqlscan

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"pgsluice/internal/seeded"
)

func TestGroups(t *testing.T) {
	groups := map[string][]string{
		"select count(*) from t where a = ?": {
			"SELECT count(*) FROM t WHERE a = 1;", "select /* x */ COUNT ( * )\nfrom T where a=-1.5 -- y",
			"select count(*) from t where a = $1", "select count(*) from t where a = 0x1F",
		},
		`insert into t(a, "B") values (?, ?) returning a`: {
			`INSERT INTO t (a, "B") VALUES (1, 'x') RETURNING a`,
			`INSERT INTO t (a, "B") VALUES (DEFAULT, NULL), (f(2), ')'), ($1, $2) RETURNING a`,
		},
		`insert into t(a, "b") values (?, ?) returning a`: {`INSERT INTO t (a, "b") VALUES (1, 'x') RETURNING a`},
		"select a in (...), array[...]::int[]": {
			"select a in (1), array[]::int[]", "select a in (-1, '2'::numeric(5,2), NULL), array[[1],[2]]::int[]",
		},
		"set local a.b = ?":                                         {"SET LOCAL a.b = word", `SET LOCAL a.b = "Word"`, "SET LOCAL a.b=-1", "SET LOCAL a.b = 'x'", "set local a.b = to"},
		"select a; set role to ?, ?, ?; select b":                   {"SELECT a; SET role TO x, 'y', z; SELECT b"},
		"set role ?; set time zone ?; set session authorization ?":  {"SET ROLE x; SET TIME ZONE y; SET SESSION AUTHORIZATION z"},
		"alter role r in database d set a.b to ?":                   {"ALTER ROLE r IN DATABASE d SET a.b TO word"},
		"create function f() set a = ? set b = ?, ? language sql":   {"CREATE FUNCTION f() SET a = x SET b = y, z LANGUAGE sql"},
		"alter table t alter a set not null, add check(a = b)":      {"ALTER TABLE t ALTER a SET NOT NULL, ADD CHECK (a = b)"},
		"set transaction read only; update t set a = b, c = d":      {"SET TRANSACTION READ ONLY; UPDATE t SET a = b, c = d"},
		"savepoint ?; rollback to ?; release savepoint ?; select a": {`SAVEPOINT a; ROLLBACK TO a; RELEASE SAVEPOINT "b"; SELECT a`},
		"declare ? cursor for table t; fetch ? from ?; close ?":     {`DECLARE a CURSOR FOR TABLE t; FETCH 5 FROM a; CLOSE "a"`},
		"select a in (b, ?)":                                        {"select a in (b, 1)"},
		"select a in (select ?, ?)":                                 {"select a in (select 1, 2)"},
		"select a - ? is not null, ?":                               {"select a - 1 is not null, true", "select a-2 is not null, false"},
		"select * from (values (?)) v(a), u":                        {"select * from (values (1), (2)) v(a), u"},
		"alter role r password …":                                   {"alter role r password 'cut of", "alter role r password $x$ cut"},
		"begin; update t set a = ?; rollback":                       {"begin; update t set a = ''; rollback;"},
	}
	seen := map[uint64]string{}
	for want, statements := range groups {
		hash := Hash([]byte(statements[0]), true)
		if other, taken := seen[hash]; taken {
			t.Errorf("%q and %q share a hash", want, other)
		}
		seen[hash] = want
		for _, sql := range statements {
			if got := Normalize([]byte(sql), true, 200); got != want {
				t.Errorf("%q\n got %s\nwant %s", sql, got, want)
			}
			if Hash([]byte(sql), true) != hash {
				t.Errorf("%q and %q differ in hash", sql, statements[0])
			}
		}
	}
}

func TestNormalizeNeverLeaksALiteral(t *testing.T) {
	// Only the literals and comments hold a Z or a 7.
	secrets := []string{
		"'Z'", "'Z''Z'", `E'Z\'Z'`, "'Z'\n'Z'", "e'Z' --Z\n'\\'Z'", "$$Z'Z$$", "$t$Z$$Z$t$", "U&'Z'", "N'Z'", "x'7'",
		"77", "7.7e-7", ".7", "0x77", "7_777", `7e'\'Z'`, "/*Z/*Z*/Z*/", "--Z'Z\n", `E'\uZ Z'`, "'Z'\v\n'Z'",
	}
	syntax := []string{"select", "values", "in", "array", "(", ")", "[", "]", ",", "-", "::", "a", `"q'"`, ";", "{"}
	seeded.Check(t, 5000, func(t *rapid.T) {
		standardStrings := rapid.Bool().Draw(t, "standardStrings")
		backslash := map[bool]string{true: `'Z\'`, false: `'Z\'Z'`}[standardStrings]
		pieces := rapid.SampledFrom(slices.Concat(secrets, syntax, []string{backslash}))
		sql := strings.Join(rapid.SliceOfN(pieces, 1, 12).Draw(t, "pieces"), " , ")
		for end := range len(sql) + 1 {
			if got := Normalize([]byte(sql[:end]), standardStrings, 500); strings.ContainsAny(got, "Zz7") {
				t.Fatalf("%q gave %q", sql[:end], got)
			}
		}
	})
}

func TestNormalizeKeepsItsLimitOnAnyInput(t *testing.T) {
	seeded.Check(t, 5000, func(t *rapid.T) {
		sql := joined(append([]string{"\xff", "\xc3"}, fragments...), 20).Draw(t, "sql")
		limit := rapid.IntRange(0, 30).Draw(t, "limit")
		if got := Normalize([]byte(sql), true, limit); len(got) > limit || !utf8.ValidString(got) {
			t.Fatalf("got %q", got)
		}
	})
}

// Recursion would overflow the stack here, and quadratic lookahead would never finish.
func TestDeepNesting(t *testing.T) {
	for _, opener := range []string{"(", "array[1,", "in(", "values(", "values(1),(", "/*", "+/**/"} {
		sql := strings.Repeat(opener, 200_000) + "x"
		if Hash([]byte("a "+sql), true) == Hash([]byte("b "+sql), true) {
			t.Errorf("%q: different statements share a hash", opener)
		}
	}
}
