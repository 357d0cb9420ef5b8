package loads

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

// These tests do not run beside others, whose long transactions would keep dead catalog rows alive.

const (
	repeatable   = "BEGIN ISOLATION LEVEL REPEATABLE READ"
	serializable = "BEGIN ISOLATION LEVEL SERIALIZABLE"
	conflict     = "40001"

	secondParent = `CREATE TABLE q (id int PRIMARY KEY); INSERT INTO q VALUES (1), (9);`
	auditTrigger = `CREATE TRIGGER t AFTER INSERT ON c FOR EACH ROW EXECUTE FUNCTION audit();`
	hypertables  = `CREATE SCHEMA _timescaledb_catalog; CREATE TABLE _timescaledb_catalog.hypertable (schema_name name, table_name name);`
	leafyFamily  = parent + `CREATE TABLE c (id int, pid int REFERENCES p) PARTITION BY RANGE (id); CREATE TABLE c1 PARTITION OF c FOR VALUES FROM (0) TO (9);`
)

// settled waits until no snapshot can see a row that was deleted so far.
func settled(r *Run) {
	if Stack() == TimescaleDB {
		r.T.Skip("no load above READ COMMITTED is accelerated there")
	}
	now := r.Aside().MustQuery("SELECT txid_current() % 4294967296").Rows()[0]
	older := fmt.Sprintf("SELECT count(*) FROM pg_stat_activity WHERE greatest(age(backend_xmin), age(backend_xid)) > age('%s'::xid)", now)
	Eventually(r.T, "older transactions to end", func() bool { return r.Aside().MustQuery(older).Rows()[0] == "0" })
}

// afterSnapshot has another connection act between the snapshot and the steps.
func afterSnapshot(begin, meanwhile string, steps ...Step) Step {
	return Steps(Query(begin, "SELECT 1"), Aside(meanwhile), Steps(steps...), Query("COMMIT"))
}

func under(begin string, l load) load {
	return func(key string) Step { return Steps(Query(begin), l(key), Query("COMMIT")) }
}

func isolated(c Case) Case {
	c.Script = Steps(settled, c.Script)
	return c
}

