package loads

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

func TestUnchangedKeysAreNeitherCheckedNorLocked(t *testing.T) {
	t.Parallel()
	const twoKeys = parent + `CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p, qid int REFERENCES p);
		INSERT INTO c VALUES (1, 1, 1), (2, 1, 1);`
	const setPid = " ON CONFLICT (id) DO UPDATE SET pid = excluded.pid"
	var cases []Case
	for name, sql := range map[string]string{
		"UPDATE":                     "UPDATE c SET pid = CASE id WHEN 1 THEN 1 ELSE 3 END",
		"UPDATE with an alias":       "UPDATE c AS old SET pid = CASE old.id WHEN 1 THEN 1 ELSE 3 END",
		"an upsert":                  "INSERT INTO c VALUES (1, 1), (2, 3), (3, 3)" + setPid,
		"an upsert that sets the id": `INSERT INTO c VALUES (1, 1), (2, 3)` + setPid + `, "id" = EXCLUDED."id"`,
		"an upsert that sets no key": "INSERT INTO c VALUES (1, 2), (3, 3) ON CONFLICT (id) DO UPDATE SET id = excluded.id",
	} {
		for mode, setup := range map[string]string{"": twoKeys, ", deferred": strings.Replace(twoKeys, "REFERENCES p, qid int REFERENCES p", "REFERENCES p INITIALLY DEFERRED, qid int", 1)} {
			cases = append(cases, Case{Name: name + mode, Setup: setup, Want: Accelerated, Script: Steps(
				Aside("BEGIN; SELECT FROM p WHERE id = 1 FOR UPDATE"), Query("BEGIN", sql, "COMMIT"), Aside("COMMIT"))})
		}
	}
	const orphaned = filled + "SET session_replication_role = replica; INSERT INTO c VALUES (4, 9);"
	const deferredWithID = parent + "CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p INITIALLY DEFERRED);"
	CompareAll(t, slices.Concat(cases, []Case{
		{Name: "a key set to null leaves no check pending", Setup: deferredWithID + "INSERT INTO c VALUES (1, 1)",
			Script: Query("BEGIN", "UPDATE c SET pid = NULL", "ALTER TABLE c ADD n int", "COMMIT")},
		{Name: "an old orphan is overlooked", Setup: orphaned, Want: Accelerated, Script: Query("UPDATE c SET pid = greatest(pid, 3)")},
		// The row that the statement first saw has the key that it ends with, but another came between.
		{Name: "a concurrent update changes the key", Setup: filled, Errors: orphan, Want: Batched, Script: Steps(
			Aside("BEGIN; UPDATE c SET pid = 3 WHERE id = 3; DELETE FROM p WHERE id = 2"),
			Send(Q("UPDATE c SET pid = 2 WHERE id > 2")), AwaitBlocked(), Aside("COMMIT"), Await(Ready))},
		{Name: "a row that is updated twice is checked", Setup: orphaned, Errors: orphan, Want: Batched,
			Script: Query("BEGIN", "UPDATE c SET pid = greatest(pid, 3)", "UPDATE c SET pid = greatest(pid, 3)", "COMMIT")},
		{Name: "the update voids a pending check", Setup: deferredWithID, Errors: orphan, Want: Batched, Script: Query(
			"BEGIN", "DO 'BEGIN INSERT INTO c VALUES (1, 9); END'", "INSERT INTO c VALUES (1, 9)"+setPid, "COMMIT")},
		accelerated("Django's upsert", deferredWithID+"INSERT INTO c VALUES (1, 1)", inTransaction(simple(
			`INSERT INTO "c" ("id", "pid") VALUES (1, {k}), (2, 2) ON CONFLICT("id") DO UPDATE SET "pid" = EXCLUDED."pid" RETURNING "c"."id"`))),
	}, since(t, 18,
		Case{Name: "a row that a later transaction updates meanwhile is not our own", Setup: orphaned, Want: Accelerated, Script: Steps(
			Query("BEGIN", "INSERT INTO p VALUES (5)"), Aside("BEGIN; UPDATE c SET pid = pid WHERE id = 4"),
			Send(Q("UPDATE c SET pid = greatest(pid, 3)")), AwaitBlocked(), Aside("COMMIT"), Await(Ready), Query("COMMIT"))},
	), before(t, 18,
		declined("unchanged_keys", "no unique index", family+"INSERT INTO c VALUES (1, 1)", simple("UPDATE c SET pid = {k}")),
		declined("unchanged_keys", "SET changes the unique index", filled, simple("UPDATE c SET pid = {k}, id = id + 10")),
	)))
}

