package commands

import (
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// doctorReport is the documented JSON, spelled out apart from the code that writes it.
type doctorReport struct {
	Server   string `json:"server"`
	Role     string `json:"role"`
	Database string `json:"database"`
	Major    int    `json:"server_major"`
	Healthy  bool   `json:"healthy"`
	Tables   []struct {
		Table      string         `json:"table"`
		Writable   bool           `json:"writable"`
		Copy       doctorFinding  `json:"copy"`
		Insert     doctorFinding  `json:"insert"`
		Update     *doctorFinding `json:"update"`
		OnConflict *doctorFinding `json:"on_conflict"`
		Upsert     *doctorFinding `json:"upsert"`
		Delete     *doctorFinding `json:"delete"`
	} `json:"tables"`
	Risk          string `json:"risk"`
	UnindexedKeys []struct {
		Constraint, Table, References, SQL string
		Columns                            []string
	} `json:"unindexed_keys"`
}

type doctorFinding struct {
	Status    string `json:"status"`
	Obstacles []struct {
		Reason, Explanation, Detail, Fix, SQL, Risk, Alternative string
	} `json:"obstacles"`
}

func (f doctorFinding) String() string {
	words := []string{f.Status}
	for _, obstacle := range f.Obstacles {
		words = append(words, obstacle.Reason)
	}
	return strings.Join(slices.Compact(words), " ")
}

func TestDoctorJudgesEachTable(t *testing.T) {
	db := testdb.New(t, `
		CREATE TABLE p (id int PRIMARY KEY);
		CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'INSERT INTO p VALUES (1) RETURNING id';
		CREATE TABLE "Good one" (pid int REFERENCES p);
		CREATE TABLE defaulted (n int DEFAULT one(), pid int REFERENCES p);
		CREATE TABLE secured (pid int REFERENCES p); ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
		CREATE TABLE tree (i int PRIMARY KEY, a int, b int, pid int REFERENCES p) PARTITION BY HASH (i);
		CREATE TABLE leaf PARTITION OF tree FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		DO $$ BEGIN FOR n IN 1..14 LOOP CREATE INDEX ON tree (a, b); END LOOP; END $$`)

	got := map[string][]string{}
	for _, table := range jsonReport[doctorReport](t, "doctor", db.URL(), 1).Tables {
		got[table.Table] = []string{table.Copy.String(), table.Insert.String()}
		if table.Upsert != nil {
			got[table.Table] = append(got[table.Table], table.Upsert.String())
		}
	}
	want := map[string][]string{
		`public."Good one"`: {"accelerated", "accelerated"},
		"public.defaulted":  {"accelerated", "declined user_code"},
		"public.p":          {"nothing_to_gain no_foreign_keys", "nothing_to_gain no_foreign_keys"},
		"public.secured":    {"accelerated", "accelerated"},
		"public.tree":       {"accelerated", "accelerated", "accelerated"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	run(t, nil, "doctor", db.URL()).expect(t, 1, "function one, which uses INSERT, in default n")
}

// runScript runs SQL as psql does: one statement at a time.
func runScript(t *testing.T, db *testdb.DB, script string) {
	t.Helper()
	psql := exec.CommandContext(t.Context(), db.Server.Program("psql"), "-X", "-v", "ON_ERROR_STOP=1", db.URL())
	psql.Stdin = strings.NewReader(script)
	if output, err := psql.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\nin:\n%s", err, output, script)
	}
}

func TestDoctorsSQLMakesTheProxyAccelerate(t *testing.T) {
	harness.Role(t, "patient")
	db := testdb.New(t, `
		CREATE SCHEMA other; CREATE TABLE other.p (id int PRIMARY KEY, password text, name text, updated_at date); INSERT INTO other.p VALUES (1);
		CREATE TABLE c (pid int REFERENCES other.p DEFERRABLE); GRANT INSERT ON c TO patient;
		CREATE TABLE "line
DROP TABLE c;" (pid int REFERENCES other.p); GRANT INSERT ON ALL TABLES IN SCHEMA public TO patient;
		CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM other.p WHERE false; RETURN NEW; END';
		CREATE TRIGGER audit BEFORE INSERT ON c FOR EACH ROW EXECUTE FUNCTION audit();
		CREATE TRIGGER history AFTER INSERT ON c FOR EACH ROW EXECUTE FUNCTION audit()`)
	url := harness.As("patient", db.URL())

	script := run(t, nil, "doctor", "--sql", url)
	script.expect(t, 1, `-- GRANT UPDATE ("updated_at") ON "other"."p" TO patient;`, "With these grants together", "can leave orphans")
	runScript(t, db, script.stdout+script.stdout)
	left := jsonReport[doctorReport](t, "doctor", url, 1)
	if got := left.Tables[1].Copy; got.String() != "declined user_trigger parent_privilege" || len(got.Obstacles) != 3 || len(left.UnindexedKeys) != 2 {
		t.Fatalf("the script should fix all but the two triggers and the guessed column, and add no index: %+v", left)
	}
	for line := range strings.Lines(script.stdout) {
		if strings.HasPrefix(line, "-- ALTER TABLE") || strings.HasPrefix(line, "-- GRANT") {
			db.Exec(t, line[3:])
		}
	}
	if report := jsonReport[doctorReport](t, "doctor", url, 0); !report.Healthy || report.Role != "patient" {
		t.Errorf("after the fixes: %+v", report)
	}

	proxy := harness.StartProxy(t, testdb.Server(t).Addr(), "--min-rows", "1")
	harness.TakeChecks(t, db)
	harness.Dial(t, harness.As("patient", db.URLVia(proxy.Addr))).MustQuery("INSERT INTO c VALUES (1), (1)")
	if checks := harness.TakeChecks(t, db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("the load was not accelerated: %+v", checks)
	}
}

func TestDoctorShowsEveryObstacleAtOnce(t *testing.T) {
	harness.Role(t, "newcomer")
	db := testdb.New(t, `
		CREATE TABLE p (id int PRIMARY KEY, note text, twice int GENERATED ALWAYS AS (id * 2) STORED);
		CREATE TABLE q (id int PRIMARY KEY);
		CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'INSERT INTO q VALUES (1) RETURNING 1';
		CREATE FUNCTION two() RETURNS int LANGUAGE sql AS 'INSERT INTO q VALUES (2) RETURNING 2';
		CREATE TABLE c (a int DEFAULT one(), b int DEFAULT two(), pid int REFERENCES p, qid int REFERENCES q);
		CREATE RULE quiet AS ON INSERT TO c DO ALSO NOTHING;
		ALTER TABLE c ENABLE ROW LEVEL SECURITY; GRANT INSERT ON c TO newcomer`)
	run(t, []string{"PGOPTIONS=-c default_transaction_read_only=on"}, "doctor", harness.As("newcomer", db.URL())).expect(t, 1,
		"read_only on", "switch_privilege on", "table_rule on", "row_security on", "child_privilege on", "parent_privilege on",
		"default a", "default b", `UPDATE ("twice") ON "public"."p"`, `UPDATE ("id") ON "public"."q"`, "add a spare column")
}

func TestDoctorAdvisesOnUnindexedKeys(t *testing.T) {
	db := testdb.New(t, `
		CREATE TABLE p (id int PRIMARY KEY, a int, w text UNIQUE, UNIQUE (id, a));
		CREATE TABLE bare (pid int REFERENCES p);
		CREATE TABLE first (x int, pid int REFERENCES p); CREATE INDEX ON first (pid, x);
		CREATE TABLE second (x int, pid int REFERENCES p); CREATE INDEX ON second (x, pid);
		CREATE TABLE not_null (pid int REFERENCES p); CREATE INDEX ON not_null (pid) WHERE pid IS NOT NULL;
		CREATE TABLE partial (pid int REFERENCES p); CREATE INDEX ON partial (pid) WHERE pid > 5; CREATE INDEX ON partial (pid) WHERE pid IS NULL;
		CREATE TABLE collated (w text REFERENCES p (w)); CREATE INDEX ON collated (w COLLATE "POSIX");
		CREATE TABLE swapped (i int, a int, FOREIGN KEY (i, a) REFERENCES p (id, a)); CREATE INDEX ON swapped (a, i);
		CREATE TABLE included (i int, a int, FOREIGN KEY (i, a) REFERENCES p (id, a)); CREATE INDEX ON included (a) INCLUDE (i);
		CREATE TABLE one_each (i int PRIMARY KEY, a int, FOREIGN KEY (i, a) REFERENCES p (id, a));
		CREATE TABLE tree (pid int REFERENCES p) PARTITION BY LIST (pid);
		CREATE TABLE leaf1 PARTITION OF tree FOR VALUES IN (1); CREATE INDEX ON leaf1 (pid);
		CREATE TABLE "Leaf 2" PARTITION OF tree FOR VALUES IN (2);
		CREATE TABLE no_keys (n int) PARTITION BY LIST (n); CREATE TABLE no_keys1 PARTITION OF no_keys FOR VALUES IN (1)`)

	// Neither the advice nor a partitioned table without a unique index is an obstacle.
	var got []string
	for _, key := range jsonReport[doctorReport](t, "doctor", db.URL(), 0).UnindexedKeys {
		got = append(got, strings.TrimPrefix(key.SQL, "CREATE INDEX CONCURRENTLY ON public."))
	}
	slices.Sort(got)
	want := []string{`"Leaf 2" (pid);`, "bare (pid);", "collated (w);", "included (i, a);", "partial (pid);", "second (pid);"}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	run(t, nil, "doctor", db.URL()).expect(t, 0, "CREATE INDEX CONCURRENTLY ON public.bare (pid);  -- bare_pid_fkey, to public.p")
	script, conn := run(t, nil, "doctor", "--sql", "--indexes", db.URL()).stdout, harness.Dial(t, db.URL())
	before := len(conn.MustQuery("SELECT FROM pg_index").Rows())
	runScript(t, db, script+script)
	if added := len(conn.MustQuery("SELECT FROM pg_index").Rows()) - before; added != len(want) {
		t.Errorf("two runs added %d indexes, want %d", added, len(want))
	}
	if left := jsonReport[doctorReport](t, "doctor", db.URL(), 0).UnindexedKeys; len(left) > 0 {
		t.Errorf("after the script: %+v", left)
	}
}

func TestDoctorCuresTheUpsertThatAVerdictSendsToIt(t *testing.T) {
	db := testdb.New(t, `
		CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
		CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p, updated_at timestamptz);
		CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.updated_at = now(); RETURN NEW; END';
		CREATE TRIGGER stamp BEFORE UPDATE ON c FOR EACH ROW EXECUTE FUNCTION stamp()`)
	const upsert = "INSERT INTO c SELECT i, 1 FROM generate_series(1, 500) i ON CONFLICT (id) DO UPDATE SET pid = excluded.pid"
	reason, fix := "user_trigger", "ENABLE ALWAYS"
	if db.Server.Major < 18 {
		reason, fix = "unchanged_keys", "DISABLE"
	}
	proxy := harness.StartProxy(t, db.Server.Addr(), "--min-rows", "1")
	c := harness.Dial(t, db.URLVia(proxy.Addr))
	c.MustQuery(upsert)
	if v := proxy.VerdictsIn(t, db.Name, 1)[0]; v.Reason != reason || strings.Contains(v.Fix, "primary key") {
		t.Errorf("%+v", v)
	}
	table := jsonReport[doctorReport](t, "doctor", db.URL(), 1).Tables[0]
	first := table.OnConflict.Obstacles[0]
	if table.Insert.Status != "accelerated" || table.Update.Obstacles[0] != first || first.Reason != reason || !strings.Contains(first.SQL, fix) {
		t.Fatalf("%+v", table)
	}
	db.Exec(t, first.SQL+"; TRUNCATE c")
	run(t, nil, "doctor", db.URL()).expect(t, 0, "ON CONFLICT")
	harness.TakeChecks(t, db)
	c.MustQuery(upsert)
	if checks := harness.TakeChecks(t, db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("the upsert was not accelerated: %+v", checks)
	}
}

func TestDoctorCannotConnect(t *testing.T) {
	run(t, nil, "doctor", "postgres://nobody@"+harness.FreeAddr(t)+"/none").expect(t, 2, "Check the DSN")
}

func TestDoctorGrantsOnlyWhatTheRolesOwnLoadsNeed(t *testing.T) {
	harness.Role(t, "clerk")
	db := testdb.New(t, `
		CREATE TABLE teams (id int PRIMARY KEY);
		CREATE TABLE users (id int PRIMARY KEY, is_superuser bool, team int REFERENCES teams);
		CREATE TABLE kinds (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, team int REFERENCES teams);
		CREATE TABLE salaries (who int REFERENCES users);
		CREATE TABLE events (who int REFERENCES users, kind int REFERENCES kinds);
		CREATE TABLE private (team int REFERENCES teams); ALTER TABLE private ENABLE ROW LEVEL SECURITY;
		GRANT INSERT ON events, private TO clerk`)
	url := harness.As("clerk", db.URL())
	// The second script must not take the first one's grants for a right to write.
	for range 2 {
		script := run(t, nil, "doctor", "--sql", url)
		script.expect(t, 1, " at "+db.Server.Addr(), `-- GRANT SELECT ON "public"."private"`)
		runScript(t, db, script.stdout)
	}
	var got string
	err := db.Connect(t).QueryRow(t.Context(), `SELECT string_agg(DISTINCT concat_ws(' ', privilege_type, table_name, column_name), ', ')
		FROM information_schema.column_privileges WHERE grantee = 'clerk' AND privilege_type <> 'INSERT'`).Scan(&got)
	if want := "SELECT events kind, SELECT events who, SELECT kinds id, SELECT users id, UPDATE kinds twice"; err != nil || got != want {
		t.Errorf("got  %s: %v\nwant %s", got, err, want)
	}
	for _, table := range jsonReport[doctorReport](t, "doctor", url, 1).Tables {
		if writable := table.Table == "public.events" || table.Table == "public.private"; table.Writable != writable || (table.Copy.Status == "declined") != writable {
			t.Errorf("got %+v", table)
		}
	}
}

func TestDoctorEscapesNames(t *testing.T) {
	harness.Role(t, "reader")
	db := testdb.New(t, strings.ReplaceAll(`CREATE SCHEMA @; CREATE TABLE @.@ (@ int PRIMARY KEY);
		CREATE TABLE public.@ (@ int CONSTRAINT @ REFERENCES @.@); GRANT INSERT ON public.@ TO reader;
		CREATE FUNCTION @() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE TRIGGER @ BEFORE INSERT ON public.@ FOR EACH ROW EXECUTE FUNCTION @()`, "@", hostileName))
	url := harness.As("reader", db.URL())
	run(t, nil, "doctor", url).expectPrintable(t)
	run(t, nil, "doctor", "--json", url).expectPrintable(t)
	script := run(t, nil, "doctor", "--sql", "--indexes", url)
	script.expectPrintable(t)
	runScript(t, db, strings.NewReplacer("-- GRANT", "GRANT", "-- ALTER", "ALTER").Replace(script.stdout))
	if report := jsonReport[doctorReport](t, "doctor", url, 0); len(report.UnindexedKeys) > 0 || report.Server != db.Server.Addr() {
		t.Errorf("after the script: %+v", report)
	}
}
