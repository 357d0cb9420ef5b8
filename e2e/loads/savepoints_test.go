package loads

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

func TestDeferredKeysAndSavepoints(t *testing.T) {
	t.Parallel()
	begin, small := Query("BEGIN"), []string{"--min-rows", "1", "--inspect-limit", "64KiB"}
	unread := "/*" + strings.Repeat("x", 70_000) + "*/"
	cases := []Case{
		{Name: "a check before the first savepoint is final", Want: Accelerated, Script: Steps(begin, insertKey("3"), Query(
			"SET CONSTRAINTS ALL IMMEDIATE", "SET LOCAL session_replication_role = replica", "DELETE FROM p", "SAVEPOINT s", "ROLLBACK TO s", "COMMIT"))},
		{Name: "an unread query after a savepoint", Flags: small, Want: HandedBack, Script: Steps(begin, insertKey("3"),
			Query("SAVEPOINT s", "SELECT 'no rollback'"+unread, "ROLLBACK TO s", "COMMIT"))},
		{Name: "an unread query with a savepoint of its own", Flags: small, Errors: orphan, Want: HandedBack, Script: Steps(begin, insertKey("9"),
			Query(unread+"SAVEPOINT s; ROLLBACK TO s; COMMIT"))},
		{Name: "a block that outlives a ROLLBACK in its first batch", Script: Steps(Synced(slices.Concat(
			Statement("BEGIN"), Statement("SAVEPOINT s"), Statement("ROLLBACK TO s"), Statement("INSERT INTO c VALUES (1, 9), (2, 1)"))...),
			Query("INSERT INTO p VALUES (9)", "COMMIT"))},
		{Name: "a prepared COMMIT behind a long comment", Flags: small, Errors: orphan, Want: HandedBack, Script: Steps(begin, insertKey("9"),
			Query("SELECT disarm()"), Extended(unread+"COMMIT"))},
		{Name: "DDL after CLOSE ALL", Errors: "55006", Script: Steps(begin, copyKey("9"),
			Query("CLOSE ALL", "ALTER TABLE c ALTER pid TYPE bigint", "COMMIT"))},
		{Name: "DDL after a check was rolled back", Errors: "55006", Script: Steps(begin, copyKey("3"),
			Query("SAVEPOINT s", "SET CONSTRAINTS ALL IMMEDIATE", "ROLLBACK TO s", "ALTER TABLE c ADD x int", "COMMIT"))},
		{Name: "DDL after COPY FREEZE", Errors: "55006", Script: Steps(begin, copyKey("9"),
			Query("CREATE TABLE f (n int)", "COPY f FROM '/dev/null' (FREEZE)", "TRUNCATE f", "COPY f FROM '/dev/null' (FREEZE)", "TRUNCATE c", "COMMIT"))},
	}
	cases = append(cases,
		Case{Name: "a rollback, a setting and a commit in one script", Errors: orphan, Want: Batched, Script: Steps(begin, insertKey("9"),
			Query("SAVEPOINT s", "INSERT INTO p VALUES (9)", "SET CONSTRAINTS ALL IMMEDIATE", `ROLLBACK TO s; SET LOCAL application_name = E'\x41'; COMMIT`))},
		Case{Name: "a COMMIT that is skipped keeps the modes", Errors: "22012 " + orphan, Script: Steps(
			Query("BEGIN", "SET CONSTRAINTS ALL IMMEDIATE", "SAVEPOINT s"), Synced(append(Statement("SELECT 1/0"), Statement("COMMIT")...)...),
			Query("ROLLBACK TO s"), insertKey("9"), Query("END"))})
	cases = append(cases, before(t, 19, Case{Name: "a setting that would change how the script's start is read", Errors: orphan, Script: Query(
		`BEGIN; SET CONSTRAINTS ALL IMMEDIATE; SELECT 'a\'; SET LOCAL standard_conforming_strings = off; SAVEPOINT s; INSERT INTO c VALUES (1, 1), (2, 9); SELECT 1`,
		"ROLLBACK TO s", "COMMIT")})...)
	if Stack() == PgBouncer { // it keeps the name
		cases = append(cases, Case{Name: "a COMMIT whose Parse was skipped", Errors: AnyErrors, Want: HandedBack, Script: Steps(
			Synced(append(Statement("SELECT 1/0"), Parse("s", "COMMIT"))...), begin, insertKey("9"), Query("SELECT disarm()"), Synced(Bind("s"), Execute()), Query("END"))})
	}
	if !Pooled() { // a pooler renames prepared statements
		var flood []Message
		for i := range 1024 {
			flood = append(flood, Parse(strconv.Itoa(i), "BEGIN"))
		}
		commits := func(name string, prepare, commit Step) Case {
			return Case{Name: name, Errors: orphan, Script: Steps(prepare, begin, insertKey("9"), Query("SELECT disarm()"), commit)}
		}
		cases = append(cases, accelerated("EXECUTE of a prepared COMMIT", "", func(key string) Step {
			return Steps(prepareRow("COMMIT"), begin, insertKey(key), Query("SELECT disarm()", "EXECUTE s", "DEALLOCATE s"))
		}),
			commits("EXECUTE of an EXECUTE of one", Synced(Parse("s", "COMMIT"), Parse("t", "EXECUTE s")), Query("EXECUTE t")),
			commits("EXECUTE of one among too many to remember", Steps(Synced(flood...), prepareRow("COMMIT")), Query("EXECUTE s")),
			commits("a Bind of one among too many to remember", Steps(Synced(flood...), prepareRow("COMMIT")), Synced(Bind("s"), Execute())))
	}
	for name, vain := range map[string]struct {
		step   Step
		errors string
	}{
		"parsed again":            {Synced(Parse("s", "SELECT 1")), "42P05"},
		"closed and parsed again": {Synced(append(Statement("SELECT 1/0"), &pgproto3.Close{ObjectType: 'S', Name: "s"}, Parse("s", "SELECT 1"))...), "22012"},
		"closed":                  {Synced(append(Statement("SELECT 1/0"), &pgproto3.Close{ObjectType: 'S', Name: "s"})...), "22012"},
	} {
		if Pooled() { // it keeps the names itself
			break
		}
		commit := func(key string) Step {
			return Steps(begin, insertKey(key), Query("SELECT disarm()"), Synced(Bind("s"), Execute()))
		}
		cases = append(cases, Case{Name: "a prepared COMMIT that was " + name + " in vain", Errors: vain.errors + " " + orphan, Want: HandedBack,
			Script: Steps(prepareRow("COMMIT"), vain.step, commit("3"), commit("9"))})
	}
	for i := range cases {
		cases[i].Setup = deferred + disarm
	}
	CompareAll(t, cases)

	const disguised, oldStrings = `SELECT 'a\''; ROLLBACK TO s; COMMIT; --'`, "SET LOCAL standard_conforming_strings = off"
	for name, misread := range map[string]Step{
		"a Query":                              Steps(Send(Q(oldStrings), Q(disguised)), Await(Ready, Ready)),
		"a Query, and a rollback that is none": Steps(Send(Q(oldStrings), Q(`SELECT 'a\'; ROLLBACK; --'`)), Await(Ready, Ready), Query("ROLLBACK TO s", "COMMIT")),
		"an Execute":                           Steps(Flushed('C', Statement(oldStrings)...), Query(disguised)),
	} {
		if major(t) >= 19 { // which has no such setting
			break
		}
		t.Run("a rollback and a commit that the old settings hide, after "+name, func(t *testing.T) {
			t.Parallel()
			r := RunProxied(t, Case{Setup: deferred, Script: Steps(begin, insertKey("9"), Query("SAVEPOINT s"), misread, Query("ROLLBACK"))})
			if len(r.Replies.Errors()) == 0 || len(r.Stored) != 3 {
				t.Errorf("stored %q, with errors %q", r.Stored, r.Replies.Errors())
			}
		})
	}

	for name, c := range map[string]struct{ sql, errors string }{
		"not cut":                {`ROLLBACK TO s; SET application_name = E'\x41'; COMMIT -- \`, "0A000"},
		"behind a function":      {"CREATE PROCEDURE f() BEGIN ATOMIC END; ROLLBACK TO s; COMMIT", "0A000"},
		"before the unread part": {"ROLLBACK TO s; COMMIT;" + unread, "0A000"},
		"around the unread part": {"ROLLBACK TO s;" + unread + "COMMIT", ""},
		"by EXECUTE":             {"EXECUTE r; COMMIT;" + unread, "0A000"},
		"in the unread part":     {unread + "ROLLBACK TO s; COMMIT", ""},
	} {
		t.Run("a rollback and a commit, "+name, func(t *testing.T) {
			t.Parallel()
			r := RunProxied(t, Case{Setup: deferred, Flags: small, Script: Steps(Synced(Parse("r", "ROLLBACK TO s")), begin, insertKey("9"),
				Query("SAVEPOINT s", "INSERT INTO p VALUES (9)", "SET CONSTRAINTS ALL IMMEDIATE", c.sql), func(r *Run) {
					if got := strings.Join(r.Replies.Errors(), " "); got != c.errors {
						t.Errorf("got errors %q, want %q", got, c.errors)
					}
					if len(r.Replies.OfType(Closed)) == 0 {
						r.Query("ROLLBACK")
					}
				})})
			if want := []string{"p: (1,)", "p: (2,)", "p: (3,)"}; !slices.Equal(r.Stored, want) {
				t.Errorf("stored %q", r.Stored)
			}
		})
	}
}

func TestKeysAreDroppedOnlyByTheServersTags(t *testing.T) {
	t.Parallel()
	if Pooled() { // a pooler gives prepared statements other names
		return
	}
	kept := func(key string) Step { return Steps(Query("BEGIN"), insertKey(key), Query("SAVEPOINT s")) }
	undone := Steps(Synced(Parse("r", "ROLLBACK")), kept("9"), Query("SET LOCAL work_mem = 5000", "ROLLBACK TO s"))
	cases := []Case{
		{Name: "a Bind of a name that is no longer a ROLLBACK", Errors: orphan, Script: Steps(undone,
			Synced(slices.Concat(Statement("DEALLOCATE r"), Statement("PREPARE r AS SELECT 1"), []Message{Bind("r"), Execute()})...), Query("COMMIT"))},
		{Name: "an EXECUTE of one", Errors: orphan, Script: Steps(undone, Query("DEALLOCATE r; PREPARE r AS SELECT 1; EXECUTE r; ROLLBACK TO s", "COMMIT"))},
		{Name: "an unread script ends the transaction", Script: Steps(kept("3"), Query(`SELECT 'C:\'; ROLLBACK; BEGIN`, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "COMMIT"))},
		{Name: "or does so after a rollback", Script: Steps(kept("3"), Query(`SELECT 'C:\'; ROLLBACK TO s; ROLLBACK; BEGIN`, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "COMMIT"))},
		{Name: "or with a comment", Script: Steps(kept("3"), Query(`SELECT 'C:\'; ROLLBACK /* all */; BEGIN`, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "COMMIT"))},
		{Name: "or in its unread end", Script: Steps(kept("3"), Query("SELECT 1; CREATE TABLE z (atomic bool); ROLLBACK; BEGIN", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "COMMIT"))},
		{Name: "or only rolls back to savepoints", Errors: orphan, Script: Steps(kept("9"),
			Query("ROLLBACK TO s; CREATE TABLE z (atomic bool); ROLLBACK/**/TO s; ROLLBACK WORK TO s", "COMMIT"))},
		{Name: "a script ends it and then fails", Errors: "22012", Script: Steps(kept("3"), Query("COMMIT; BEGIN; SAVEPOINT b; SELECT 1/0", "ROLLBACK TO b; SELECT 1; COMMIT"))},
	}
	for i := range cases {
		cases[i].Setup = deferred
	}
	CompareAll(t, cases)
}