func TestRoutineDDLDoesNotFailALoad(t *testing.T) {
	t.Parallel()
	const setup = parent + audit + `CREATE DOMAIN amount AS int CHECK (VALUE >= 0); CREATE EXTENSION "uuid-ossp";
		CREATE TABLE q (id int PRIMARY KEY);
		CREATE TABLE c (id amount, pid int REFERENCES p, volatile_u uuid DEFAULT uuid_generate_v4()) PARTITION BY RANGE (id);
		CREATE TABLE c1 PARTITION OF c FOR VALUES FROM (0) TO (10); CREATE TABLE idle PARTITION OF c FOR VALUES FROM (10) TO (20);`
	var cases []Case
	for name, ddl := range map[string]string{
		"ATTACH":                         "CREATE TABLE c3 (LIKE c); ALTER TABLE c ATTACH PARTITION c3 FOR VALUES FROM (20) TO (30)",
		"a check on an idle partition":   "ALTER TABLE idle ADD CHECK (id > 5)",
		"an index on an idle partition":  "CREATE INDEX ON idle (id) WHERE id > 15",
		"a trigger on an idle partition": "CREATE TRIGGER t AFTER INSERT ON idle FOR EACH ROW EXECUTE FUNCTION audit()",
		"a key on an idle partition":     "ALTER TABLE idle ADD FOREIGN KEY (pid) REFERENCES q",
		"a column on the parent":         "ALTER TABLE p ADD n int; ALTER TABLE p ALTER note SET DEFAULT 'x'",
		"the parent's replica identity":  "ALTER TABLE p REPLICA IDENTITY FULL",
		"the parent is renamed":          "ALTER TABLE p RENAME TO old; ALTER TABLE old RENAME id TO key; CREATE TABLE p AS SELECT 9 AS id",
		"an extension":                   "CREATE EXTENSION hstore",
		"a cast":                         "CREATE TYPE mood AS ENUM ('a'); CREATE FUNCTION f(mood) RETURNS int LANGUAGE sql AS 'SELECT 1'; CREATE CAST (mood AS int) WITH FUNCTION f",
		"a range type":                   "CREATE TYPE span AS RANGE (SUBTYPE = float8)",
		"grants":                         "GRANT EXECUTE ON FUNCTION uuid_generate_v4() TO pg_monitor; GRANT USAGE ON TYPE amount TO pg_monitor",
	} {
		for key, errors := range map[string]string{"3": "", "9": orphan} {
			c := Case{Name: name + ", key " + key, Setup: setup, Errors: errors, Want: Accelerated, Script: Steps(
				Send(Q("COPY c (id, pid) FROM STDIN")), Await(CopyIn), Aside(ddl), Send(CopyData("1\t1\n2\t" + key + "\n")[0], &pgproto3.CopyDone{}), Await(Ready))}
			if errors != "" {
				c.Want = Batched
			}
			cases = append(cases, c)
		}
	}
	CompareAll(t, append(cases, since(t, 14, Case{Name: "DETACH CONCURRENTLY", Setup: setup, Want: Accelerated, Script: func(r *Run) {
		detaching := Dial(r.T, r.DB.URL())
		r.Run(Send(Q("COPY c (id, pid) FROM STDIN")), Await(CopyIn))
		detaching.Send(Q("ALTER TABLE c DETACH PARTITION idle CONCURRENTLY"))
		Eventually(r.T, "the detach to begin", func() bool {
			return r.Aside().MustQuery("SELECT count(*) FROM pg_inherits WHERE inhdetachpending").Rows()[0] == "1"
		})
		r.Run(Send(CopyData("1\t1\n")[0], &pgproto3.CopyDone{}), Await(Ready))
		detaching.Await(Ready)
	}})...))
}

// Past 100 partitions the keys are looked up in groups.
func TestParentsWithManyPartitions(t *testing.T) {
	t.Parallel()
	const hashed = "FOR VALUES WITH (MODULUS 104, REMAINDER %[1]d)"
	const uuidOf = "md5(g::text)::uuid"
	partitions := func(bounds string) string {
		return "CREATE TABLE p0 PARTITION OF p " + fmt.Sprintf(bounds, 0) + ";" + lines(103, "CREATE TABLE p%[1]d PARTITION OF p "+bounds, ";") + ";"
	}
	of := func(name, columns, key, strategy, bounds, values string) Case {
		setup := fmt.Sprintf("CREATE TABLE p (%s, PRIMARY KEY (%s)) PARTITION BY %s;", columns, key, strategy) + partitions(bounds) +
			fmt.Sprintf("INSERT INTO p SELECT %s FROM generate_series(1, 1000) g WHERE g <> 9; CREATE TABLE c (%s, FOREIGN KEY (%s) REFERENCES p);", values, columns, key)
		return accelerated(name, setup, simple("INSERT INTO c SELECT "+values+" FROM generate_series(1, 1000) g WHERE g = {k} OR g % 3 = 1"))
	}
	days := of("dates by range", "id date", "id", "RANGE (id)", "FOR VALUES FROM ('2024-01-01'::date + %[1]d0) TO ('2024-01-11'::date + %[1]d0)", "'2024-01-01'::date + g")
	days.Script = Steps(days.Script, Expect("as text", Accelerated, Copy("COPY c FROM STDIN", strings.Repeat("Feb 3 2024\n", 5)+lines(400, "J2460%03d", "\n")[9*330:])))
	CompareAll(t, []Case{
		of("uuids by hash", "id uuid", "id", "HASH (id)", hashed, uuidOf),
		of("integers by hash", "id int", "id", "HASH (id)", hashed, "g"),
		of("two columns by hash", "a text, b int", "a, b", "HASH (b, a)", hashed, "g::text, g"),
		of("sparse integers by range", "id bigint", "id", "RANGE (id)", "FOR VALUES FROM (%[1]d0000) TO (%[1]d0000 + 10000)", "g * 1000"),
		of("by a list of the second column", "a uuid, b int", "a, b", "LIST (b)", "FOR VALUES IN (%[1]d)", uuidOf+", g % 104"),
		days,
	})
}