func TestLoadsAboveReadCommitted(t *testing.T) {
	const deferrable = parent + `CREATE TABLE c (id int, pid int REFERENCES p DEFERRABLE INITIALLY DEFERRED)`
	byDefault := func(level string, l load) load {
		return func(key string) Step {
			return Steps(Query("SET default_transaction_isolation = '"+level+"'"), l(key))
		}
	}
	staged := simple("CREATE TEMP TABLE s ON COMMIT DROP AS SELECT id, {k} FROM p")
	fromStaging := func(key string) Step {
		return Steps(staged(key), Query("TRUNCATE s", "INSERT INTO s VALUES (1, "+key+")", "INSERT INTO c TABLE s"))
	}
	update, batch := simple("UPDATE c SET pid = {k} WHERE pid = 1"), batchKinds["Query"]
	const filled = uniqueFamily + "INSERT INTO c VALUES (1, 1), (2, 1);"
	cases := []Case{
		accelerated("REPEATABLE READ", family, under(repeatable, insertKey), under(repeatable, copyKey), under(repeatable, fromStaging)),
		accelerated("a pipeline", family, under(repeatable, func(key string) Step { return Synced(rowByRow(bound, "1", key, "2")...) })),
		accelerated("partitions", leafyFamily, under(repeatable, insertKey), under(repeatable, copyKey)),
		accelerated("an update", filled, under(repeatable, update)),
		accelerated("SERIALIZABLE", family, under(serializable, insertKey), under(serializable, fromStaging)).Tolerating(withoutSourceLine),
		accelerated("SERIALIZABLE partitions", leafyFamily, under(serializable, insertKey)).Tolerating(withoutSourceLine),
		{Name: "SERIALIZABLE batches", Setup: family, Flags: standingFlags, Errors: orphan, Tolerate: withoutSourceLine, Script: Steps(Query(serializable),
			Expect("standing", stood(0), batch("1"), batch("1"), batch("2"), batch("3"), batch("3")), batch("9"), Query("COMMIT"))},
		declined("isolation_level", "a SERIALIZABLE COPY", family, under(serializable, copyKey)),
		declined("isolation_level", "a deferrable key", deferrable, under(repeatable, insertKey)),
		declined("isolation_level", "a partitioned parent", `CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p DEFAULT;
			INSERT INTO p VALUES (1), (3); CREATE TABLE c (id int, pid int REFERENCES p)`, under(repeatable, insertKey)),
		declined("isolation_level", "a function that reads a table", family+`CREATE FUNCTION most() RETURNS int STABLE LANGUAGE sql AS 'SELECT max(id) FROM p'`,
			under(repeatable, simple("INSERT INTO c VALUES (most(), {k})"))),
		declined("isolation_level", "or has a text for its body", family+`CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT n + n'`,
			under(repeatable, simple("INSERT INTO c VALUES (twice(1), {k})"))),
		declined("isolation_level", "a materialized view", family+"CREATE MATERIALIZED VIEW m AS SELECT 1 AS id", under(repeatable, simple("INSERT INTO c SELECT id, {k} FROM m"))),
		declined("isolation_level", "no track_counts", family, under(repeatable+"; SET LOCAL track_counts = off", insertKey)),
		{Name: "the client's settings are kept", Setup: family, Want: Accelerated, Script: Steps(Query(repeatable, "SET LOCAL enable_bitmapscan = off"), insertKey("3"),
			Query("SELECT name, setting FROM pg_settings WHERE name IN ('jit', 'enable_seqscan', 'enable_bitmapscan', 'row_security')", "COMMIT"))},
		{Name: "DDL that is rolled back, or is another table's", Setup: family, Want: Accelerated, Script: afterSnapshot(repeatable,
			"BEGIN; ALTER TABLE c DISABLE TRIGGER ALL; ROLLBACK; CREATE TABLE d (pid int REFERENCES p); CREATE TEMP TABLE c (); ANALYZE p", insertKey("3"))},
		{Name: "a temporary parent", Want: Accelerated, Script: Steps(Query(repeatable, "CREATE TEMP TABLE p (id int PRIMARY KEY) ON COMMIT DROP",
			"INSERT INTO p VALUES (1), (3)", "CREATE TEMP TABLE c (id int, pid int REFERENCES p) ON COMMIT DROP"), insertKey("3"), Query("COMMIT"))},
		{Name: "the transaction's own TRUNCATE", Setup: family, Want: Accelerated, Script: Steps(Query(repeatable, "TRUNCATE c"), copyKey("3"), Query("COMMIT"))},
	}
	cases[1].Script = Steps(prepareRow(oneRow), cases[1].Script)
	if !Pooled() {
		cases = append(cases, accelerated("the default level", family, byDefault("repeatable read", insertKey), byDefault("repeatable read", copyKey)),
			accelerated("a deferrable key in a transaction of its own", deferrable, byDefault("repeatable read", insertKey)),
			accelerated("and under SERIALIZABLE", deferrable, byDefault("serializable", insertKey), byDefault("serializable", extended(twoKeys))).Tolerating(withoutSourceLine))
	}
	cases = slices.Concat(cases,
		since(t, 18, accelerated("a SERIALIZABLE update", filled, under(serializable, update)).Tolerating(withoutSourceLine)),
		before(t, 18, declined("isolation_level", "a SERIALIZABLE update", filled, under(serializable, update))))
	for i := range cases {
		cases[i] = isolated(cases[i])
	}
	CompareAll(t, cases)
}

func TestASnapshotCouldHideAHypertable(t *testing.T) {
	t.Parallel()
	setup := family + hypertables
	if Stack() == TimescaleDB {
		setup = family
	}
	Compare(t, declined("isolation_level", "", setup, under(repeatable, insertKey)))
}

func TestADroppedRegistryIsForgotten(t *testing.T) {
	t.Parallel()
	if Stack() == TimescaleDB {
		t.Skip("the registry belongs to the extension there")
	}
	const other = "INSERT INTO d VALUES (1, 1), (2, 2)"
	after := func(name string, l Step) Case {
		return Case{Name: name, Setup: family + hypertables + "CREATE TABLE d (id int, pid int REFERENCES p)", Want: Accelerated,
			Script: Steps(insertKey("3"), Aside("DROP TABLE _timescaledb_catalog.hypertable"), l)}
	}
	late := Synced(slices.Concat(Statement("SELECT 1"), Statement(other))...)
	again := after("with its facts cached", late)
	again.Script = Steps(late, again.Script)
	CompareAll(t, []Case{after("a Query", Query(other)), after("late in a pipeline", late), again})
}

