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

// purgeable has parents 1 to 6, two children for each of the first five, and two grandchildren for each child.
func purgeable(childAction, grandchildAction string) string {
	return `CREATE TABLE p (id int PRIMARY KEY, note text); INSERT INTO p SELECT generate_series(1, 6);
		CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p ` + childAction + `); INSERT INTO c SELECT n, (n + 1) / 2 FROM generate_series(1, 10) n;
		CREATE TABLE g (id int, cid bigint REFERENCES c ` + grandchildAction + `); INSERT INTO g SELECT n, (n + 1) / 2 FROM generate_series(1, 20) n;
		CREATE INDEX ON c (pid);`
}

const (
	cascades = "ON DELETE CASCADE"
	setsNull = "ON DELETE SET NULL"
	firstTwo = "DELETE FROM p WHERE id < 3"
	// thirdParent has a row that one key deletes and another sets to NULL.
	thirdParent = `CREATE TABLE q (id int PRIMARY KEY); INSERT INTO q VALUES (1);
		CREATE TABLE r (q int REFERENCES q, a int REFERENCES p ON DELETE CASCADE, b int REFERENCES p ON DELETE SET NULL); INSERT INTO r VALUES (1, 1, 1);`
	chain = `CREATE TABLE p (id int PRIMARY KEY, up int UNIQUE REFERENCES p ON DELETE CASCADE);
		INSERT INTO p SELECT n, nullif(n - 1, 0) FROM generate_series(1, 100) n`
)

var cascading = purgeable(cascades, cascades)

func purge(name, setup string, steps ...Step) Case {
	return Case{Name: name, Setup: setup, Script: Steps(steps...), Want: Accelerated}
}

// yields demands that the proxy tried, and then left the statement to Postgres.
func yields(reason, name, setup, errors string, steps ...Step) Case {
	return Case{Name: name, Setup: setup, Script: Steps(steps...), Errors: errors, Want: All(Batched, Reason(reason))}
}

func leftAlone(reason, name, setup string, steps ...Step) Case {
	return Case{Name: name, Setup: setup, Script: Steps(steps...), Want: Declined(reason)}
}

func TestDeleteForms(t *testing.T) {
	t.Parallel()
	CompareAll(t, []Case{
		purge("as a Query", cascading, Query(firstTwo, "DELETE FROM ONLY public.p AS x WHERE x.id = 3 RETURNING x.*, 1",
			"WITH v AS (SELECT 4 AS id) DELETE FROM p x USING v WHERE v.id = x.id RETURNING v.id", "DELETE FROM p WHERE ctid IN (SELECT ctid FROM p LIMIT 1)", "DELETE FROM p")),
		purge("prepared", cascading, Extended("DELETE FROM p WHERE id = ANY($1::int[]) RETURNING id", "{1,2}"), Extended("DELETE FROM p WHERE id > $1", 4),
			Synced(slices.Concat(Statement("DELETE FROM p WHERE id = $1", 3), Statement("DELETE FROM p WHERE id = $1", 4))...)),
		purge("in a transaction and a script", cascading, Query("BEGIN", firstTwo, "SAVEPOINT s", "DELETE FROM p", "ROLLBACK TO s", "COMMIT",
			"SELECT 1; DELETE FROM p WHERE id < 4; SELECT count(*) FROM g")),
		{Name: "no row, and errors of its own", Setup: cascading, Errors: "22012 42703 42601 22012 25P02", Script: Query("DELETE FROM p WHERE false",
			"DELETE FROM p WHERE 1 / (id - 3) < 0", "DELETE FROM p WHERE nothing", "DELETE FROM p WHERE id <", "BEGIN", "DELETE FROM p RETURNING 1 / (id - 3)", firstTwo, "ROLLBACK")},
		{Name: "the planner's settings come back", Setup: cascading, Want: Accelerated, Script: Query("BEGIN", "SET LOCAL enable_bitmapscan = off", firstTwo,
			"SELECT current_setting('enable_seqscan'), current_setting('enable_bitmapscan'), current_setting('row_security'), current_setting('session_replication_role')", "COMMIT")},
	})
}

