package loads

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// With these flags a batch of 20 rows is small, and the bracket stands from the second.
var standingFlags = []string{"--min-rows", "40"}

func batchInto(table, key string) string {
	return "INSERT INTO " + table + " VALUES " + lines(19, "(%d, 1)", ", ") + ", (20, " + key + ")"
}

// batchKinds are the ways to send a batch whose last key is given.
var batchKinds = map[string]load{
	"Query":         func(key string) Step { return Query(batchInto("c", key)) },
	"unnamed Parse": func(key string) Step { return Extended(batchInto("c", "$1")+" RETURNING id", key) },
	"pipeline": func(key string) Step {
		return Synced(rowByRow(bound, append(slices.Repeat([]string{"1"}, 19), key)...)...)
	},
}

// stood demands that Postgres checked the keys of the first batch, and at most so many more.
func stood(more int64) Outcome {
	return func(t testing.TB, r Result) {
		t.Helper()
		if got := r.Proxied.Checks; got.Lookups == 0 || got.Native > 20+more {
			t.Errorf("the bracket did not stand: the server counts %+v", got)
		}
	}
}

func TestEveryMessageBetweenTwoBatches(t *testing.T) {
	t.Parallel()
	const setup = family + sideTable + audit + `CREATE TABLE watched (pid int REFERENCES p);
		CREATE TRIGGER t AFTER INSERT ON watched FOR EACH ROW EXECUTE FUNCTION audit();
		CREATE TABLE keyless (a int); CREATE TRIGGER t AFTER INSERT ON keyless FOR EACH ROW EXECUTE FUNCTION audit();
		CREATE DOMAIN planting AS int CHECK (innocent(VALUE) > 0); CREATE VIEW v AS SELECT 1 AS a;
		CREATE RULE r AS ON INSERT TO v DO INSTEAD INSERT INTO log VALUES ('rule');`
	const currentSetting = 2077
	showing := "SELECT current_setting('session_replication_role'), current_setting('enable_seqscan'), count(*) FROM pg_cursors WHERE name <> ''"
	var cases []Case
	for name, between := range map[string]struct {
		step   Step
		errors string
	}{
		"nothing":                       {Steps(), ""},
		"an insert with triggers":       {Query("INSERT INTO watched VALUES (1)"), ""},
		"a batch with triggers":         {Query("INSERT INTO watched VALUES " + lines(20, "(1 + 0 * %d)", ", ")), ""},
		"a keyless batch with triggers": {Query("INSERT INTO keyless VALUES " + lines(20, "(%d)", ", ")), ""},
		"an orphan elsewhere":           {Query("SAVEPOINT s", "INSERT INTO side VALUES (9)", "ROLLBACK TO s"), orphan},
		"a batch that calls a writer":   {Query("SAVEPOINT s", batchInto("c", "plant()"), "ROLLBACK TO s"), orphan},
		"a Parse that runs a writer": {Steps(Query("SAVEPOINT s"), Query(batchInto("c", "1"), batchInto("c", "1"), batchInto("c", "1")),
			Synced(Parse("", "SELECT '{1}'::planting[]")), Query("ROLLBACK TO s")), orphan},
		"a rule":                      {Extended("INSERT INTO v VALUES (1)"), ""},
		"a proved parent's deletion":  {Query("DELETE FROM c WHERE pid = 2", "DELETE FROM p WHERE id = 2"), orphan},
		"a parent's refused deletion": {Query("SAVEPOINT s", "DELETE FROM p WHERE id = 2", "ROLLBACK TO s"), orphan},
		"a rollback to a savepoint":   {Steps(Query("ROLLBACK TO first"), Aside("DELETE FROM p WHERE id = 2")), orphan},
		"SHOW":                        {Query("SHOW session_replication_role", showing), ""},
		"a bound SELECT":              {Extended(showing), ""},
		"FunctionCall":                {Steps(Send(&pgproto3.FunctionCall{Function: currentSetting, Arguments: [][]byte{[]byte("session_replication_role")}}), Await(Ready)), ""},
		"COPY":                        {Copy("COPY watched FROM STDIN", "1\n"), ""},
		"an error":                    {Query(batchInto("c", "'x'"), "SELECT 1", "ROLLBACK TO first"), "22P02 25P02"},
		"an error in a Parse":         {Steps(Extended(batchInto("c", "'x'")), Query("ROLLBACK TO first")), "22P02"},
		"a cancel":                    {Steps(Cancel(), settle), ""},
		"a bad key":                   {Query(batchInto("c", "9"), "ROLLBACK TO first"), orphan},
		"COMMIT AND CHAIN":            {Query("COMMIT AND CHAIN", showing), ""},
	} {
		for kind, batch := range batchKinds {
			cases = append(cases, Case{Name: name + ", " + kind, Setup: setup, Flags: standingFlags, Errors: between.errors, Script: Steps(
				prepareRow(oneRow), Query("BEGIN", "SAVEPOINT first"),
				Expect("the run", stood(0), batch("1"), batch("1"), batch("2"), batch("3"), batch("2")),
				between.step, batch("2"), Query("COMMIT"))})
		}
	}
	CompareAll(t, cases)
}