func TestChangesThatTheSnapshotHides(t *testing.T) {
	const (
		calm     = `CREATE FUNCTION calm(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';`
		planting = ` LANGUAGE plpgsql AS 'BEGIN RETURN public.plant(); END';`
		source   = `CREATE TABLE s (id int, pid int); INSERT INTO s VALUES (1, 3);`
		plantsV  = ` AS SELECT public.innocent(id) AS id, pid FROM public.s;`
	)
	largeCopy := Copy("COPY c FROM STDIN", strings.Repeat("1\t1\n", 20_000))
	var cases []Case
	for _, c := range []struct{ name, setup, sql, ddl, errors string }{
		{"a key is added", family + secondParent, "", "ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES q", orphan},
		{"a key is dropped", family, "", "ALTER TABLE c DROP CONSTRAINT c_pid_fkey", ""},
		{"a key is disabled", family, "", "ALTER TABLE c DISABLE TRIGGER ALL", ""},
		{"a trigger is added", family + audit, "", auditTrigger, ""},
		{"a trigger is enabled", family + audit + auditTrigger + "ALTER TABLE c DISABLE TRIGGER t", "", "ALTER TABLE c ENABLE TRIGGER t", ""},
		{"a trigger is dropped", family + audit + auditTrigger + "ALTER TABLE c DISABLE TRIGGER t", "", "DROP TRIGGER t ON c", ""},
		{"a key is enabled", parent + secondParent + `CREATE TABLE c (id int, pid int REFERENCES q); ALTER TABLE c DISABLE TRIGGER ALL;
			ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES p`, "", "ALTER TABLE c ENABLE TRIGGER ALL", orphan},
		{"a leaf gains a trigger", leafyFamily + audit, "", strings.Replace(auditTrigger, " c ", " c1 ", 1), ""},
		{"a rule is added", family + audit, "", "CREATE RULE r AS ON INSERT TO c DO ALSO INSERT INTO log VALUES ('rule')", ""},
		{"a rule is added where one was dropped", family + audit + "UPDATE pg_class SET relhasrules = true WHERE oid = 'c'::regclass", "",
			"CREATE RULE r AS ON INSERT TO c DO ALSO INSERT INTO log VALUES ('rule')", ""},
		{"a partition is attached", leafyFamily + secondParent + "CREATE TABLE c2 (id int, pid int REFERENCES q)", "",
			"ALTER TABLE c ATTACH PARTITION c2 FOR VALUES FROM (9) TO (99)", ""},
		{"a partition is dropped", leafyFamily, "", "DROP TABLE c1", "23514"},
		{"a default is added", family + sideTable + "ALTER TABLE c ADD n int", "", "ALTER TABLE c ALTER n SET DEFAULT plant()", orphan},
		{"a column is added", family + sideTable, "", "ALTER TABLE c ADD n int DEFAULT plant()", orphan},
		{"an index is added", family + sideTable, "", "CREATE INDEX ON c (innocent(id))", orphan},
		{"a domain gains a check", parent + sideTable + "CREATE DOMAIN d AS int; CREATE TABLE c (id d, pid int REFERENCES p)", "",
			"ALTER DOMAIN d ADD CHECK (innocent(VALUE) > 0)", orphan},
		{"a function is replaced", family + sideTable + calm + "ALTER TABLE c ADD n int DEFAULT calm(1)", "",
			"CREATE OR REPLACE FUNCTION calm(int) RETURNS int" + planting, orphan},
		{"a function is dropped", family + calm, "INSERT INTO c VALUES (calm(1), 3)", "DROP FUNCTION calm", "42883"},
		{"an overload appears", family + sideTable, "INSERT INTO c VALUES (length(quote_literal(1)), 3)", "CREATE FUNCTION quote_literal(int) RETURNS text" + planting, orphan},
		{"an operator appears", family + sideTable + "CREATE FUNCTION sum(int, numeric) RETURNS int" + planting, "INSERT INTO c VALUES (1 + 1.0, 3)",
			"CREATE OPERATOR + (LEFTARG = int, RIGHTARG = numeric, FUNCTION = sum)", orphan},
		{"a cast appears", family + sideTable + "CREATE FUNCTION whole(text) RETURNS int" + planting, "INSERT INTO c VALUES ('1'::text::int, 3)",
			"CREATE CAST (text AS int) WITH FUNCTION whole", orphan},
		{"a view is replaced", family + sideTable + source + "CREATE VIEW v AS TABLE s", "INSERT INTO c TABLE v", "CREATE OR REPLACE VIEW v" + plantsV, orphan},
		{"a new view hides the source", family + sideTable + source + "CREATE SCHEMA postgres", "INSERT INTO c TABLE s", "CREATE VIEW postgres.s" + plantsV, orphan},
		{"a new domain hides a type", family + sideTable + "CREATE DOMAIN d AS int; CREATE SCHEMA postgres", "INSERT INTO c VALUES (1::d, 3)",
			"CREATE DOMAIN postgres.d AS int CHECK (innocent(VALUE) > 0)", orphan},
		{"the source gains a child", family + source + "CREATE TABLE s1 () INHERITS (s); CREATE TABLE s2 (LIKE s)", "INSERT INTO c TABLE s", "ALTER TABLE s2 INHERIT s", ""},
		{"the parent is swapped", family + secondParent, "", "ALTER TABLE p RENAME TO old; ALTER TABLE q RENAME TO p", ""},
		{"the parent's schema is renamed", family + "CREATE SCHEMA a; ALTER TABLE p SET SCHEMA a", "", "ALTER SCHEMA a RENAME TO b", ""},
		{"the table is made again", family + audit, "", "DROP TABLE c; CREATE TABLE c (id int, pid int REFERENCES p);" + auditTrigger, ""},
		{"a publication is added", family, "", "SET client_min_messages = error; CREATE PUBLICATION everything FOR TABLE c", ""},
	} {
		l := insertKey("3")
		if c.sql != "" {
			l = Query(c.sql)
		}
		// The last load would show facts that the old snapshot had left in the cache.
		cases = append(cases, isolated(Case{Name: c.name, Setup: c.setup, Errors: times(2, c.errors), Script: Steps(
			Expect("before", Accelerated, Query(repeatable), l, Query("ROLLBACK")),
			Expect("after", Declined("isolation_level"), afterSnapshot(repeatable, c.ddl, l)), l)}))
	}
	// The old snapshot still shows an obstacle, and must not keep a later transaction from its gain.
	const rule = "CREATE RULE r AS ON INSERT TO c DO ALSO INSERT INTO log VALUES ('rule');"
	for _, c := range []struct {
		name, setup, ddl string
		later            Outcome
	}{
		{"a rule is enabled", rule + "ALTER TABLE c DISABLE RULE r", "ALTER TABLE c ENABLE RULE r", Native},
		{"a rule is dropped", rule, "DROP RULE r ON c", Accelerated},
		{"a live trigger is dropped", auditTrigger, "DROP TRIGGER t ON c", Accelerated},
	} {
		cases = append(cases, isolated(Case{Name: c.name, Setup: family + audit + c.setup,
			Script: Steps(Expect("old", Native, afterSnapshot(repeatable, c.ddl, insertKey("3"))), Expect("later", c.later, insertKey("3")))}))
	}
	CompareAll(t, append(cases,
		isolated(Case{Name: "the facts are first read through the old snapshot", Setup: family + "CREATE SCHEMA a; ALTER TABLE p SET SCHEMA a", Script: Steps(
			Expect("old", Declined("isolation_level"), afterSnapshot(repeatable, "ALTER SCHEMA a RENAME TO b", insertKey("3"))),
			Expect("READ COMMITTED", Accelerated, insertKey("3")), Expect("new", Accelerated, under(repeatable, insertKey)("3")))}),
		isolated(Case{Name: "a schema takes the name before a call", Setup: family + sideTable + "CREATE SCHEMA a; ALTER FUNCTION innocent SET SCHEMA a", Errors: orphan,
			Want: Declined("isolation_level"), Script: afterSnapshot(repeatable, "ALTER SCHEMA a RENAME TO b", Query("INSERT INTO c VALUES (b.innocent(1), 3)"))}),
		isolated(Case{Name: "a parameter has a new type", Setup: family + sideTable, Errors: orphan, Want: Declined("isolation_level"),
			Script: afterSnapshot(repeatable, "CREATE DOMAIN d AS int CHECK (innocent(VALUE) > 0); CREATE DOMAIN e AS d", func(r *Run) {
				oid := uint32Of(r.Aside().MustQuery("SELECT 'e'::regtype::oid").Rows()[0])
				Synced(Parse("", "INSERT INTO c VALUES ($1, 3)", oid), Bind("", 1), Execute())(r)
			})}),
		isolated(Case{Name: "a statement trigger is added, under default flags", Setup: family + audit, Flags: []string{}, Want: Declined("isolation_level"),
			Script: afterSnapshot(repeatable, "CREATE TRIGGER t AFTER INSERT ON c EXECUTE FUNCTION audit()", largeCopy)}),
		isolated(Case{Name: "nothing is added, under default flags", Setup: family, Flags: []string{}, Want: Accelerated,
			Script: afterSnapshot(repeatable, "SELECT", largeCopy)}),
		isolated(Case{Name: "the parent is dropped", Setup: family, Script: Steps(insertKey("3"),
			Expect("after", Native, afterSnapshot(repeatable, "DROP TABLE p CASCADE", insertKey("9"))))}),
		isolated(Case{Name: "the load waits for the DDL, and for a parent", Setup: family + audit, Errors: orphan, Want: Reason("isolation_level"), Script: Steps(
			insertKey("3"), Aside("BEGIN; INSERT INTO p VALUES (9);"+auditTrigger), Query(repeatable), starts["INSERT"], AwaitBlocked(), Aside("COMMIT"), Await(Ready), Query("COMMIT"))}),
		isolated(Case{Name: "the snapshot is taken before the wait for the table", Setup: family, Errors: orphan, Script: Steps(
			insertKey("3"), Aside("BEGIN; LOCK c; INSERT INTO p VALUES (9)"),
			Expect("the wait", Batched, Query(repeatable), starts["INSERT"], AwaitBlocked(), Aside("COMMIT"), Await(Ready), Query("COMMIT")))}),
	))
}