func TestALookupUsesTheKeysOwnIndex(t *testing.T) {
	t.Parallel()
	const setup = `CREATE TABLE p (a int, b int, c varchar, d int) WITH (autovacuum_enabled = off);
		ALTER TABLE p ADD UNIQUE (a, b, d, c); CREATE INDEX rival ON p (a, b);
		INSERT INTO p SELECT 1, 1, 'x', g FROM generate_series(1, 300) g WHERE g <> 9;
		CREATE TABLE c (a int, b bigint, c text, d int, FOREIGN KEY (a, b, c, d) REFERENCES p (a, b, c, d))`
	insert := simple("INSERT INTO c SELECT 1, 1, 'x', g FROM generate_series(1, 300) g WHERE g > 9 OR g = {k}")
	Compare(t, accelerated("", setup, insert))
	r := RunProxied(t, Case{Setup: setup, Script: Steps(Query("BEGIN"), insert("3"), Query("SELECT pg_stat_get_xact_numscans('rival'::regclass)", "COMMIT"))})
	if scans := r.Replies.Rows()[0]; scans != "0" || r.Checks.Lookups == 0 {
		t.Errorf("the other index had %s scans, with %+v", scans, r.Checks)
	}
}

func TestSteppingAside(t *testing.T) {
	t.Parallel()
	tree := func(partitions int) string {
		return parent + "CREATE TABLE c (id int, pid int REFERENCES p) PARTITION BY LIST (id); CREATE TABLE c0 PARTITION OF c DEFAULT;" +
			lines(partitions, "CREATE TABLE c%[1]d PARTITION OF c FOR VALUES IN (-%[1]d)", ";")
	}
	values := func(n int, key string) Step { return Query("INSERT INTO c VALUES " + lines(n, "(%d, "+key+")", ", ")) }
	CompareAll(t, []Case{
		{Name: "a load that is small beside its table's catalog", Setup: tree(130), Flags: defaultFlags, Script: Steps(
			Expect("few rows", Declined("many_partitions"), values(1500, "1")), Expect("of unknown size", Native, copies(1500)),
			Expect("more rows", Accelerated, copies(50_000)))},
		{Name: "a load with nothing to check", Setup: family, Flags: defaultFlags, Script: Steps(
			values(large, "NULL"), Expect("the next run", Declined("little_gain"), values(large, "NULL")))},
	})
}

func TestTimeoutsAndDepartures(t *testing.T) {
	t.Parallel()
	const slowRow = "INSERT INTO c VALUES (length(pg_sleep(0.25)::text) + $1, $2)"
	CompareAll(t, slices.Concat([]Case{
		{Name: "each statement of a pipeline has its own timeout", Setup: family, Want: Accelerated, Script: Steps(
			prepareRow(slowRow), Query("SET statement_timeout = 2000"), Synced(rowByRow(bound, slices.Repeat([]string{"1"}, 9)...)...))},
	}, since(t, 14, Case{Name: "the client leaves while its load waits", Setup: family + "INSERT INTO p VALUES (9)", Script: func(r *Run) {
		if Pooled() {
			return // the server watches the pooler's socket, not the client's
		}
		r.Run(Query("SET client_connection_check_interval = 20"))
		r.Aside().MustQuery("BEGIN; SELECT FROM p FOR UPDATE")
		Steps(starts["INSERT"], AwaitBlocked())(r)
		r.Close()
		r.Receive()
		watcher := Dial(r.T, r.DB.URL())
		Eventually(r.T, "the backend to end", func() bool {
			return watcher.MustQuery(fmt.Sprint("SELECT count(*) FROM pg_stat_activity WHERE pid = ", r.PID)).Rows()[0] == "0"
		})
	}})))
}
