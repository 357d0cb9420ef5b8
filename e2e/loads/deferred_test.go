package loads

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
)

const deferred = parent + `CREATE TABLE c (id int, pid int CONSTRAINT fk REFERENCES p DEFERRABLE INITIALLY DEFERRED);`

// disarm closes the tripwire out of the proxy's sight, so that only the gate stands before a commit.
const disarm = `CREATE FUNCTION disarm() RETURNS void LANGUAGE plpgsql AS $$BEGIN EXECUTE 'CLOSE ALL'; END$$;`

// handedBack is accelerated for loads whose rows must go back to Postgres before the commit.
func handedBack(name, setup string, loads ...load) Case {
	c := passes(name, setup, loads...)
	c.Want = HandedBack
	return c
}

func wanting(want Outcome, cases []Case) []Case {
	for i := range cases {
		cases[i].Want = want
	}
	return cases
}

func TestDeferrableKeys(t *testing.T) {
	t.Parallel()
	const deferrable = parent + `CREATE TABLE c (id int, pid int CONSTRAINT fk REFERENCES p DEFERRABLE);`
	const twoChildren = deferrable + `CREATE TABLE d (pid int REFERENCES p DEFERRABLE)`
	lockParent := func(r *Run) { r.Aside().MustQuery("BEGIN; SELECT FROM p WHERE id = 1 FOR UPDATE") }
	// both runs the script with each kind of load.
	both := func(name, setup, errors string, script func(l load) Step) []Case {
		return []Case{
			{Name: name + ", by INSERT", Setup: setup, Errors: errors, Script: script(insertKey), Want: Batched},
			{Name: name + ", by COPY", Setup: setup, Errors: errors, Script: script(copyKey), Want: Batched},
		}
	}
	CompareAll(t, slices.Concat(
		[]Case{
			accelerated("deferred, with the error at COMMIT", deferred, inTransaction(insertKey), inTransaction(copyKey)),
			accelerated("deferred, outside BEGIN", deferred, insertKey, copyKey,
				simple("INSERT INTO c VALUES (1, 1), (2, {k}) RETURNING id"), extended("INSERT INTO c VALUES (1, 1), (2, {k}) RETURNING id")),
			accelerated("deferrable but immediate", deferrable, insertKey, copyKey, inTransaction(insertKey), inTransaction(copyKey)),
			{Name: "the parent is deleted before COMMIT", Setup: deferred, Errors: orphan, Want: Batched, Tolerate: namingEitherEnd,
				Script: Steps(Query("BEGIN"), insertKey("2"), Query("DELETE FROM p WHERE id = 2", "COMMIT"))},
			{Name: "COMMIT reports the first of several inserted orphans", Setup: twoChildren, Errors: orphan, Want: Batched,
				Script: Query("BEGIN", "SET CONSTRAINTS ALL DEFERRED", "INSERT INTO c VALUES (1, 9), (2, 8)", "INSERT INTO d VALUES (7)", "INSERT INTO c VALUES (3, 6)", "COMMIT")},
			{Name: "COMMIT reports one of several copied orphans", Setup: twoChildren, Errors: orphan, Want: Batched, Tolerate: namingAnyOf("c 9", "c 8", "d 7", "c 6"),
				Script: Steps(Query("BEGIN", "SET CONSTRAINTS ALL DEFERRED"), Copy("COPY c FROM STDIN", "1\t9\n2\t8\n"), Query("INSERT INTO d VALUES (7)"), copyKey("6"), Query("COMMIT"))},
			{Name: "COMMIT does not wait for the parent of a row that is gone", Setup: deferred, Want: HandedBack, Script: Steps(
				Query("BEGIN", "INSERT INTO c VALUES (1, 1), (2, 2)", "DELETE FROM c WHERE pid = 1"), lockParent, Query("SET LOCAL lock_timeout = 300", "COMMIT"))},
			{Name: "nor while it waits for that of a row that remains", Setup: deferred, Want: Batched, Script: Steps(
				Query("BEGIN", "INSERT INTO c VALUES (1, 1), (2, 2)", "DELETE FROM c WHERE pid = 1"),
				Aside("BEGIN; SELECT FROM p WHERE id = 1 FOR UPDATE; SAVEPOINT s; SELECT FROM p WHERE id = 2 FOR UPDATE"),
				Send(Q("COMMIT")), AwaitBlocked(), Aside("ROLLBACK TO s"), Await(Ready), Aside("COMMIT"))},
			{Name: "COMMIT waits for the parent of a row that remains", Setup: deferred, Errors: "55P03", Tolerate: onlyErrorAndStatus, Script: Steps(
				Query("BEGIN", "INSERT INTO c VALUES (1, 1), (2, 2)"), lockParent, Query("SET LOCAL lock_timeout = 50", "COMMIT"))},
			{Name: "a syntax error after a COMMIT that would fail", Setup: deferred, Errors: "42601",
				Script: Query("BEGIN; INSERT INTO c VALUES (1, 1), (2, 9); COMMIT; no such syntax")},
			{Name: "DDL on a partition without the key", Want: Declined("deferred_key"),
				Setup: parent + `CREATE TABLE c (id int, pid int) PARTITION BY LIST (id); CREATE TABLE c2 PARTITION OF c FOR VALUES IN (2);
					CREATE TABLE c1 PARTITION OF c (FOREIGN KEY (pid) REFERENCES p INITIALLY DEFERRED) FOR VALUES IN (1)`,
				Script: Query("BEGIN", "INSERT INTO c VALUES (1, 1), (2, 2)", "ALTER TABLE c2 ADD CHECK (id > 0)", "COMMIT")},
			{Name: "children, then parents, under one Sync", Setup: deferred,
				Script: Synced(append(Statement("INSERT INTO c VALUES (1, 9), (2, 1)"), Statement("INSERT INTO p VALUES (9)")...)...)},
			{Name: "an immediate key fails beside a deferred one", Errors: orphan, Want: Batched,
				Setup:  deferred + `ALTER TABLE c ADD FOREIGN KEY (id) REFERENCES p`,
				Script: Query("BEGIN", "INSERT INTO c VALUES (1, 9), (8, 1)", "COMMIT")},
			{Name: "rows cannot be handed back", Errors: orphan, Want: Declined("deferred_key"),
				Setup:  deferred + audit + `CREATE TRIGGER t BEFORE UPDATE ON c FOR EACH ROW EXECUTE FUNCTION audit()`,
				Script: Steps(inTransaction(insertKey)("8"), Query("BEGIN"), copyKey("9"), Query("INSERT INTO p VALUES (9)", "COMMIT"))},
			{Name: "a hand-back would meet a writer that waits for the load", Want: Declined("deferred_key"),
				Setup: deferred + `ALTER TABLE c ADD EXCLUDE (id WITH =)`,
				Script: Steps(Query("BEGIN", "INSERT INTO c SELECT generate_series(1, 500), 1"),
					func(r *Run) { r.Aside().Send(Q("INSERT INTO c VALUES (5, 1) ON CONFLICT DO NOTHING")) },
					Query("SET LOCAL work_mem = 5000", "COMMIT"), func(r *Run) { r.Aside().Await(Ready) })},
			{Name: "rows cannot be handed back, and the parents follow under one Sync",
				Setup:  deferred + audit + `CREATE TRIGGER t BEFORE UPDATE ON c FOR EACH ROW EXECUTE FUNCTION audit()`,
				Script: Synced(append(Statement("INSERT INTO c VALUES (1, 9), (2, 1)"), Statement("INSERT INTO p VALUES (9)")...)...)},
		},
		both("children, parents, COMMIT", deferred, "", func(l load) Step {
			return Steps(Query("BEGIN"), l("9"), Query("INSERT INTO p VALUES (9)", "COMMIT"))
		}),
		both("only some parents follow", deferred, orphan, func(l load) Step {
			return Steps(Query("BEGIN"), l("9"), l("8"), l("7"), Query("INSERT INTO p VALUES (9)", "COMMIT"))
		}),
		both("the orphan is deleted before COMMIT", deferred, "", func(l load) Step {
			return Steps(Query("BEGIN"), l("9"), Query("DELETE FROM c WHERE pid = 9", "COMMIT"))
		}),
		both("one of two equal orphans is deleted", deferred, orphan, func(l load) Step {
			return Steps(Query("BEGIN"), l("9"), Query("INSERT INTO c VALUES (10, 9), (11, 9)", "DELETE FROM c WHERE id <> 11", "COMMIT"))
		}),
		both("the orphan is updated before COMMIT", deferred, orphan, func(l load) Step {
			return Steps(Query("BEGIN"), l("9"), Query("UPDATE c SET id = id + 10", "COMMIT"))
		}),
		both("SET CONSTRAINTS DEFERRED", deferrable, "", func(l load) Step {
			return Steps(Query("BEGIN", "SET CONSTRAINTS ALL DEFERRED"), l("9"), Query("INSERT INTO p VALUES (9)", "COMMIT"))
		}),
		wanting(Declined("deferred_key"), both("SET CONSTRAINTS DEFERRED by name", deferrable, "", func(l load) Step {
			return Steps(Query("BEGIN", "SET CONSTRAINTS fk DEFERRED"), l("9"), Query("INSERT INTO p VALUES (9)", "COMMIT"))
		})),
		both("SET CONSTRAINTS IMMEDIATE before", deferred, orphan, func(l load) Step {
			return Steps(Query("BEGIN", "SET CONSTRAINTS ALL IMMEDIATE"), l("9"), Query("COMMIT"))
		}),
		both("SET CONSTRAINTS IMMEDIATE after", deferred, orphan, func(l load) Step {
			return Steps(Query("BEGIN"), l("9"), Query("SET CONSTRAINTS ALL IMMEDIATE", "COMMIT"))
		}),
		both("rolled back to a savepoint", deferred, "", func(l load) Step {
			return Steps(Query("BEGIN"), l("2"), Query("SAVEPOINT s"), l("9"), Query("ROLLBACK TO s"), l("3"), Query("COMMIT"))
		}),
		both("a released savepoint", deferred, orphan, func(l load) Step {
			return Steps(Query("BEGIN", "SAVEPOINT s"), l("9"), Query("RELEASE s", "COMMIT"))
		}),
		both("a locked parent is not waited for", deferred, "", func(l load) Step {
			return Steps(Aside("BEGIN; SELECT FROM p WHERE id = 2 FOR UPDATE"), Query("BEGIN"), l("2"), Aside("COMMIT"), Query("COMMIT"))
		}),
		both("a locked parent goes away", deferred, orphan, func(l load) Step {
			return Steps(Aside("BEGIN; DELETE FROM p WHERE id = 2"), Query("BEGIN"), l("2"), Aside("COMMIT"), Query("COMMIT"))
		}),
	))
}