func TestHiddenChangesInMidLoad(t *testing.T) {
	during := func(ddl string) Step {
		return Steps(settled, Query(repeatable), Send(Q("COPY c FROM STDIN")), Await(CopyIn), Aside(ddl),
			Send(CopyData("1\t1\n10\t9\n")[0], &pgproto3.CopyDone{}), Await(Ready), Query("COMMIT"))
	}
	const nine, secondLeaf = "INSERT INTO p VALUES (9);", "CREATE TABLE c2 PARTITION OF c FOR VALUES FROM (9) TO (99);"
	for _, c := range []struct{ name, setup, ddl string }{
		{"the parent is swapped", family + secondParent, "ALTER TABLE p RENAME TO old; ALTER TABLE q RENAME TO p"},
		{"the parent is swapped by its schema", family + secondParent + `CREATE SCHEMA live; CREATE SCHEMA staged; CREATE SCHEMA old;
			ALTER TABLE p SET SCHEMA live; ALTER TABLE q SET SCHEMA staged; ALTER TABLE staged.q RENAME TO p`,
			"ALTER TABLE live.p SET SCHEMA old; ALTER TABLE staged.p SET SCHEMA live"},
		{"the parent's columns swap names", family + "ALTER TABLE p ADD n int; UPDATE p SET n = id * id", "ALTER TABLE p RENAME id TO was; ALTER TABLE p RENAME n TO id"},
		{"a leaf gains a trigger", leafyFamily + nine + secondLeaf + audit, strings.Replace(auditTrigger, " c ", " c2 ", 1)},
		{"a function is replaced", family + nine + sideTable + "CREATE FUNCTION one(int) RETURNS int RETURN 1; ALTER TABLE c ADD CHECK (one(id) > 0)",
			"CREATE OR REPLACE FUNCTION one(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN plant(); END'"},
	} {
		if strings.Contains(c.setup, "int RETURN") && major(t) < 14 { // any older kind of body is declined
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			run := RunProxied(t, Case{Setup: c.setup, Script: during(c.ddl)})
			stored := slices.ContainsFunc(run.Stored, func(row string) bool { return strings.HasPrefix(row, "c") || strings.HasPrefix(row, "side") })
			if !slices.Equal(run.Replies.Errors(), []string{conflict}) || stored {
				t.Errorf("want 40001 and no rows, got %q and:\n%s", run.Stored, run.Replies)
			}
		})
	}
	batch := batchKinds["Query"]
	pause := func(*Run) { time.Sleep(20 * time.Millisecond) }
	CompareAll(t, []Case{
		{Name: "routine DDL", Setup: family + nine, Want: Accelerated,
			Script: during("GRANT SELECT ON p, c TO PUBLIC; ALTER TABLE p ADD n int; CREATE INDEX ON p (n); ALTER TABLE c ALTER id SET STATISTICS 5; ANALYZE p, c")},
		{Name: "a standing bracket", Setup: family + secondParent, Flags: standingFlags, Errors: orphan, Script: Steps(settled, Query(repeatable),
			Expect("standing", stood(0), batch("1"), batch("1"), batch("2"), batch("3"), batch("3")),
			Aside("ALTER TABLE q RENAME TO other"), pause, batch("9"), Query("COMMIT"))},
		{Name: "a batch for a table with no partition yet", Setup: family + "CREATE TABLE e (id int, pid int REFERENCES p) PARTITION BY LIST (id)", Errors: "23514",
			Want: Reason("isolation_level"), Script: Steps(settled, Query(repeatable),
				Expect("before", Accelerated, batch("1"), batch("2"), batch("3")), Query(batchInto("e", "9"), "COMMIT"))},
		{Name: "a trigger between two batches", Setup: leafyFamily + audit + secondLeaf + "CREATE TABLE c3 PARTITION OF c DEFAULT", Flags: standingFlags,
			Script: Steps(settled, Query(repeatable), Expect("standing", stood(0), batch("1"), batch("1"), batch("2"), batch("3")),
				Aside(strings.Replace(auditTrigger, " c ", " c3 ", 1)), pause, Query(strings.Replace(batchInto("c", "3"), "(20,", "(200,", 1), "COMMIT"))},
	})
}