func TestRunsOfBatches(t *testing.T) {
	t.Parallel()
	batch := batchKinds["Query"]
	run := func(n int, each ...Step) Step { return Steps(slices.Repeat(each, n)...) }
	parents := func(first int) Step {
		return Query("INSERT INTO p VALUES " + lines(20, "("+fmt.Sprint(first)+" + %d)", ", "))
	}
	var alternating []Step
	for i := 1; i <= 6; i++ {
		alternating = append(alternating, parents(100*i), Query(batchInto("c", fmt.Sprint(100*i+1)), batchInto("d", fmt.Sprint(100*i+2))))
	}
	cases := []Case{
		{Name: "a proved key is not looked up again", Setup: family, Script: Steps(Query("BEGIN"), run(12, batch("2")), Query("COMMIT")),
			Want: All(stood(0), func(t testing.TB, r Result) {
				if got := r.Proxied.Checks.Lookups; got != 1 {
					t.Errorf("%d lookups", got)
				}
				if got := r.Proxied.Verdicts(1); len(got) != 1 || !got[0].Accelerated || got[0].Rows != 220 {
					t.Errorf("want one verdict for the run, got %+v", got)
				}
			})},
		{Name: "parents and two children in turn", Setup: family + "CREATE TABLE d (id int, pid int REFERENCES p)", Want: stood(0),
			Script: Steps(Query("BEGIN"), Steps(alternating...), Query("COMMIT"))},
		{Name: "deferred keys", Setup: deferred, Errors: orphan, Script: Steps(
			Expect("parents last", stood(0), Query("BEGIN"), run(5, batch("8")), noParentLocked, Query("INSERT INTO p VALUES (8)", "COMMIT")),
			Query("BEGIN"), run(3, batch("1")), batch("9"), batch("2"), Query("COMMIT"))},
		{Name: "batches among other statements", Setup: family, Want: Native,
			Script: Steps(Query("BEGIN"), run(6, batch("2"), Query("SELECT 1")), Query("COMMIT"))},
		{Name: "autocommitted batches", Setup: family, Want: Native, Script: run(6, batch("2"))},
		{Name: "the client leaves", Setup: family, Script: func(r *Run) {
			Steps(Query("BEGIN"), run(4, batch("2")))(r)
			r.Close()
			r.Receive()
		}},
	}
	if !Pooled() {
		cases = append(cases, Case{Name: "an idle timeout", Setup: family, Errors: "25P03", Script: Steps(
			Query("BEGIN", "SET LOCAL idle_in_transaction_session_timeout = 1500"), run(4, batch("2")), Await(Error), Await(Closed))})
	}
	for i := range cases {
		cases[i].Flags = standingFlags
	}
	CompareAll(t, cases)
}

func pause(*Run) { time.Sleep(20 * time.Millisecond) }