// noParentLocked fails unless another connection can lock every parent at once.
var noParentLocked = Aside("SELECT FROM p FOR UPDATE NOWAIT")

func TestDeferredKeysWaitForEveryKindOfCommit(t *testing.T) {
	t.Parallel()
	begin := Query("BEGIN")
	unread := "; /*" + strings.Repeat("x", 70_000) + "*/"
	var cases []Case
	for name, c := range map[string]struct{ begin, commit Step }{
		"COMMIT":                      {begin, Query("COMMIT")},
		"END, oddly spelt":            {begin, Query("/* ; */ ;eNd WORK;")},
		"COMMIT AND CHAIN":            {begin, Query("COMMIT AND CHAIN", "ROLLBACK")},
		"first in a script":           {begin, Query("COMMIT; SELECT 1")},
		"last in a script":            {begin, Query("SELECT 'é;'; SELECT 2; COMMIT")},
		"amid a script":               {begin, Query("SELECT 1; COMMIT; SELECT 2")},
		"by the extended protocol":    {begin, Synced(append(Statement("COMMIT"), Statement("SELECT 1")...)...)},
		"prepared long before":        {Steps(prepareRow("COMMIT"), begin), Synced(Bind("s"), Execute())},
		"bound to a portal before":    {Steps(begin, prepareRow("COMMIT"), Synced(&pgproto3.Bind{DestinationPortal: "k", PreparedStatement: "s"})), Synced(&pgproto3.Execute{Portal: "k"})},
		"sent without waiting":        {begin, Steps(Send(Q("SELECT 1"), Q("COMMIT"), Q("SELECT 2")), Await(Ready, Ready, Ready))},
		"after a rolled-back error":   {begin, Query("SAVEPOINT s", "SELECT 1", "ROLLBACK TO s; COMMIT")},
		"SET CONSTRAINTS ALL":         {begin, Query("SET CONSTRAINTS ALL IMMEDIATE", "END")},
		"SET CONSTRAINTS by name":     {begin, Query("SET CONSTRAINTS public.fk IMMEDIATE", "END")},
		"SET CONSTRAINTS, extended":   {begin, Steps(Extended("SET CONSTRAINTS ALL IMMEDIATE"), Query("END"))},
		"SET CONSTRAINTS inside DO":   {begin, Query("DO 'BEGIN SET CONSTRAINTS ALL IMMEDIATE; END'", "END")},
		"after CLOSE ALL":             {begin, Query("CLOSE ALL", "COMMIT")},
		"beyond the inspection limit": {begin, Query("SELECT 1; COMMIT" + unread)},
		"a BEGIN inside the pipeline": {Flushed(CommandComplete, Statement("BEGIN")...), Query("COMMIT")},
	} {
		script := func(key string) Step {
			return Steps(c.begin, Extended("INSERT INTO c VALUES (1, 1), (2, "+key+")"), copyKey("2"), noParentLocked, c.commit)
		}
		test := accelerated(name, deferred, script)
		if slices.Contains([]string{"bound to a portal before", "SET CONSTRAINTS by name", "SET CONSTRAINTS inside DO", "after CLOSE ALL", "beyond the inspection limit"}, name) {
			test = handedBack(name, deferred, script)
		}
		test.Flags = []string{"--min-rows", "1", "--inspect-limit", "64KiB"}
		cases = append(cases, test)
	}
	unsynced := func(ending func(string, string, ...load) Case, name string, commit Step) Case {
		return ending(name, deferred, func(key string) Step {
			return Steps(Flushed(CommandComplete, Statement("INSERT INTO c VALUES (1, 1), (2, "+key+")")...), noParentLocked, commit)
		})
	}
	cases = append(cases, before(t, 18, unsynced(handedBack, "a Query after an unsynced load", Query("SELECT 1")))...) // from 18 that does not commit
	cases = append(cases, before(t, 18, unsynced(handedBack, "a DO that commits an unsynced load", Extended("DO 'BEGIN COMMIT; END'")))...)
	CompareAll(t, append(cases,
		unsynced(accelerated, "the Sync of an implicit transaction", Synced()),
		unsynced(handedBack, "a BEGIN after an unsynced load", Steps(Synced(Statement("BEGIN")...), noParentLocked, Query("COMMIT"))),
	))
}