func TestParentsSinceTheSnapshot(t *testing.T) {
	ends := simple("INSERT INTO c VALUES (1, 1), (2, {k})")
	withoutOrigin := blanking(func(e *pgproto3.ErrorResponse) { e.Where, e.File, e.Routine, e.Line = "", "", "", 0 })
	var cases []Case
	for level, begin := range map[string]string{"REPEATABLE READ": repeatable, "SERIALIZABLE": serializable} {
		held := func(sql, end string) Step {
			return Steps(Query(begin), Aside("BEGIN;"+sql), Send(Q(fill(twoKeys, "3"))), AwaitBlocked(), Aside(end), Await(Ready), Query("COMMIT"))
		}
		cases = append(cases, isolated(Case{Name: level, Setup: family, Errors: "23503 40001 40001", Tolerate: withoutOrigin, Script: Steps(
			Expect("added", Batched, afterSnapshot(begin, "INSERT INTO p VALUES (9)", ends("9"))),
			afterSnapshot(begin, "DELETE FROM p WHERE id = 9", ends("9")),
			Expect("edited", Accelerated, afterSnapshot(begin, "UPDATE p SET note = 'new'", ends("3"))),
			Expect("its neighbour deleted", Accelerated, afterSnapshot(begin, "DELETE FROM p WHERE id = 2", ends("3"))),
			Expect("locked", Accelerated, held("SELECT FROM p FOR UPDATE", "COMMIT")),
			held("DELETE FROM c; DELETE FROM p WHERE id = 3", "COMMIT"))}))
	}
	CompareAll(t, cases)
}