func TestDeleteFollowsEveryKindOfKey(t *testing.T) {
	t.Parallel()
	const composite = `CREATE TABLE p (a text, id int, PRIMARY KEY (a, id)); INSERT INTO p VALUES ('x', 1), ('x', 2), ('y', 1), ('y', 3);
		CREATE TABLE c (id bigint, a varchar(5), FOREIGN KEY (a, id) REFERENCES p {action}); INSERT INTO c VALUES (1, 'x'), (1, 'y'), (3, 'y'), (2, NULL);`
	const partitioned = `CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
		CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (2); CREATE TABLE p2 PARTITION OF p DEFAULT; INSERT INTO p SELECT generate_series(1, 5);
		CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p ON DELETE CASCADE) PARTITION BY HASH (id);
		CREATE TABLE c1 PARTITION OF c FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE c2 (pid int, id int NOT NULL);
		ALTER TABLE c ATTACH PARTITION c2 FOR VALUES WITH (MODULUS 2, REMAINDER 1); INSERT INTO c SELECT n, n % 5 + 1 FROM generate_series(1, 20) n;
		CREATE TABLE g (cid int REFERENCES c ON DELETE SET NULL); INSERT INTO g SELECT id FROM c;
		CREATE TABLE of_c2 (cid int REFERENCES c2 ON DELETE CASCADE); INSERT INTO of_c2 SELECT id FROM c2`
	var types, deletes []string
	for i, pair := range [][4]string{
		{"uuid", "uuid", "'00000000-0000-0000-0000-000000000001'", "'00000000-0000-0000-0000-000000000002'"}, {"numeric", "int", "1.0", "2"},
		{"int8", "int2", "-7", "7"}, {"int8", "int8", "-9223372036854775808", "9223372036854775807"}, {"char(3)", "varchar", "'a '", "'b'"},
		{"timestamp", "timestamp", "'2020-01-01'", "'2020-01-02'"}, {"positive", "positive", "1", "2"}, {"citext", "citext", "'A'", "'b'"},
	} {
		fill := strings.NewReplacer("{n}", string(rune('a'+i)), "{parent}", pair[0], "{child}", pair[1], "{one}", pair[2], "{two}", pair[3]).Replace
		types = append(types, fill(`CREATE TABLE p{n} (id {parent} PRIMARY KEY, n int); INSERT INTO p{n} VALUES ({one}, 1), ({two}, 2);
			CREATE TABLE bare{n} (pid {child} REFERENCES p{n} ON DELETE CASCADE); CREATE TABLE indexed{n} (pid {child} UNIQUE REFERENCES p{n} ON DELETE SET NULL);
			INSERT INTO bare{n} VALUES ({one}), ({two}); INSERT INTO indexed{n} TABLE bare{n};`))
		deletes = append(deletes, fill("DELETE FROM p{n} WHERE n < "+[]string{"2", "2", "2", "3"}[i%4]))
	}
	CompareAll(t, slices.Concat([]Case{
		purge("SET NULL", purgeable(cascades, setsNull), Query(firstTwo)),
		purge("nobody refers", purgeable("", "")+`CREATE TABLE r (pid int REFERENCES p ON DELETE RESTRICT, d int REFERENCES p DEFERRABLE INITIALLY DEFERRED,
			e int REFERENCES p); INSERT INTO r VALUES (1, 1, 1)`, Query("BEGIN", "DELETE FROM p WHERE id > 5", "COMMIT")),
		purge("a composite key", strings.Replace(composite, "{action}", cascades, 1), Query("DELETE FROM p WHERE id < 3 AND a = 'x'")),
		purge("a tree and a cycle", `CREATE TABLE p (id int PRIMARY KEY, up int REFERENCES p ON DELETE CASCADE, cid int);
			CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p ON DELETE CASCADE); INSERT INTO p SELECT n, nullif(n / 2, 0) FROM generate_series(1, 40) n;
			INSERT INTO c VALUES (1, 32), (2, 7); UPDATE p SET cid = 1 WHERE id = 6; ALTER TABLE p ADD FOREIGN KEY (cid) REFERENCES c ON DELETE CASCADE`, Query("DELETE FROM p WHERE id = 2")),
		purge("partitions on both sides", partitioned, Query(firstTwo, "DELETE FROM p2 WHERE id < 4", "DELETE FROM c WHERE id < 9")),
		purge("a key to one partition, on values that another repeats", `CREATE TABLE p (id int, code int) PARTITION BY LIST (id);
			CREATE TABLE p1 PARTITION OF p (UNIQUE (code)) FOR VALUES IN (1, 3); CREATE TABLE p2 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1, 1), (2, 2), (3, 2);
			CREATE TABLE c (code int REFERENCES p1 (code) ON DELETE CASCADE); INSERT INTO c VALUES (1), (2)`, Query(firstTwo)),
		purge("an inheritance child of the child is left alone", cascading+"CREATE TABLE heir () INHERITS (g); INSERT INTO heir VALUES (1, 1)", Query(firstTwo)),
		purge("types", `CREATE EXTENSION citext; CREATE DOMAIN positive AS int CHECK (VALUE > 0);`+strings.Join(types, ""), Query(deletes...)),
		{Name: "more keys than one statement takes", Want: Accelerated, Flags: []string{"--min-rows", "1", "--memory-budget", "1MB"}, Script: Query("DELETE FROM p WHERE n > 0"),
			Setup: `CREATE TABLE p (id text PRIMARY KEY, n int); INSERT INTO p SELECT repeat('x', 1000) || n, n FROM generate_series(0, 900) n;
				CREATE TABLE c (pid text UNIQUE REFERENCES p ON DELETE CASCADE); CREATE TABLE d (pid text REFERENCES p ON DELETE CASCADE);
				INSERT INTO c SELECT id FROM p; INSERT INTO d SELECT id FROM p WHERE n % 50 = 0`},
	}, since(t, 15,
		purge("SET NULL of some columns", strings.Replace(composite, "{action}", setsNull+" (id)", 1), Query("DELETE FROM p WHERE id < 3")),
	)))
}

// Postgres enforces such an index, as during a concurrent build.
func TestADeleteNoticesANewIndexThatIsNotValid(t *testing.T) {
	t.Parallel()
	CompareAll(t, []Case{{Name: "unique", Setup: cascading + thirdParent + "ALTER TABLE r ADD n int GENERATED ALWAYS AS (coalesce(b, 0)) STORED", Want: Reason("unsafe_delete"),
		Script: Steps(Query("BEGIN", firstTwo, "ROLLBACK"), Aside("CREATE UNIQUE INDEX i ON r (n); UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'i'::regclass"),
			Aside("BEGIN; INSERT INTO r (q) VALUES (1)"), Query(firstTwo), Aside("COMMIT"))}})
}

// In that night 02:45 is the same moment as 03:45.
const (
	newYork     = "SET LOCAL timezone = 'America/New_York';"
	clockChange = newYork + `CREATE TABLE p (id timestamptz PRIMARY KEY); INSERT INTO p SELECT generate_series(timestamptz '2024-03-08', '2024-03-12', '15 min');
		CREATE TABLE c (pid timestamp REFERENCES p ON DELETE CASCADE);`
)

func TestALoadAcrossAClockChange(t *testing.T) {
	t.Parallel()
	const load = "INSERT INTO c SELECT generate_series(timestamp '2024-03-08', '2024-03-12', '15 min')"
	CompareAll(t, []Case{
		{Name: "a key with a zone", Setup: clockChange + "ANALYZE p", Want: Accelerated, Script: Query("BEGIN", newYork, load, "COMMIT")},
		{Name: "and one is missing", Setup: clockChange + "DELETE FROM p WHERE id = '2024-03-10 03:15'; ANALYZE p", Errors: orphan, Want: Batched, Script: Query("BEGIN", newYork, load, "COMMIT")},
	})
}