func TestDeferredKeysUntilCommit(t *testing.T) {
	t.Parallel()
	Role(t, "plain")
	between := func(name, setup, errors string, want Outcome, key string, sql ...string) []Case {
		var cases []Case
		for kind, l := range map[string]load{"INSERT": insertKey, "COPY": copyKey} {
			cases = append(cases, Case{Name: name + ", " + kind, Setup: setup, Errors: errors, Want: want,
				Script: Steps(Query("BEGIN"), l(key), Query(sql...), Query("COMMIT"))})
		}
		return cases
	}
	const partitioned = parent + `CREATE TABLE c (id int, pid int REFERENCES p DEFERRABLE INITIALLY DEFERRED) PARTITION BY RANGE (id);
		CREATE TABLE c1 PARTITION OF c FOR VALUES FROM (0) TO (10); CREATE TABLE c2 PARTITION OF c FOR VALUES FROM (10) TO (20);`
	const decoy = "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (9)"
	const days = `CREATE TABLE p (day date PRIMARY KEY); INSERT INTO p VALUES ('2024-02-01');
		CREATE TABLE c (day date REFERENCES p DEFERRABLE INITIALLY DEFERRED);`
	cases := slices.Concat(
		between("the parents come later", deferred, "", Accelerated, "9", "INSERT INTO p VALUES (9)"),
		between("the row is gone", deferred, "", Batched, "9", "DELETE FROM c WHERE pid = 9"),
		between("TRUNCATE", deferred, "55006", nil, "3", "TRUNCATE c"),
		between("ALTER TABLE", deferred, "55006", nil, "3", "ALTER TABLE c ADD n int"),
		between("TRUNCATE of a partitioned table", partitioned, "55006", nil, "3", "TRUNCATE c"),
		between("DDL beside the partition that has rows", partitioned, "", Declined("deferred_key"), "3",
			"TRUNCATE c2", "CREATE TABLE c3 PARTITION OF c DEFAULT"),
		between("ALTER TABLE once the keys are checked", deferred, "", Accelerated, "3", "SET CONSTRAINTS ALL IMMEDIATE; ALTER TABLE c ADD n int"),
		between("COPY FREEZE elsewhere", deferred, "", HandedBack, "3", "CREATE TABLE f (n int)", "COPY f FROM '/dev/null' (FREEZE)"),
		between("the parent is deleted with triggers off", deferred, orphan, HandedBack, "3",
			"SET LOCAL session_replication_role = replica", "DELETE FROM p WHERE id = 3", "RESET session_replication_role"),
		between("the same in one script", deferred, orphan, HandedBack, "3",
			"SET LOCAL session_replication_role = replica; DELETE FROM p WHERE id = 3; RESET session_replication_role; COMMIT"),
		between("a check that a savepoint undoes", deferred, orphan, Batched, "9",
			"SAVEPOINT s", "INSERT INTO p VALUES (9)", "SET CONSTRAINTS ALL IMMEDIATE", "ROLLBACK TO s"),
		between("a failed check that a savepoint undoes", deferred, orphan, Batched, "9",
			"SAVEPOINT s", "SET CONSTRAINTS ALL IMMEDIATE", "ROLLBACK TO s", "INSERT INTO p VALUES (9)"),
		between("ROLLBACK AND CHAIN", deferred, "", nil, "9", "ROLLBACK AND CHAIN", "INSERT INTO p VALUES (4)"),
		between("the parent is renamed, and a decoy takes its name", deferred, orphan, HandedBack, "9", "ALTER TABLE p RENAME TO old", decoy),
		between("all is renamed", deferred, "", HandedBack, "3",
			"ALTER TABLE p RENAME TO q", "ALTER TABLE q RENAME id TO key", "ALTER TABLE c RENAME TO d", "ALTER TABLE d RENAME pid TO qid"),
		between("a new search_path", deferred+"CREATE SCHEMA app", orphan, HandedBack, "9", "SET LOCAL search_path = app", decoy),
		between("another role commits", deferred, "", HandedBack, "3", "SET LOCAL ROLE plain"),
		between("another session user commits", deferred, "", HandedBack, "3", "SET LOCAL SESSION AUTHORIZATION plain"),
		[]Case{
			{Name: "text is read as when it was loaded", Setup: days, Errors: orphan, Want: Declined("deferred_key"), Script: Steps(
				Query("BEGIN", "SET LOCAL DateStyle = 'ISO, MDY'"), Copy("COPY c FROM STDIN", "01/02/2024\n"), Query("SET LOCAL DateStyle = 'ISO, DMY'", "COMMIT"))},
			{Name: "a load that is rolled back pins nothing", Setup: deferred, Script: Steps(
				Query("BEGIN", "SAVEPOINT s"), insertKey("9"), Query("ROLLBACK TO s", "TRUNCATE c", "COMMIT"))},
			{Name: "a CHECK that depends on the time", Want: Declined("deferred_key"),
				Setup:  deferred + "ALTER TABLE c ADD volatile_made timestamptz DEFAULT clock_timestamp() CHECK (volatile_made > statement_timestamp() - interval '0.5s')",
				Script: Steps(Query("BEGIN"), insertKey("9"), Query("SELECT pg_sleep(0.6)", "INSERT INTO p VALUES (9)", "COMMIT"))},
			{Name: "another's row with the same key is left alone", Setup: deferred, Want: Accelerated, Script: Steps(
				Query("BEGIN", "INSERT INTO p VALUES (4)"), Aside("INSERT INTO c VALUES (50, 2)"),
				Aside("BEGIN; SELECT FROM p WHERE id = 2 FOR UPDATE; UPDATE c SET id = 51"), copyKey("2"), Aside("COMMIT"), Query("COMMIT"))},
			{Name: "a deferred trigger supplies the parent", Want: HandedBack, Setup: deferred + `CREATE TABLE job (n int);
				CREATE FUNCTION supply() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO p VALUES (9); RETURN NULL; END';
				CREATE CONSTRAINT TRIGGER t AFTER INSERT ON job INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION supply()`,
				Script: Steps(Query("BEGIN", "INSERT INTO job VALUES (1)"), copyKey("9"), Query("COMMIT"))},
			{Name: "a deferred trigger runs as the role that commits", Want: HandedBack, Setup: deferred + `CREATE TABLE job (n int); CREATE TABLE seen (who name);
				GRANT ALL ON p, job, seen TO plain;
				CREATE FUNCTION supply() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO p VALUES (9); INSERT INTO seen VALUES (current_user); RETURN NULL; END';
				CREATE CONSTRAINT TRIGGER t AFTER INSERT ON job INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION supply()`,
				Script: Steps(Query("BEGIN", "INSERT INTO job VALUES (1)"), copyKey("9"), Query("SET LOCAL ROLE plain", "COMMIT"))},
			{Name: "a key made immediate by name leaves the other's parents free", Want: HandedBack, Errors: "55006",
				Setup: deferred + "CREATE TABLE q (id int PRIMARY KEY); INSERT INTO q VALUES (1), (2); ALTER TABLE c ADD CONSTRAINT other FOREIGN KEY (id) REFERENCES q INITIALLY DEFERRED",
				Script: Steps(Query("BEGIN", "INSERT INTO c VALUES (1, 1), (2, 2)", "SET CONSTRAINTS other IMMEDIATE"), noParentLocked,
					Query("SAVEPOINT s", "TRUNCATE c", "ROLLBACK TO s", "COMMIT"))},
			{Name: "a cancel during the check ends the transaction", Setup: deferred, Errors: "57014", Tolerate: withoutContext, Script: Steps(
				Query("BEGIN"), insertKey("3"), Aside("BEGIN; SELECT FROM p FOR UPDATE"), Send(Q("COMMIT")), AwaitBlocked(), Cancel(), Await(Ready), Aside("COMMIT"))},
			{Name: "many loads", Setup: deferred, Want: Accelerated, Script: Steps(
				Query("BEGIN"), Steps(slices.Repeat([]Step{insertKey("9"), copyKey("8")}, 40)...), Query("INSERT INTO p VALUES (8), (9)", "COMMIT"))},
		})
	// 12.3 is no oracle for this: it fails with an internal error when a queued trigger has been dropped.
	if major(t) > 12 {
		cases = append(cases, between("the parent is dropped", deferred, "", nil, "9", "DROP TABLE p CASCADE")...)
	}
	CompareAll(t, cases)
}