func TestSerializableLoadsReadWhatPostgresReads(t *testing.T) {
	const (
		predicateLocks = `SELECT locktype, relation::regclass::text, page, tuple FROM pg_locks WHERE mode = 'SIReadLock'
			AND virtualtransaction = (SELECT virtualxid FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'virtualxid') ORDER BY 1, 2, 3, 4`
		large = family + "INSERT INTO p SELECT generate_series(4, 9000); ANALYZE p;"
		// The first key's trigger fires first.
		twice     = large + "ALTER TABLE c ADD FOREIGN KEY (id) REFERENCES p"
		composite = large + `CREATE TABLE q (id int, n int, PRIMARY KEY (id, n)); INSERT INTO q SELECT id, 0 FROM p; ANALYZE q;
			ALTER TABLE c ADD n int, ADD FOREIGN KEY (id, n) REFERENCES q MATCH FULL`
		rival = "CREATE INDEX ON p (id, note)"
		// Three locks on a page become one, and 32 on a table become one. In key order these never come to 32.
		scattered = "SELECT 1, page * 226 + n FROM generate_series(1, 3) n, generate_series(0, 19) page ORDER BY n, page"
	)
	load := func(errors, rows string) Step {
		if errors == orphan { // read locks outlast a rollback to a savepoint
			return Query("SAVEPOINT s", "INSERT INTO c "+rows, "ROLLBACK TO s")
		}
		return Query("INSERT INTO c " + rows)
	}
	locks := func(name, setup, errors, rows string) Case {
		return isolated(Case{Name: name, Setup: setup, Errors: errors, Want: Accelerated, Tolerate: withoutSourceLine,
			Script: Steps(Query(serializable), load(errors, rows), Query(predicateLocks, "COMMIT"))})
	}
	// The other transaction misses the load's rows, and changes a parent.
	skew := func(name, errors, rows string, edited int) Case {
		return isolated(Case{Name: name, Setup: large, Errors: errors, Want: Accelerated, Tolerate: withoutSourceLine, Script: Steps(
			Query(serializable), Aside(serializable+"; SELECT count(*) FROM c"), load(errors, rows), Query("INSERT INTO c VALUES (1, 1)"),
			Aside(fmt.Sprintf("UPDATE p SET note = 'new' WHERE id = %d; COMMIT", edited)), Query("COMMIT"))})
	}
	// Postgres may pick an index by the key's value, and from 19 always takes the key's own.
	second, late := locks("a second index", large+rival, "", "VALUES (1, 3)"), locks("one since the snapshot", large, "", "VALUES (1, 3)")
	late.Script = Steps(settled, afterSnapshot(serializable, rival, load("", "VALUES (1, 3)"), Query(predicateLocks)))
	second.Want, late.Want = Declined("isolation_level"), Declined("isolation_level")
	CompareAll(t, []Case{
		second, late,
		locks("a parent that was never analysed", family, "", "VALUES (1, 3), (1, 1)"),
		locks("a small parent", family+"ANALYZE p", "", "VALUES (1, 3), (1, 1)"),
		locks("a large parent", large, "", "SELECT 1, unnest('{2900,3,1,NULL,1500,1}'::int[])"),
		locks("many keys", large, "", "SELECT 1, generate_series(1, 900)"),
		locks("scattered keys", large, "", scattered),
		locks("two keys to one parent", twice, "", "SELECT page * 226 + 3, page * 226 + n FROM generate_series(0, 19) page, generate_series(1, 2) n ORDER BY page, n"),
		locks("a miss", large, orphan, "VALUES (1, 2000), (1, 0), (1, 3), (1, 4000)"),
		locks("a miss in the first of two keys", twice, orphan, "VALUES (1000, 2000), (3000, 0), (4000, 5000)"),
		locks("a miss in the second", twice, orphan, "VALUES (1000, 2000), (0, 3000), (4000, 5000)"),
		locks("a miss among many keys", large, orphan, "SELECT 1, CASE n WHEN 4500 THEN 0 ELSE n END FROM generate_series(1, 9000) n"),
		locks("mixed NULLs", composite, orphan, "VALUES (1000, 2000, 0), (NULL, 6000, NULL), (7000, 3000, NULL), (4000, 5000, 0)"),
		skew("a parent that the load has read", conflict, "VALUES (1, 3)", 3),
		skew("a parent far from those", "", "VALUES (1, 3)", 8000),
		skew("a parent under the lock on its table", conflict, scattered, 8000),
		skew("a parent after a miss", orphan, "VALUES (1, 0), (1, 8000)", 8000),
		isolated(Case{Name: "a pipeline that fails at a later statement", Setup: large + "ALTER TABLE c ADD CHECK (id < 3)", Errors: "23514", Want: Declined("isolation_level"), Script: Steps(prepareRow(oneRow),
			Query(serializable, "SAVEPOINT s"), Synced(rowByRow(bound, "1000", "2000", "3000")...), Query("ROLLBACK TO s", predicateLocks, "COMMIT"))}),
		isolated(Case{Name: "a pipeline of large statements", Setup: large, Errors: orphan, Want: Accelerated, Tolerate: withoutSourceLine, Script: Steps(
			prepareRow("INSERT INTO c VALUES ($1, $2), "+lines(60, "(0, %d)", ",")), Query(serializable, "SAVEPOINT s"),
			Synced(rowByRow(bound, "1000", "0", "3000")...), Query("ROLLBACK TO s", predicateLocks, "COMMIT"))}),
	})
}