func TestAnUndoneDeleteReportsTheErrorOfItsSecondParse(t *testing.T) {
	t.Parallel()
	r := RunProxied(t, Case{Setup: purgeable(cascades, ""), Script: func(r *Run) {
		migration := Dial(t, r.DB.URL())
		Steps(Aside("BEGIN; SELECT FROM p FOR UPDATE"), Send(append(Statement("DELETE FROM p WHERE note IS NULL"), &pgproto3.Sync{})...), AwaitBlocked())(r)
		migration.Send(Q("ALTER TABLE p RENAME note TO other"))
		Eventually(t, "the migration to wait", func() bool {
			return len(r.Aside().MustQuery("SELECT FROM pg_locks WHERE relation = 'p'::regclass AND NOT granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())").Rows()) > 0
		})
		Steps(Aside("COMMIT"), Await(Ready))(r)
		migration.Await(Ready)
	}})
	if !slices.Equal(r.Replies.Errors(), []string{"42703"}) {
		t.Errorf("got:\n%s", r.Replies)
	}
}

func TestDeleteYieldsToPostgres(t *testing.T) {
	t.Parallel()
	refused := purgeable(cascades, "")
	const deferred = "DEFERRABLE INITIALLY DEFERRED"
	CompareAll(t, []Case{
		yields("rows_refer", "a key refuses", refused, times(4, orphan), Query(firstTwo+" RETURNING id"), Extended("DELETE FROM p WHERE id < $1 RETURNING *", 3),
			Query("BEGIN", "UPDATE p SET note = 'kept'", "SAVEPOINT s", firstTwo, "ROLLBACK TO s"), Extended(firstTwo), Query("ROLLBACK TO s", "COMMIT")),
		yields("rows_refer", "a deferred key is mended before the commit", purgeable(cascades, deferred), orphan,
			Query("BEGIN", firstTwo+" RETURNING id", "DELETE FROM g WHERE cid < 5", "COMMIT", "DELETE FROM p")),
		yields("rows_refer", "Postgres cascades first", cascading+"ALTER TABLE c ADD author int REFERENCES p; UPDATE c SET author = pid", "",
			Query(firstTwo+" RETURNING id"), Extended("DELETE FROM p WHERE id < $1 RETURNING id", 4),
			Synced(slices.Concat(Statement("BEGIN"), Statement("DELETE FROM p WHERE id < $1", 5), Statement("COMMIT"))...)),
		leftAlone("unsafe_delete", "SET DEFAULT", purgeable("ON DELETE SET DEFAULT", "")+"ALTER TABLE c ALTER pid SET DEFAULT 6", Query(firstTwo)),
		yields("unsafe_delete", "SET NULL of a row that goes, under deferred keys", cascading+strings.ReplaceAll(`CREATE TABLE r (a int REFERENCES p ON DELETE CASCADE {},
			b int REFERENCES p ON DELETE SET NULL {}, d int REFERENCES p ON DELETE SET NULL {}); INSERT INTO r VALUES (1, 1, 1)`, "{}", deferred), "",
			Query("BEGIN", firstTwo, "ALTER TABLE r ADD n int", "COMMIT")),
		yields("unsafe_delete", "or of a row that stays, by an immediate key and a deferred one", cascading+`CREATE TABLE r (a int REFERENCES p ON DELETE SET NULL,
			d int REFERENCES p ON DELETE SET NULL `+deferred+`); INSERT INTO r VALUES (2, 1)`, "",
			Query("BEGIN", "UPDATE r SET a = a", firstTwo, "ALTER TABLE r ADD n int", "COMMIT")),
		{Name: "two types that sort differently", Setup: clockChange + "INSERT INTO c SELECT id FROM p, generate_series(1, 20) UNION ALL VALUES (timestamp '2024-03-10 02:45'); ANALYZE p, c",
			Want: Reason("key_type"), Script: Query("BEGIN", newYork, "DELETE FROM p WHERE id < '2024-03-10 03:30'", "COMMIT")},
		yields("little_gain", "a long chain, beside a key without an index", `CREATE TABLE p (id int PRIMARY KEY, up int UNIQUE REFERENCES p ON DELETE CASCADE);
			INSERT INTO p SELECT n, nullif(n - 1, 0) FROM generate_series(1, 200) n; CREATE TABLE c (pid int REFERENCES p ON DELETE CASCADE)`, "", Query("DELETE FROM p WHERE id = 1")),
		yields("unsafe_delete", "a default that fails for no row", cascading+"CREATE TABLE r (cid smallint DEFAULT 100000 REFERENCES c ON DELETE SET DEFAULT)", "22003", Query(firstTwo)),
		yields("rows_refer", "SET NULL breaks a constraint", purgeable(cascades, setsNull)+"ALTER TABLE g ALTER cid SET NOT NULL", times(3, "23502"),
			Query(firstTwo), Extended("DELETE FROM p WHERE id < $1", 3), Query("BEGIN", firstTwo, "ROLLBACK")),
		yields("unsafe_delete", "SET NULL changes a referenced column", purgeable(setsNull, "")+`ALTER TABLE c ADD UNIQUE (id, pid);
			CREATE TABLE r (id int, pid int, FOREIGN KEY (id, pid) REFERENCES c (id, pid) ON UPDATE CASCADE); INSERT INTO r TABLE c`, "", Query(firstTwo)),
		yields("unsafe_delete", "one column has two actions", purgeable(cascades, cascades)+"ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES p ON DELETE SET NULL", "", Query(firstTwo)),
		yields("unsafe_delete", "SET NULL of a row that goes, and was written before", cascading+thirdParent, "",
			Aside("BEGIN; SELECT FROM q FOR UPDATE"), Query("BEGIN", "UPDATE r SET a = a", firstTwo, "ROLLBACK"), Aside("COMMIT")),
		yields("unsafe_delete", "or was rewritten", cascading+thirdParent, "",
			Aside("BEGIN; SELECT FROM q FOR UPDATE"), Query("BEGIN", "ALTER TABLE r ADD n serial", firstTwo, "ROLLBACK"), Aside("COMMIT")),
		yields("unsafe_delete", "or has two keys that set NULL", cascading+thirdParent+"ALTER TABLE r ADD d int DEFAULT 1 REFERENCES p ON DELETE SET NULL", "",
			Aside("BEGIN; SELECT FROM q FOR UPDATE"), Query(firstTwo), Aside("COMMIT")),
		yields("unsafe_delete", "or would enter a unique index", cascading+thirdParent+"CREATE UNIQUE INDEX ON r (q) WHERE b IS NULL", "",
			Aside("BEGIN; INSERT INTO r (q) VALUES (1)"), Query(firstTwo), Aside("COMMIT")),
		yields("unsafe_delete", "or one on a generated column", cascading+thirdParent+"ALTER TABLE r ADD n int GENERATED ALWAYS AS (coalesce(b, 0)) STORED UNIQUE", "",
			Aside("BEGIN; INSERT INTO r (q) VALUES (1)"), Query(firstTwo), Aside("COMMIT")),
		purge("or none of these", cascading+thirdParent, Aside("BEGIN; SELECT FROM q FOR UPDATE"), Query(firstTwo), Aside("COMMIT")),
		{Name: "a key that sets one column twice", Errors: "42601", Script: Query(firstTwo), Setup: cascading + audit + `ALTER TABLE p ADD b int, ADD UNIQUE (id, b); UPDATE p SET b = id;
			CREATE TABLE r (a int, FOREIGN KEY (a, a) REFERENCES p (id, b) ON DELETE SET NULL); CREATE TRIGGER t BEFORE UPDATE ON r FOR EACH ROW EXECUTE FUNCTION audit()`},
		yields("little_gain", "a long chain", chain, "", Query("DELETE FROM p WHERE id = 2")),
		{Name: "after other work of a pipeline", Setup: refused, Want: Declined("unsafe_delete"),
			Script: Synced(slices.Concat(Statement("SELECT 1"), Statement("DELETE FROM p WHERE id > 5"))...)},
		leftAlone("unsafe_delete", "a sequence would be used twice", cascading+"CREATE SEQUENCE s", Query("DELETE FROM p WHERE nextval('s') < 3 RETURNING id")),
		leftAlone("isolation_level", "above READ COMMITTED", cascading, Query("BEGIN ISOLATION LEVEL REPEATABLE READ", firstTwo, "COMMIT",
			"BEGIN ISOLATION LEVEL SERIALIZABLE", "DELETE FROM p", "COMMIT")),
		{Name: "a transaction's savepoints stay few", Setup: refused, Want: All(Batched, Reason("unsafe_delete")),
			Script: Steps(Query("BEGIN"), Query(slices.Repeat([]string{"DELETE FROM p WHERE id > 5"}, 50)...), Query("COMMIT"))},
	})
}

