package script

import (
	"slices"
	"testing"
)

func TestABlindCommitIsFoundInAnyParts(t *testing.T) {
	for sql, want := range map[string]bool{
		"ROLLBACK TO a; COMMIT":                                     true,
		`SELECT 1;rollback to"a";end`:                               true,
		"/* x */ROLLBACK WORK\nTO SAVEPOINT a; -- y\n\tCOMMIT":      true,
		"ROLLBACK TRANSACTION/* ; */TO a; PREPARE TRANSACTION 'x'":  true,
		"ROLLBACK--;\nTO a; EXECUTE finish":                         true,
		"ROLLBACK TO a; INSERT INTO t VALUES ('commit')":            false,
		"COMMIT; ROLLBACK TO a":                                     false,
		"ROLLBACK; TRUNCATE t; COMMIT":                              false,
		"INSERT INTO t VALUES ('/api/rollback'), ('/to'); COMMIT":   false,
		"INSERT INTO t VALUES ('we rollback to the start'); COMMIT": false,
		"INSERT INTO t VALUES ('/rollback-plan'); COMMIT":           false,
		"ROLLBACK TO a; INSERT INTO t VALUES ('/endpoints')":        false,
		"ROLLBACK WORK--\nTO a;/**/END--":                           true,
		"ROLLBACK /* all */; BEGIN; COMMIT":                         false,
		"ROLLBACK /* a /* b */ c */ WORK -- d\n TO s; COMMIT":       true,
		"EXECUTE undo; COMMIT":                                      false,
	} {
		for _, size := range []int{1, len(sql)} {
			f := &BlindCommitFinder{}
			if got := slices.ContainsFunc(slices.Collect(slices.Chunk([]byte(sql+"\x00"), size)), f.Found); got != want {
				t.Errorf("%q in parts of %d: got %v", sql, size, got)
			}
		}
	}
	if f := (&BlindCommitFinder{OrExecute: true}); !f.FoundIn([]byte("EXECUTE undo; COMMIT")) {
		t.Error("a prepared rollback was missed")
	}
}

func TestAmbiguous(t *testing.T) {
	for sql, want := range map[string]bool{
		`SELECT 'a\'; ROLLBACK; --'`:             true,
		`SELECT 'a\''; COMMIT; --'`:              true,
		"SELECT E'\x95\\'; COMMIT; --'":          true,
		`SELECT 'a\b', E'\''; COMMIT`:            false,
		"UPDATE t SET a = 'é'; COMMIT; SELECT 1": false,
	} {
		if got := Ambiguous([]byte(sql)); got != want {
			t.Errorf("%q: got %v", sql, got)
		}
	}
}
