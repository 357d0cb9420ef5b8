package upserts

import (
	"testing"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

const (
	noisy       = `CREATE FUNCTION noisy() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE NOTICE '% %', TG_LEVEL, TG_TABLE_NAME; RETURN NEW; END$$;`
	secondRoot  = `CREATE TABLE r2 (i int PRIMARY KEY, n int NOT NULL, s text) PARTITION BY RANGE (i);`
	attachM     = "ALTER TABLE r ATTACH PARTITION m FOR VALUES FROM (0) TO (200)"
	attachL1    = "ALTER TABLE m ATTACH PARTITION l1 FOR VALUES FROM (0) TO (100)"
	detachL1    = "ALTER TABLE m DETACH PARTITION l1"
	grantWriter = "GRANT ALL ON r, l1, l2, l3 TO upsert_writer;"
)

// Each change is made on a direct connection while routes are warm. The next
// upsert, in autocommit and then inside BEGIN, must notice. Once the change is
// undone, routing must resume.
func TestDDLThatBypassesTheProxy(t *testing.T) {
	Role(t, "upsert_writer")
	for _, c := range []struct {
		name, change, undo string
		code               string // what an upsert gets after the change
		since              int    // the first major that can do it
	}{
		{name: "detach", change: detachL1, undo: attachL1, code: "23514"},
		{name: "detach concurrently", change: detachL1 + " CONCURRENTLY", undo: attachL1, code: "23514", since: 14},
		{name: "the middle moves to another root", code: "23514",
			change: "ALTER TABLE r DETACH PARTITION m; ALTER TABLE r2 ATTACH PARTITION m FOR VALUES FROM (0) TO (200)",
			undo:   "ALTER TABLE r2 DETACH PARTITION m;" + attachM},
		{name: "new bounds",
			change: detachL1 + `; TRUNCATE l1; ALTER TABLE m ATTACH PARTITION l1 FOR VALUES FROM (50) TO (100);
				CREATE TABLE l0 PARTITION OF m FOR VALUES FROM (0) TO (50)`,
			undo: "DROP TABLE l0;" + detachL1 + ";" + attachL1},
		{name: "drop", change: "DROP TABLE l1", code: "23514",
			undo: "CREATE TABLE l1 PARTITION OF m FOR VALUES FROM (0) TO (100) " + quiet + ";" + grantWriter},
		{name: "leaves swap names", change: "ALTER TABLE l1 RENAME TO x; ALTER TABLE l2 RENAME TO l1; ALTER TABLE x RENAME TO l2", undo: "SELECT"},
		{name: "the root is renamed", change: "ALTER TABLE r RENAME TO x", undo: "ALTER TABLE x RENAME TO r", code: "42P01"},
		{name: "reindex concurrently", change: "REINDEX INDEX CONCURRENTLY l1_pkey", undo: "SELECT"},
		{name: "the unique index is dropped", change: "ALTER TABLE r DROP CONSTRAINT top", undo: "ALTER TABLE r ADD CONSTRAINT top PRIMARY KEY (i)", code: "42P10"},
		{name: "revoke on the root", change: "REVOKE INSERT ON r FROM upsert_writer", undo: grantWriter, code: "42501"},
		{name: "revoke on the leaf", change: "REVOKE ALL ON l1 FROM upsert_writer", undo: grantWriter},
		{name: "statement trigger on the root", change: "CREATE TRIGGER t BEFORE INSERT ON r EXECUTE FUNCTION noisy()", undo: "DROP TRIGGER t ON r"},
		{name: "statement trigger on the leaf", change: "CREATE TRIGGER t AFTER UPDATE ON l1 EXECUTE FUNCTION noisy()", undo: "ALTER TABLE l1 DISABLE TRIGGER t; DROP TRIGGER t ON l1"},
		{name: "row security on the root", change: "ALTER TABLE r ENABLE ROW LEVEL SECURITY", undo: "ALTER TABLE r DISABLE ROW LEVEL SECURITY", code: "42501"},
		{name: "row security on the leaf", change: "ALTER TABLE l1 ENABLE ROW LEVEL SECURITY", undo: "ALTER TABLE l1 DISABLE ROW LEVEL SECURITY"},
		{name: "rule on the leaf", change: "CREATE RULE x AS ON INSERT TO l1 DO INSTEAD NOTHING", undo: "DROP RULE x ON l1"},
		{name: "default on the root only", change: "DELETE FROM r; ALTER TABLE ONLY r ALTER s SET DEFAULT 'new'", undo: "ALTER TABLE r ALTER s SET DEFAULT 'root'"},
		{name: "default on the leaf", change: "DELETE FROM r; ALTER TABLE l1 ALTER s SET DEFAULT 'leaf'", undo: "ALTER TABLE l1 ALTER s SET DEFAULT 'root'"},
	} {
		if c.since > testdb.Server(t).Major {
			continue
		}
		compare(t, Case{Name: c.name, User: "upsert_writer", Setup: noisy + secondRoot + grantWriter, Errors: repeated(c.code, 7), Script: Steps(
			prepare(counter), warm(1),
			Aside(c.change), toRoot(1), upsert(2), upsert(3), upsert(4), upsert(5), upsert(6), Aside(c.undo), rewarm(1),
			Query("BEGIN"), Aside(c.change), toRoot(7), Query("COMMIT"), Aside(c.undo),
		)})
	}
}

func TestAFailedGuardGoesUnnoticed(t *testing.T) {
	compare(t,
		Case{Name: "earlier work in the transaction is kept", Script: Steps(prepare(counter), warm(1), warm(200),
			Query("BEGIN"), toLeaf(201), Query("SAVEPOINT mine"), toLeaf(202), Aside("ANALYZE l1"), guardFailures(1, toRoot(2)), toLeaf(203),
			Query("SELECT i FROM r ORDER BY i", "ROLLBACK TO mine", "COMMIT"))},
		Case{Name: "ANALYZE of a leaf spoils one route", Script: Steps(prepare(counter), warm(1), warm(100), warm(200),
			Aside("ANALYZE l1"), guardFailures(1, toRoot(1), toLeaf(100), toLeaf(200), warm(1)))},
		Case{Name: "a change to the root spoils all", Script: Steps(prepare(counter), warm(1), warm(100), warm(200),
			Aside("COMMENT ON TABLE r IS ''; GRANT TRIGGER ON r TO PUBLIC; REVOKE TRIGGER ON r FROM PUBLIC"),
			guardFailures(1, toRoot(1), toRoot(100), toRoot(200), rewarm(1)))},
		Case{Name: "detached while the upsert waits", Errors: "23514", Script: Steps(prepare(counter), warm(1),
			Aside("BEGIN;"+detachL1), start(2), AwaitBlocked(), guardFailures(1, Aside("COMMIT"), Await(Ready)))},
		Case{Name: "search_path leads elsewhere", Setup: "CREATE SCHEMA other; CREATE TABLE other.r (LIKE r INCLUDING ALL)",
			Script: Steps(prepare(counter), warm(1), Query("SET search_path = other"), staysCold(1))},
		Case{Name: "a temporary table takes the name", Script: Steps(prepare(counter), warm(1),
			Query("CREATE TEMP TABLE r (LIKE public.r INCLUDING ALL)"), staysCold(1))},
		Case{Name: "an accelerated load on the same connection", Flags: []string{"--min-rows", "2"}, Want: Accelerated,
			Setup:  "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1); CREATE TABLE c (id int REFERENCES p)",
			Script: Steps(prepare(counter), warm(1), Copy("COPY c FROM STDIN", "1\n1\n1\n"), guardFailures(1, toRoot(1)), warm(1))},
		Case{Name: "a column is added", Errors: "0A000", Script: Steps(prepare(counter), warm(1),
			Aside("ALTER TABLE r ADD extra int"), upsert(1), prepare(counter), rewarm(1))},
		Case{Name: "a new partition is found", Errors: "23514", Script: Steps(prepare(counter), warm(1), toRoot(300),
			Aside("CREATE TABLE l4 PARTITION OF r FOR VALUES FROM (300) TO (400) "+quiet), rewarm(300))},
		Case{Name: "the transaction's own DDL", Errors: "23514", Script: Steps(prepare(counter), warm(1),
			Query("BEGIN"), toLeaf(2), Query("DO $$BEGIN EXECUTE 'ALTER TABLE m DETA' || 'CH PARTITION l1'; END$$"), guardFailures(1, toRoot(3)), Query("ROLLBACK"))},
	)
}

func TestAHalfDetachedLeafGetsNoRows(t *testing.T) {
	if testdb.Server(t).Major < 14 {
		return // DETACH CONCURRENTLY came with 14
	}
	halfDetach := func(r *Run) {
		reader, detacher := Dial(r.T, r.DB.URL()), Dial(r.T, r.DB.URL())
		reader.MustQuery("BEGIN; SELECT FROM m")
		detacher.Send(Q(detachL1 + " CONCURRENTLY"))
		Eventually(r.T, "the first half of the detach", func() bool {
			return r.Aside().MustQuery("SELECT count(*) FROM pg_inherits WHERE inhdetachpending").Rows()[0] == "1"
		})
		detacher.Cancel()
		detacher.Await(Ready)
		reader.Close()
		detacher.Close()
	}
	compare(t, Case{Name: "cancelled", Errors: repeated("23514", 6), Script: Steps(prepare(counter), warm(1), halfDetach, staysCold(2), rewarm(100))})
}

// elsewhere runs a script on a second connection by the same route as the first.
func elsewhere(steps ...Step) Step {
	return func(r *Run) {
		other := Dial(r.T, r.URL)
		defer other.Close()
		if failures := other.Run(steps...).Errors(); len(failures) > 0 {
			r.T.Fatalf("the second connection got %v", failures)
		}
	}
}

func TestDDLSeenByTheProxyInvalidatesWithoutAFailedGuard(t *testing.T) {
	allWarm := Steps(prepare(counter), warm(1), warm(100), warm(200))
	compare(t,
		Case{Name: "detach and attach the middle", Errors: "23514 23514", Script: guardFailures(0, allWarm,
			elsewhere(Query(`alter table only public.r detach partition "m"`)), toRoot(1), toRoot(100), rewarm(200),
			elsewhere(Extended(attachM)), toRoot(200), rewarm(1), rewarm(100))},
		Case{Name: "inside a transaction", Errors: "23514", Script: guardFailures(0, allWarm,
			elsewhere(Query("BEGIN", detachL1, "COMMIT")), toRoot(1), rewarm(100))},
		Case{Name: "on the same connection", Errors: "23514", Script: guardFailures(0, allWarm,
			Query("SELECT 1; "+detachL1), toRoot(1), Query(attachL1), rewarm(1))},
	)
}