func TestDeleteSkipsNoTrigger(t *testing.T) {
	t.Parallel()
	trigger := func(when string) string { return audit + "CREATE TRIGGER t " + when + " EXECUTE FUNCTION audit();" }
	const childless = "INSERT INTO c VALUES (11, 6);"
	const rule = "CREATE RULE r AS ON DELETE TO g DO ALSO INSERT INTO log VALUES ('rule')"
	last := Query("DELETE FROM p WHERE id > 5")
	CompareAll(t, []Case{
		leftAlone("user_trigger", "on the target", cascading+trigger("AFTER DELETE ON p FOR EACH ROW"), Query(firstTwo)),
		yields("user_trigger", "on a grandchild", cascading+trigger("AFTER DELETE ON g FOR EACH ROW"), "", Query(firstTwo)),
		purge("on a table that loses no row", cascading+childless+trigger("AFTER DELETE ON g FOR EACH ROW"), last),
		yields("user_trigger", "for each statement, which fires for no row", cascading+childless+trigger("BEFORE DELETE ON g FOR EACH STATEMENT"), "", last),
		purge("for each statement, on a table that is not reached", cascading+trigger("BEFORE DELETE ON g FOR EACH STATEMENT"), last),
		yields("user_trigger", "of a replica", cascading+trigger("AFTER DELETE ON g FOR EACH ROW")+"ALTER TABLE g ENABLE REPLICA TRIGGER t", "", Query(firstTwo)),
		yields("user_trigger", "on SET NULL", purgeable(cascades, setsNull)+trigger("AFTER UPDATE ON g FOR EACH ROW"), "", Query(firstTwo)),
		purge("for another event", cascading+trigger("AFTER INSERT OR UPDATE ON c FOR EACH ROW"), Query(firstTwo)),
		yields("table_rule", "a rule", cascading+childless+audit+rule, "", last),
		{Name: "a rule where one was dropped", Setup: cascading + audit + rule + "; DROP RULE r ON g", Want: Batched,
			Script: Steps(Query("DELETE FROM p WHERE id = 1"), Aside(rule), Query("DELETE FROM p WHERE id = 2"))},
		yields("unsafe_delete", "a key that is disabled", cascading+"ALTER TABLE c DISABLE TRIGGER ALL", "", Query(firstTwo)),
		leftAlone("unsafe_delete", "inheritance", cascading+"CREATE TABLE heir () INHERITS (p)", Query(firstTwo)),
		{Name: "a function that writes", Setup: cascading + sideTable, Errors: orphan, Want: Reason("user_code"), Script: Query("DELETE FROM p WHERE id = plant()")},
		yields("user_code", "a function in a child's definition", cascading+sideTable+"ALTER TABLE g ADD CHECK (innocent(id) > 0) NOT VALID", "", Query(firstTwo)),
		yields("unsafe_delete", "a published table without an identity", cascading+childless+trigger("AFTER DELETE ON g FOR EACH ROW")+
			"ALTER TABLE c REPLICA IDENTITY FULL; CREATE PUBLICATION everything FOR TABLE g", "55000", last),
	})
	CompareAll(t, since(t, 15, yields("unsafe_delete", "a partition under a row filter", cascading+childless+`CREATE TABLE r (id int PRIMARY KEY, cid int) PARTITION BY LIST (id);
		CREATE TABLE r1 PARTITION OF r DEFAULT; ALTER TABLE r1 ADD FOREIGN KEY (cid) REFERENCES c ON DELETE SET DEFAULT;
		CREATE PUBLICATION filtered FOR TABLE r WHERE (cid > 0) WITH (publish_via_partition_root)`, "42P10", last)))
	CompareAll(t, since(t, 18, yields("unsafe_delete", "a published table with a generated identity", cascading+childless+trigger("AFTER DELETE ON g FOR EACH ROW")+
		"ALTER TABLE g ADD twin int GENERATED ALWAYS AS (id) STORED, REPLICA IDENTITY FULL; CREATE PUBLICATION everything FOR TABLE g", "42P10", last)))
}

