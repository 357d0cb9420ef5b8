package loads

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

func TestRareDeclines(t *testing.T) {
	t.Parallel()
	const fileServer = "CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;"
	const foreign = "CREATE FOREIGN TABLE f (id int, pid int) SERVER files OPTIONS (filename '/dev/null');"
	partitioned := func(key string, partitions int) string {
		return parent + "CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p " + key + ") PARTITION BY LIST (id);" +
			lines(partitions, "CREATE TABLE c%[1]d PARTITION OF c FOR VALUES IN (%[1]d)", ";") + "; INSERT INTO c VALUES (1, 1)"
	}
	update := simple("UPDATE c SET pid = {k}")
	converted := declined("encoding", "a WITH in an encoding that the server converts", family, simple("WITH w AS (INSERT INTO c VALUES (1, {k}) RETURNING id) SELECT * FROM w"))
	converted.Params = "client_encoding=LATIN1"
	CompareAll(t, slices.Concat([]Case{
		converted,
		declined("user_code", "a foreign table as the source", family+fileServer+foreign, simple("INSERT INTO c SELECT count(*), {k} FROM f")),
		{Name: "a foreign table as the target", Setup: fileServer + foreign, Errors: "0A000", Want: detailed("another access method"), Script: Query("INSERT INTO f VALUES (1, 1)")},
		{Name: "client_encoding changes after the Parse", Setup: family, Want: Declined("protocol_state"), Script: Steps(
			Query("BEGIN"), prepareRow(twoGoodRows), Query("SET LOCAL client_encoding = LATIN1"), Synced(Bind("s"), Execute()), Query("COMMIT"))},
		declined("unchanged_keys", "an update of 65 keys", parent+"CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p,"+
			lines(64, "k%d int REFERENCES p", ",")+"); INSERT INTO c VALUES (1, 1)", update),
		declined("unchanged_keys", "an update of a partitioned table's deferrable key", partitioned("DEFERRABLE", 1), update),
	}, before(t, 18,
		Case{Name: "settings under which JIT would compile our queries", Setup: family, Script: Steps(Query("BEGIN", "SET LOCAL jit = on", "SET LOCAL enable_nestloop = off"),
			Expect("with JIT", Declined("planner_settings"), insertKey("3")), Query("SET LOCAL jit = off"), Expect("without", Accelerated, insertKey("3")), Query("COMMIT"))},
		declined("unchanged_keys", "an update of many partitions", partitioned("", 33), update),
		declined("unchanged_keys", "an upsert that is routed", partitioned("", 1), simple("INSERT INTO c VALUES (1, {k}) ON CONFLICT (id) DO UPDATE SET pid = excluded.pid")),
		declined("unchanged_keys", "a trigger that could change the unique index", uniqueFamily+"INSERT INTO c VALUES (1, 1);"+always(beforeUpdate, "RETURN NEW"), update),
	), since(t, 14,
		declined("user_code", "a body that reads a system column", family+`CREATE FUNCTION locked() RETURNS int LANGUAGE sql
			BEGIN ATOMIC SELECT count(xmax::text) FROM p; END`, simple("INSERT INTO c VALUES (locked(), {k})")),
	)))
}

// Here the proxy may answer with another error than Postgres would, so the demand is that it stores nothing.
func TestDDLThatBearsOnStoredRows(t *testing.T) {
	t.Parallel()
	Role(t, "revoked")
	const split = parent + audit + `CREATE TABLE c (id int PRIMARY KEY, pid int) PARTITION BY LIST (id);
		CREATE TABLE c1 PARTITION OF c (FOREIGN KEY (pid) REFERENCES p) FOR VALUES IN (1); CREATE TABLE c2 PARTITION OF c FOR VALUES IN (2);`
	// The load stalls at its first row, behind an uncommitted one with the same id.
	stalled := func(start Step, ddl string) Step {
		return Steps(Aside("BEGIN; INSERT INTO c VALUES (1, NULL)"), start, AwaitBlocked(), Aside("DELETE FROM ONLY c1;"+ddl+"; COMMIT"), Await(Ready))
	}
	// A function hides the DDL from the proxy.
	hidden := func(setup, ddl string) Case {
		return Case{Setup: setup + "CREATE FUNCTION ddl() RETURNS void LANGUAGE plpgsql AS $$BEGIN " + ddl + "; END$$",
			Script: Steps(Query("BEGIN"), insertKey("9"), Query("SELECT ddl()", "COMMIT"))}
	}
	cases := map[string]Case{
		"a partition gains a trigger":                    {Setup: split, Script: stalled(starts["INSERT"], "CREATE TRIGGER t AFTER INSERT ON c2 FOR EACH ROW EXECUTE FUNCTION audit()")},
		"a partition gains the key that the others have": {Setup: split, Script: stalled(starts["INSERT"], "ALTER TABLE c2 ADD FOREIGN KEY (pid) REFERENCES p")},
		"another table takes the name": {Setup: split + "CREATE SCHEMA early", Script: Steps(Query("BEGIN", "SET LOCAL search_path = early, public"),
			stalled(Send(Q("INSERT INTO c VALUES (1, 1); INSERT INTO c VALUES (2, 1); INSERT INTO c VALUES (3, 9)")), "CREATE TABLE early.c (id int, pid int REFERENCES p)"), Query("COMMIT"))},
		"the role loses its rights on the parent": as("revoked", Case{Setup: family + maySwitch + allGrants, Script: Steps(Send(Q("COPY c FROM STDIN")), Await(CopyIn),
			Aside("REVOKE ALL ON p FROM revoked; ALTER TABLE p ADD n int"), Send(append(CopyData("1\t1\n"), &pgproto3.CopyDone{})...), Await(Ready))}),
		"a deferred key is disabled": hidden(deferred, "ALTER TABLE c DISABLE TRIGGER ALL"),
	}
	if major(t) >= 13 {
		cases["the parent of deferred keys is distributed"] = hidden(deferred+citus, "INSERT INTO pg_dist_partition VALUES ('p'); ALTER TABLE p ADD n int")
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := RunProxied(t, c)
			isChild := func(row string) bool { return !strings.HasPrefix(row, "p") }
			if !slices.Equal(run.Replies.Errors(), []string{"40001"}) || slices.ContainsFunc(run.Stored, isChild) {
				t.Errorf("stored %q, after:\n%s", run.Stored, run.Replies)
			}
		})
	}
}