func TestDeferredKeysAndTwoPhaseCommit(t *testing.T) {
	t.Parallel()
	db := testdb.NewOn(t, testdb.Private(t, pgtest.Options{Settings: map[string]string{"max_prepared_transactions": "2"}}), deferred)
	c := Dial(t, db.URLVia(StartProxy(t, db.Server.Addr(), "--min-rows", "1").Addr))
	if got := c.Run(Query("BEGIN"), copyKey("9"), Query("PREPARE TRANSACTION 'bad'")).Errors(); !slices.Equal(got, []string{orphan}) {
		t.Errorf("preparing an orphan gave %q", got)
	}
	TakeChecks(t, db)
	c.Run(Query("BEGIN"), copyKey("3"), Query("PREPARE TRANSACTION 'good'"))
	if free := c.MustQuery("SELECT id FROM p FOR UPDATE SKIP LOCKED").Rows(); !slices.Equal(free, []string{"2"}) {
		t.Errorf("the prepared transaction leaves %q unlocked", free)
	}
	c.MustQuery("COMMIT PREPARED 'good'")
	if rows, checks := c.MustQuery("TABLE c").Rows(), TakeChecks(t, db); len(rows) != 3 || checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("stored %q with %+v", rows, checks)
	}

	byDefault := Dial(t, db.URLVia(StartProxy(t, db.Server.Addr()).Addr))
	if got := byDefault.Run(Query("CREATE TABLE staged AS SELECT 1 AS id", "CREATE TEMP TABLE staged ()",
		"BEGIN", "INSERT INTO c SELECT id, 1 FROM public.staged", "PREPARE TRANSACTION 'sized'", "COMMIT PREPARED 'sized'")).Errors(); got != nil {
		t.Errorf("a source with a temporary namesake gave %q", got)
	}
}