func TestDeleteLeavesOddTablesToPostgres(t *testing.T) {
	t.Parallel()
	const (
		otherHeap = "DROP ACCESS METHOD IF EXISTS other; CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler;" // it outlasts a case
		leafy     = `CREATE TABLE r (id int, cid int REFERENCES c {action}) PARTITION BY LIST ({by}); CREATE TABLE r1 PARTITION OF r FOR VALUES IN (1);
			CREATE TABLE r2 PARTITION OF r DEFAULT; INSERT INTO r VALUES (1, 1);`
		latin     = "SET client_encoding = LATIN1"
		arrays    = "CREATE TABLE p (id int, k int[] UNIQUE); INSERT INTO p VALUES (1, '{1}'); CREATE TABLE c (k int[] REFERENCES p (k) ON DELETE CASCADE); INSERT INTO c VALUES ('{1}')"
		textKeys  = "CREATE TABLE p (id int, k text UNIQUE); INSERT INTO p VALUES (1, U&'\\20AC'); CREATE TABLE c (k text REFERENCES p (k) ON DELETE CASCADE); INSERT INTO c SELECT k FROM p"
		statement = audit + "CREATE TRIGGER t AFTER UPDATE ON g EXECUTE FUNCTION audit(); INSERT INTO c VALUES (11, 6)"
	)
	partitioned := func(action, by string) string {
		return cascading + strings.NewReplacer("{action}", action, "{by}", by).Replace(leafy)
	}
	managing := func(table string) string {
		return cascading + hypertables + "INSERT INTO _timescaledb_catalog.hypertable VALUES ('public', '" + table + "')"
	}
	all, last := Query(firstTwo), Query("DELETE FROM p WHERE id > 5")
	cases := []Case{
		leftAlone("table_rule", "a rule on the target", cascading+audit+"CREATE RULE r AS ON DELETE TO p DO ALSO INSERT INTO log VALUES ('rule')", all),
		leftAlone("unsafe_delete", "a disabled key on the target", cascading+"ALTER TABLE p DISABLE TRIGGER ALL", all),
		leftAlone("not_heap_table", "a view", cascading+"CREATE VIEW v AS TABLE p", Query("DELETE FROM v WHERE id < 3")),
		leftAlone("no_foreign_keys", "nothing can refer", cascading, Query("DELETE FROM g")),
		leftAlone("not_heap_table", "the target's storage", otherHeap+strings.Replace(cascading, "note text)", "note text) USING other", 1), all),
		yields("not_heap_table", "a child's storage", otherHeap+cascading+"CREATE TABLE r (cid int REFERENCES c) USING other", "", all),
		leftAlone("key_type", "an unknown type", arrays, all),
		leftAlone("encoding", "a key that the client's encoding lacks", textKeys, Query(latin), all),
		leftAlone("encoding", "a name that it lacks", cascading+`ALTER TABLE g RENAME TO U&"\20AC"`, Query(latin), all),
		leftAlone("temp_file_limit", "a limit on temporary files", cascading, Query("BEGIN; SET LOCAL temp_file_limit = 0"), all, Query("COMMIT")),
		{Name: "a cursor's row", Setup: cascading, Want: Native,
			Script: Query("BEGIN", "DECLARE k CURSOR FOR TABLE p FOR UPDATE", "FETCH k", "DELETE FROM p WHERE CURRENT OF k", "COMMIT")},
		{Name: "inside WITH", Setup: cascading, Want: Native, Script: Query("WITH d AS (DELETE FROM c WHERE id > 8) "+firstTwo, "WITH d AS (DELETE FROM p) SELECT 1")},
		yields("user_trigger", "a partition's trigger", partitioned(cascades, "id")+audit+"CREATE TRIGGER t AFTER DELETE ON r1 FOR EACH ROW EXECUTE FUNCTION audit()", "", all),
		yields("user_trigger", "a statement trigger under SET NULL", purgeable(cascades, setsNull)+statement, "", last),
		yields("user_trigger", "a statement trigger under SET DEFAULT", purgeable(cascades, "ON DELETE SET DEFAULT")+statement, "", last),
		yields("rows_refer", "SET NULL of an identity, which fails for no row", purgeable(cascades, setsNull)+audit+`INSERT INTO c VALUES (11, 6);
			ALTER TABLE g ALTER cid SET NOT NULL, ALTER cid ADD GENERATED ALWAYS AS IDENTITY; CREATE TRIGGER t AFTER UPDATE ON g FOR EACH ROW EXECUTE FUNCTION audit()`, "428C9", last),
		yields("unsafe_delete", "SET NULL moves a row", partitioned(setsNull, "cid")+"; CREATE INDEX ON r (cid)", "", all),
		yields("unsafe_delete", "SET NULL changes an expression of the partitioning", partitioned(setsNull, "(cid + 0)"), "", all),
		yields("unsafe_delete", "SET NULL changes a generated key", purgeable(setsNull, "")+`ALTER TABLE c ADD twin int GENERATED ALWAYS AS (id + pid * 100) STORED UNIQUE;
			CREATE TABLE r (twin int REFERENCES c (twin) ON UPDATE CASCADE); INSERT INTO r VALUES (101)`, "", all),
		yields("user_code", "a check that reads a table", cascading+`CREATE FUNCTION parents() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM public.p';
			ALTER TABLE g ADD CHECK (parents() > 0)`, "", all),
		{Name: "an excluded child", Setup: cascading, Flags: []string{"--min-rows", "1", "--exclude", "public.g"}, Want: All(Batched, Reason("table_excluded")), Script: all},
		{Name: "a cycle with no way back", Want: Declined("unsafe_delete"), Script: Synced(slices.Concat(Statement("SELECT 1"), Statement("DELETE FROM p WHERE id = 2"))...), Setup: chain},
		purge("a NULL in the referenced column", `CREATE TABLE p (id int, k int UNIQUE); INSERT INTO p VALUES (1, NULL), (2, 2), (3, 0);
			CREATE TABLE c (k int REFERENCES p (k) ON DELETE CASCADE); INSERT INTO c VALUES (NULL), (2), (0)`, all),
	}
	if Stack() != TimescaleDB { // the registry belongs to the extension there
		cases = append(cases, leftAlone("extension_table", "a managed target", managing("p"), all), yields("extension_table", "a managed child", managing("g"), "", all))
	}
	CompareAll(t, cases)
}