// What the guard found, and the twins made from that, must not outlast a change to the catalogs.
func TestDDLBetweenBatches(t *testing.T) {
	t.Parallel()
	const split = parent + audit + `CREATE TABLE q (id int PRIMARY KEY); CREATE TABLE c (id int, pid int REFERENCES p) PARTITION BY LIST (pid);
		CREATE TABLE c1 PARTITION OF c FOR VALUES IN (1); CREATE TABLE c2 PARTITION OF c FOR VALUES IN (2, 9);`
	var cases []Case
	for name, change := range map[string]struct{ ddl, key, errors string }{
		"a trigger on another partition": {"CREATE TRIGGER t AFTER INSERT ON c2 FOR EACH ROW EXECUTE FUNCTION audit()", "2", ""},
		"a key on another partition":     {"ALTER TABLE c2 ADD FOREIGN KEY (id) REFERENCES q", "2", orphan},
		"a partition's harmless default": {"ALTER TABLE c2 ALTER id SET DEFAULT 1", "9", orphan},
	} {
		for kind, batch := range batchKinds {
			cases = append(cases, Case{Name: name + ", " + kind, Setup: split, Errors: change.errors, Script: Steps(
				prepareRow(oneRow), Query("BEGIN"), Expect("the run", stood(0), batch("1"), batch("1"), batch("1")),
				Aside(change.ddl), batch("1"), batch(change.key), Query("COMMIT"))})
			cases = append(cases, Case{Name: name + ", straight before its rows, " + kind, Setup: split, Errors: change.errors, Script: Steps(
				prepareRow(oneRow), Query("BEGIN"), Expect("the run", stood(0), batch("1"), batch("1"), batch("1")),
				Aside(change.ddl), pause, batch(change.key), Query("COMMIT"))})
		}
	}

	rows := "INSERT INTO c VALUES " + lines(19, "(1, 1) /* %d */", ", ") + ", ($1, 1)"
	cases = append(cases, Case{Name: "a batch that is sent with the COMMIT before it", Setup: family, Errors: orphan, Script: Steps(
		Synced(Parse("a", rows), Parse("b", rows+" ")),
		Query("BEGIN"), Query(slices.Repeat([]string{batchInto("c", "1")}, 6)...), Query("SELECT 1"),
		Send(Q("SELECT pg_sleep(0.2)"), Q("COMMIT"), Bind("a", 1), Execute(), &pgproto3.Sync{}), Await(Ready), Await(Ready), Await(Ready),
		Aside("ALTER TABLE c DROP CONSTRAINT c_pid_fkey, ADD FOREIGN KEY (id) REFERENCES p NOT VALID"),
		Query("BEGIN"), Query(slices.Repeat([]string{"INSERT INTO c VALUES " + lines(20, "(1, %d)", ", ")}, 2)...),
		Synced(Bind("b", 1), Execute()), Synced(Bind("a", 9), Execute()), Query("COMMIT"))})
	tagged := "INSERT INTO c VALUES " + lines(20, "(%d, 1, '{1}')", ", ")
	cases = append(cases, Case{Name: "a batch that is only parsed, and runs a new check", Errors: orphan,
		Setup: family + sideTable + `CREATE FUNCTION fine(int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN true; END';
			CREATE DOMAIN tag AS int CHECK (fine(VALUE)); ALTER TABLE c ADD tags tag[]`,
		Script: Steps(Query("BEGIN"), Expect("the run", stood(0), Extended(tagged), Extended(tagged), Extended(tagged)),
			Aside("CREATE OR REPLACE FUNCTION fine(int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN INSERT INTO side VALUES (9); RETURN true; END'"),
			Synced(Parse("", tagged)), Query("COMMIT"))})
	quoted := "INSERT INTO c VALUES " + lines(20, "(%d, '1')", ", ")
	for name, parse := range map[string]Step{"Sync": Synced(Parse("s", quoted)), "Flush": Flushed(NoData, Parse("s", quoted), DescribeStatement("s"))} {
		cases = append(cases, Case{Name: "harmless DDL after a Parse and a " + name, Setup: split, Want: Batched, Script: Steps(
			Query("BEGIN"), Steps(slices.Repeat([]Step{Extended(quoted)}, 5)...), parse, Aside("ALTER TABLE c2 ALTER id SET DEFAULT 1"), Synced(), Query("COMMIT"))})
	}
	cases = append(cases, Case{Name: "a constant that cannot be parsed", Setup: family, Errors: "22P02 " + orphan, Script: Steps(
		Query("BEGIN", "SAVEPOINT s"), Steps(slices.Repeat([]Step{Extended(quoted)}, 5)...), Synced(Parse("", strings.Replace(quoted, "'1'", "'x'", 1))),
		Query("ROLLBACK TO s"), Steps(slices.Repeat([]Step{Extended(quoted)}, 3)...), Extended(strings.Replace(quoted, "'1'", "'9'", 1)), Query("COMMIT"))})
	described := Steps(pause, Synced(Parse("", quoted), DescribeStatement("")), Synced(Bind(""), Execute()))
	cases = append(cases, Case{Name: "batches that are described after a pause keep their proved keys", Setup: family,
		Script: Steps(Query("BEGIN"), Steps(slices.Repeat([]Step{described}, 8)...), Query("COMMIT")),
		Want: func(t testing.TB, r Result) {
			if got := r.Proxied.Checks.Lookups; got != 1 {
				t.Errorf("the key was looked up %d times", got)
			}
		}})
	cases = append(cases, Case{Name: "a table that takes the name, and has a check that writes",
		Setup: family + audit + `CREATE TABLE seen (n int); CREATE TRIGGER t AFTER INSERT ON seen FOR EACH ROW EXECUTE FUNCTION audit();
			CREATE FUNCTION note(int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.seen VALUES (1); RETURN true; END';
			CREATE DOMAIN tag AS int CHECK (note(VALUE)); ALTER TABLE c ADD tags int[]; CREATE SCHEMA early`,
		Script: Steps(Query("BEGIN", "SET LOCAL search_path = early, public"), Expect("the run", stood(0), Extended(tagged), Extended(tagged), Extended(tagged)),
			Aside("CREATE TABLE early.c (id int, pid int, tags public.tag[])"), pause, Extended(tagged), Query("COMMIT"))})
	for i := range cases {
		cases[i].Flags = standingFlags
	}
	CompareAll(t, cases)
}