func TestDeleteRunsNoCodeOfTheOwners(t *testing.T) {
	t.Parallel()
	Role(t, "keeper")
	setup := purgeable(cascades, setsNull) + `ALTER TABLE g OWNER TO keeper; CREATE TABLE callers (name text); GRANT ALL ON callers TO keeper;
		CREATE FUNCTION noted(int) RETURNS bool LANGUAGE sql AS 'INSERT INTO public.callers VALUES (current_user) RETURNING true';
		CREATE DOMAIN noting AS int CHECK (noted(VALUE)); CREATE FUNCTION caller() RETURNS text LANGUAGE sql AS 'SELECT current_user::text';
		CREATE DOMAIN picky AS int CHECK (VALUE IS NOT NULL OR current_user <> 'keeper'); CREATE SEQUENCE s; GRANT ALL ON s TO keeper; ALTER TABLE g `
	CompareAll(t, []Case{
		leftAlone("user_code", "a domain in a check", setup+"ADD CHECK (id::noting > 0) NOT VALID", Query(firstTwo)),
		leftAlone("user_code", "a generated column's domain", setup+"ADD twin noting GENERATED ALWAYS AS (cid::int) STORED", Query(firstTwo)),
		yields("user_code", "the role in a check", setup+"ADD CHECK (cid IS NOT NULL OR current_user <> 'keeper')", "23514", Query(firstTwo)),
		yields("user_code", "the role in a function", setup+"ADD CHECK (cid IS NOT NULL OR caller() <> 'keeper')", "23514", Query(firstTwo)),
		yields("user_code", "the role in a domain", setup+"ALTER cid TYPE picky", "23514", Query(firstTwo)),
		yields("user_code", "the role in a generated column", `CREATE FUNCTION whose(bigint) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN current_user; END';`+
			setup+"ADD whose text GENERATED ALWAYS AS (whose(cid)) STORED", "", Query(firstTwo)),
		yields("user_code", "a sequence in a check", setup+"ADD CHECK (nextval('s') > 1) NOT VALID", "23514", Query(firstTwo)),
		purge("built-ins that are the same for all", setup+"ADD CHECK (length(id::text) > 0 AND now() > '2000-01-01')", Query(firstTwo)),
	})
}

func TestDeleteAddsNothingToTheChangeStream(t *testing.T) {
	t.Parallel()
	db := testdb.NewOn(t, testdb.Private(t, pgtest.Options{Settings: map[string]string{"wal_level": "logical"}}),
		cascading+"ALTER TABLE c ADD editor int REFERENCES p ON DELETE SET NULL; UPDATE c SET editor = pid WHERE pid < 3")
	proxied, direct := Dial(t, db.URLVia(StartProxy(t, db.Server.Addr(), "--min-rows", "1").Addr)), Dial(t, db.URL())
	direct.MustQuery("SELECT pg_create_logical_replication_slot('s', 'test_decoding', true)")
	stream := func(c *Client, sql string) []string {
		c.MustQuery(sql)
		return direct.MustQuery(`SELECT substring(data, 'table \S+ \w+') FROM pg_logical_slot_get_changes('s', NULL, NULL) WHERE data LIKE 'table%'`).Rows()
	}
	if d := Diff(stream(direct, "DELETE FROM p WHERE id = 1"), stream(proxied, "DELETE FROM p WHERE id = 2")); d != "" {
		t.Errorf("the streams differ %s", d)
	}
}

func TestDeleteActsWithTheRolesRights(t *testing.T) {
	t.Parallel()
	if major(t) < 15 {
		t.Skip("GRANT SET came with 15")
	}
	Role(t, "purger", "GRANT SET ON PARAMETER session_replication_role TO purger")
	Role(t, "keeper")
	as := func(c Case) Case {
		c.User, c.Setup = "purger", cascading+"GRANT SELECT, DELETE ON p, c TO purger;"+c.Setup
		return c
	}
	other := func(action string) string {
		return "CREATE TABLE r (cid int REFERENCES c " + action + "); INSERT INTO r VALUES (1);"
	}
	CompareAll(t, []Case{
		as(purge("all that it needs", "GRANT SELECT, DELETE ON g TO purger", Query(firstTwo))),
		as(purge("none on a table that is not reached", "", Query("DELETE FROM p WHERE id > 5"))),
		as(yields("referrer_privilege", "no SELECT", "GRANT DELETE ON g TO purger", "", Query(firstTwo))),
		as(yields("referrer_privilege", "no DELETE", "GRANT SELECT ON g TO purger", "", Query(firstTwo))),
		as(yields("referrer_privilege", "no UPDATE", "GRANT ALL ON g TO purger;"+other(setsNull)+"GRANT SELECT, DELETE ON r TO purger", "", Query(firstTwo))),
		as(yields("referrer_privilege", "no SELECT for a probe", "GRANT ALL ON g TO purger;"+other("")+"DELETE FROM r", "", Query(firstTwo))),
		as(yields("referrer_privilege", "no USAGE", "GRANT ALL ON g TO purger; CREATE SCHEMA closed; ALTER TABLE g SET SCHEMA closed", "", Query(firstTwo))),
		as(yields("referrer_privilege", "a parent's owner has given up its rights", "DROP TABLE g;"+other("")+`DELETE FROM r; GRANT ALL ON r TO purger;
			CREATE TABLE m (id int PRIMARY KEY, cid int) PARTITION BY LIST (id); CREATE TABLE m1 PARTITION OF m DEFAULT; INSERT INTO m VALUES (1, 1);
			ALTER TABLE m ADD FOREIGN KEY (cid) REFERENCES c ON DELETE CASCADE; ALTER TABLE r ADD mid int REFERENCES m; GRANT ALL ON m TO purger;
			ALTER TABLE m1 OWNER TO keeper; REVOKE UPDATE ON m1 FROM keeper`, "42501", Query(firstTwo))),
		as(leftAlone("row_security", "a policy on the target", "ALTER TABLE p ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON p USING (id = 1)", Query(firstTwo))),
		as(leftAlone("row_security", "a policy on its partition", `CREATE TABLE m (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE m1 PARTITION OF m DEFAULT;
			INSERT INTO m VALUES (1); CREATE TABLE r (mid int REFERENCES m); GRANT ALL ON m, r TO purger; ALTER TABLE m1 ENABLE ROW LEVEL SECURITY`, Query("DELETE FROM m"))),
		as(leftAlone("user_code", "a policy on a source", "CREATE TABLE s (id int); GRANT ALL ON s TO purger; ALTER TABLE s ENABLE ROW LEVEL SECURITY",
			Query("DELETE FROM p WHERE id NOT IN (TABLE s)"))),
		as(leftAlone("child_privilege", "no SELECT on the target", "REVOKE SELECT ON p FROM purger", Query("DELETE FROM p"))),
		as(leftAlone("referrer_privilege", "no USAGE for the key's type", `CREATE SCHEMA closed; CREATE EXTENSION citext SCHEMA closed; ALTER TABLE p ADD e closed.citext UNIQUE;
			CREATE TABLE r (e closed.citext REFERENCES p (e)); GRANT ALL ON r, g TO purger`, Query(firstTwo))),
		as(yields("row_security", "a policy hides the children", "GRANT ALL ON g TO purger; ALTER TABLE g ENABLE ROW LEVEL SECURITY", "", Query(firstTwo))),
		as(yields("referrer_privilege", "the owner has given up its rights", "ALTER TABLE g OWNER TO keeper; GRANT ALL ON g TO purger; REVOKE DELETE ON g FROM keeper", "42501", Query(firstTwo))),
		leftAlone("referrer_privilege", "the owner may not name the key's operator", `CREATE SCHEMA closed; CREATE EXTENSION citext SCHEMA closed;
			CREATE TABLE p (id closed.citext PRIMARY KEY); CREATE TABLE c (pid closed.citext REFERENCES p); ALTER TABLE c OWNER TO keeper`, Query("DELETE FROM p")),
		leftAlone("referrer_privilege", "the owner may not call it", `CREATE EXTENSION citext; REVOKE ALL ON FUNCTION citext_eq FROM PUBLIC;
			CREATE TABLE p (id citext PRIMARY KEY); CREATE TABLE c (pid citext REFERENCES p); ALTER TABLE c OWNER TO keeper`, Query("DELETE FROM p")),
	})
}

// An update voids the checks that are pending on a row, and Postgres queues them again only with triggers on.
func TestDeleteKeepsPendingChecks(t *testing.T) {
	t.Parallel()
	setup := purgeable(cascades, setsNull) + "CREATE TABLE q (id int PRIMARY KEY); INSERT INTO q VALUES (1); ALTER TABLE g ADD qid int REFERENCES q DEFERRABLE INITIALLY DEFERRED"
	const bad = "INSERT INTO g VALUES (0, 1, 9)"
	CompareAll(t, []Case{
		{Name: "Postgres's own", Setup: setup, Errors: orphan, Want: Batched,
			Script: Query("BEGIN", "SET LOCAL pgsluice.mode = off", bad, "RESET pgsluice.mode", firstTwo, "COMMIT")},
		{Name: "those of an earlier load", Setup: setup, Errors: orphan, Want: Batched, Script: Query("BEGIN", bad, firstTwo, "COMMIT")},
		{Name: "an earlier load's parent is deleted", Setup: setup, Errors: orphan, Want: Batched, Tolerate: namingEitherEnd,
			Script: Query("BEGIN", "INSERT INTO g VALUES (0, 1, 1)", "DELETE FROM q", "COMMIT")},
		{Name: "an earlier load's rows are deleted", Setup: purgeable(cascades, cascades+" DEFERRABLE INITIALLY DEFERRED"), Want: Batched,
			Script: Query("BEGIN", "INSERT INTO g VALUES (0, 1), (0, 9)", firstTwo, "COMMIT")},
	})
}