// With no pause before the Parse the transaction fails with 40001, and with one it runs the check as Postgres does.
func TestAConstantThatIsOnlyParsedWhileItsTypeChanges(t *testing.T) {
	t.Parallel()
	boxed := "INSERT INTO c VALUES " + lines(20, `(%d, 1, '("{1}")')`, ", ")
	r := RunProxied(t, Case{Flags: standingFlags,
		Setup: family + sideTable + "CREATE DOMAIN tag AS int CHECK (innocent(VALUE) > 0); CREATE TYPE box1 AS (a text); ALTER TABLE c ADD b box1",
		Script: Steps(Query("BEGIN"), Extended(boxed), Extended(boxed), Extended(boxed),
			Aside("BEGIN; ALTER TYPE box1 DROP ATTRIBUTE a, ADD ATTRIBUTE a tag[]"), Extended(boxed), Extended(boxed),
			Aside("COMMIT"), Synced(Parse("", boxed)), Query("COMMIT"))})
	refused := len(r.Replies.Errors()) == 1 || Stack() == Odyssey // which may answer the Parse by itself
	if !refused || slices.Contains(r.Stored, "side: (9)") {
		t.Errorf("an orphan was committed:\n%s", r.Replies)
	}
}

func TestAPortalDescribedAfterAPause(t *testing.T) {
	t.Parallel()
	again := Steps(Send(Bind("s", 1), Execute()), pause, Synced(DescribePortal()))
	Compare(t, Case{Setup: family, Script: Steps(prepareRow(batchInto("c", "$1")), again, again, again)})
}

func TestAProxyKilledWhileTheBracketStands(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, family)
	proxy := StartProxy(t, Upstream(t), standingFlags...)
	c := Dial(t, db.URLVia(proxy.Addr))
	c.Run(Query("BEGIN"), Query(slices.Repeat([]string{batchInto("c", "2")}, 4)...))
	if checks := TakeChecks(t, db); checks.Lookups == 0 {
		t.Fatalf("the bracket did not stand: %+v", checks)
	}
	proxy.Kill()
	next := Dial(t, db.URLVia(Upstream(t)))
	if got := next.Query("INSERT INTO c VALUES (1, 9)").Errors(); !slices.Equal(got, []string{orphan}) || len(next.MustQuery("TABLE c").Rows()) > 0 {
		t.Errorf("the next client got:\n%s", next.Replies)
	}
}

func TestASettingIsReportedBeforeABatchIsReady(t *testing.T) {
	t.Parallel()
	batch := rowByRow(bound, "1", "2", "3")
	Compare(t, Case{Setup: family, Want: Accelerated, Script: Steps(prepareRow(oneRow), Query("BEGIN"), Synced(batch...), Synced(batch...), Synced(batch...),
		Synced(append(Statement("SET LOCAL TimeZone = 'Asia/Tokyo'"), batch...)...), Query("COMMIT"))})
}