func TestDeleteMeetsAnotherTransaction(t *testing.T) {
	t.Parallel()
	// The other transaction holds something that the delete must wait for.
	meets := func(name, setup, held, meanwhile, errors string, want Outcome) Case {
		return Case{Name: name, Setup: setup, Errors: errors, Want: want,
			Script: Steps(Aside("BEGIN; "+held), Send(Q(firstTwo)), AwaitBlocked(), Aside(meanwhile+"; COMMIT"), Await(Ready))}
	}
	interrupted := func(name, before string, interrupt Step) Case {
		return Case{Name: name, Setup: purgeable(cascades, setsNull), Errors: "57014", Tolerate: withoutContext, Script: Steps(Aside("BEGIN; SELECT FROM g FOR UPDATE"),
			Query(before), Send(Q(firstTwo)), interrupt, Await(Ready), Aside("COMMIT"), Query("COMMIT"))}
	}
	const holdChild = "SELECT FROM c WHERE id = 1 FOR UPDATE"
	const numbering = `CREATE TABLE numbered (n serial);
		CREATE FUNCTION number() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO numbered DEFAULT VALUES; RETURN NULL; END'`
	tried := func(t testing.TB, r Result) {
		t.Helper()
		if v := r.Proxied.Verdicts(1)[0]; !v.Accelerated {
			t.Errorf("the DELETE went to Postgres: %+v", v)
		}
	}
	swapTwice := func(r *Run) {
		const swap = "ALTER SCHEMA live RENAME TO x; ALTER SCHEMA spare RENAME TO live; ALTER SCHEMA x RENAME TO spare; COMMIT"
		third := Dial(r.T, r.DB.URL())
		defer third.Close()
		third.MustQuery("BEGIN; SELECT FROM live.g FOR UPDATE; SELECT FROM spare.g FOR UPDATE")
		Steps(Aside(swap), AwaitBlocked())(r)
		third.MustQuery(swap)
	}
	CompareAll(t, []Case{
		meets("a child is inserted", cascading, "INSERT INTO c VALUES (11, 1); INSERT INTO g VALUES (0, 11)", "", "", Accelerated),
		meets("a grandchild is inserted", cascading, "INSERT INTO g VALUES (0, 1)", "", "", Accelerated),
		meets("a child moves away", cascading, "UPDATE c SET pid = 6 WHERE id = 1", "", "", Accelerated),
		meets("a row comes to refer", cascading+"CREATE TABLE r (cid int REFERENCES c)", "INSERT INTO r VALUES (1)", "", orphan, Reason("rows_refer")),
		meets("a key is added", cascading+"ALTER TABLE g ADD UNIQUE (id)", holdChild,
			"CREATE TABLE r (gid int REFERENCES g (id) ON DELETE CASCADE); INSERT INTO r VALUES (1), (20)", "", Reason("catalog_changing")),
		meets("a trigger is added", cascading+audit, holdChild, "CREATE TRIGGER t AFTER DELETE ON g FOR EACH ROW EXECUTE FUNCTION audit()", "", Reason("catalog_changing")),
		meets("a trigger is added under SET NULL", purgeable(cascades, setsNull)+numbering, holdChild,
			"CREATE TRIGGER t AFTER UPDATE ON g FOR EACH ROW EXECUTE FUNCTION number()", "", Reason("catalog_changing")),
		meets("a trigger is added that always fires", cascading+numbering, holdChild,
			"CREATE TRIGGER t AFTER DELETE ON g FOR EACH ROW EXECUTE FUNCTION number(); ALTER TABLE g ENABLE ALWAYS TRIGGER t", "", Reason("catalog_changing")),
		{Name: "a schema lends its name, and takes it back", Want: Reason("catalog_changing"),
			Setup:  cascading + "CREATE SCHEMA live; CREATE SCHEMA spare; ALTER TABLE g SET SCHEMA live; CREATE TABLE spare.g AS TABLE live.g",
			Script: Steps(Aside("BEGIN; "+holdChild), Send(Q(firstTwo)), AwaitBlocked(), swapTwice, Await(Ready))},
		{Name: "a lock is not waited for twice", Setup: cascading, Errors: "55P03", Tolerate: withoutContext, Want: tried,
			Script: Steps(Aside("BEGIN; "+holdChild), Query("BEGIN; SET LOCAL lock_timeout = 50", firstTwo, "ROLLBACK"), Aside("COMMIT"))},
		interrupted("a cancel", "SELECT 1", Steps(AwaitBlocked(), Cancel())),
		interrupted("a cancel in a transaction", "BEGIN", Steps(AwaitBlocked(), Cancel())),
		interrupted("a timeout", "BEGIN; SET LOCAL statement_timeout = 500", Steps()),
	})
}

// After a few deletes, one that cannot yield has no savepoint.
func TestDeleteWithoutASavepointMeetsDDL(t *testing.T) {
	t.Parallel()
	run := RunProxied(t, Case{Setup: cascading + audit, Script: Steps(Query("BEGIN"), Query(slices.Repeat([]string{"DELETE FROM p WHERE id > 5"}, 8)...),
		Aside("BEGIN; SELECT FROM c WHERE id = 1 FOR UPDATE"), Send(Q(firstTwo)), AwaitBlocked(),
		Aside("CREATE TRIGGER t AFTER DELETE ON g FOR EACH ROW EXECUTE FUNCTION audit(); COMMIT"), Await(Ready), Query("COMMIT", "SELECT count(*) FROM p"))})
	if !slices.Equal(run.Replies.Errors(), []string{conflict}) || !slices.Contains(run.Replies.Rows(), "6") {
		t.Errorf("want 40001 and every row, got:\n%s", run.Replies)
	}
}

func TestDeletesWithDefaultFlags(t *testing.T) {
	t.Parallel()
	const tenants = `CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p SELECT generate_series(1, 10);
		CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p ON DELETE CASCADE); INSERT INTO c SELECT n, n % 10 + 1 FROM generate_series(1, 1000) n;
		CREATE INDEX ON c (pid); CREATE TABLE g (cid int); INSERT INTO g SELECT n % 1000 + 1 FROM generate_series(1, 20000) n;
		ALTER TABLE g ADD FOREIGN KEY (cid) REFERENCES c ON DELETE SET NULL; ANALYZE p, c, g;`
	counted := func(t testing.TB, r Result) {
		t.Helper()
		const want = "100 deleted from public.c, 2000 set to NULL in public.g"
		if v := r.Proxied.Verdicts(1)[0]; v.Rows != 1 || !strings.Contains(v.Detail, want) {
			t.Errorf("the verdict is %+v, and should say %q", v, want)
		}
	}
	CompareAll(t, []Case{
		{Name: "one tenant above an unindexed table", Setup: tenants, Flags: []string{}, Want: All(Accelerated, counted), Script: Query("DELETE FROM p WHERE id = 1")},
		{Name: "an array of keys", Setup: tenants, Flags: []string{}, Want: Accelerated, Script: Extended("DELETE FROM c WHERE id = ANY($1::int[])", "{"+lines(200, "%d", ",")+"}")},
		{Name: "in a script", Setup: tenants, Flags: []string{}, Want: Accelerated, Script: Query("BEGIN; DELETE FROM c WHERE id < 200; COMMIT")},
		{Name: "single rows are left alone", Setup: tenants + "CREATE INDEX ON g (cid)", Flags: []string{}, Want: Native,
			Script: Steps(Query("DELETE FROM c WHERE id = 1", "DELETE FROM p WHERE id = 1", "DELETE FROM g WHERE cid < 9"), Extended("DELETE FROM c WHERE id = $1", 2))},
		{Name: "errors met by the questions", Setup: tenants, Flags: []string{}, Errors: "42P01 42703 42703", Want: Native,
			Script: Query("DELETE FROM nothing", "DELETE FROM c WHERE nothing", "BEGIN", "DELETE FROM c WHERE nothing > 1", "ROLLBACK")},
	})
}
