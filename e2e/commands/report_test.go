package commands

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/internal/telemetry"
)

const family = `CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p SELECT generate_series(1, 1000);
	CREATE TABLE c (id int, pid int REFERENCES p); CREATE TABLE d (id int, pid int REFERENCES p INITIALLY DEFERRED);`

func load(table string, rows int) string {
	return fmt.Sprintf("INSERT INTO %s VALUES (1, 1)%s;\n", table, strings.Repeat(", (1, 1)", rows-1))
}

// runJob has psql run a script under the run command, and returns the report in both forms.
func runJob(t *testing.T, db *testdb.DB, url, script string, flags ...string) (text string, account telemetry.Account) {
	t.Helper()
	dir := t.TempDir()
	input, output := filepath.Join(dir, "job.sql"), filepath.Join(dir, "report.json")
	if err := os.WriteFile(input, []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	args := append(append([]string{"run", "--json", output}, flags...), "--", "sh", "-c", `"$0" -Xq -f "$1" "$DATABASE_URL"`, db.Server.Program("psql"), input)
	got := run(t, []string{"DATABASE_URL=" + url}, args...)
	got.expect(t, 0)
	document, err := os.ReadFile(output)
	if err == nil {
		err = json.Unmarshal(document, &account)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Log(got.stderr)
	return got.stderr, account
}

func expectLines(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("nothing matches %q", pattern)
		}
	}
}

func TestRunSaysWhatWasNotKept(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, family)
	for script, line := range map[string]string{
		"BEGIN;" + load("c", 5000):                                            `\bc +5,000 rows ROLLED BACK \(no_commit\)`,
		"BEGIN;" + load("c", 5000) + "SELECT 1/0; SELECT 1; COMMIT":           `\bc +5,000 rows ROLLED BACK \(22012 division_by_zero\)`,
		"BEGIN;" + load("d", 4999) + "INSERT INTO d VALUES (1, 0);\n COMMIT;": `\bd +5,000 rows ROLLED BACK \(23503 foreign_key_violation\)`,
	} {
		text, account := runJob(t, db, db.URL(), script)
		expectLines(t, text, "pgsluice: no row was kept", line)
		if account.Counts != (telemetry.Counts{RolledBack: 5000}) {
			t.Errorf("got %+v", account.Counts)
		}
	}
}

func TestRunCountsEveryRow(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, family, `CREATE TABLE lines (id int, pid int REFERENCES p, other int REFERENCES p);
		DO $$ BEGIN FOR i IN 1..52 LOOP EXECUTE format('CREATE TABLE empty%s (pid int REFERENCES p)', i); END LOOP; END $$`)
	script := load("c", 5000) + strings.Repeat(load("c", 200), 100) + strings.Repeat(load("d", 30)+load("lines (id, pid)", 70), 40) +
		"UPDATE c SET id = 2 WHERE ctid = '(0,1)'; DELETE FROM c WHERE id = 2; COPY p TO STDOUT;\n"
	for i := range 52 {
		script += fmt.Sprintf("COPY public.empty%d FROM STDIN;\n\\.\n", i+1)
	}
	harness.TakeChecks(t, db)
	text, account := runJob(t, db, db.URL(), script, "--min-rows", "300")
	expectLines(t, text, `^pgsluice: 29,002 rows written`, `Estimated time saved`, `public.c +25,000 +1 +1 `, `public.d +1,200 `, `public.lines +2,800 `,
		`below_min_rows on .*public.lines.*: could save an estimated`)
	if len(account.Tables) != 3 || strings.Contains(text, "empty") {
		t.Errorf("want three tables: %+v", account.Tables)
	}
	// The second key of lines is null, which the account cannot know.
	if native := harness.TakeChecks(t, db).Native; account.ChecksSpared != 29_000-native || account.ChecksLeft != native+2800 {
		t.Errorf("Postgres made %d checks; got %+v", native, account.Counts)
	}
}

func TestObservingEstimatesBeforeAnyGrant(t *testing.T) {
	t.Parallel()
	harness.Role(t, "onlooker")
	db := testdb.New(t, family, "CREATE TABLE keyless (LIKE c); GRANT ALL ON p, c, d, keyless TO onlooker")
	script := "INSERT INTO keyless SELECT 1, 1 FROM generate_series(1, 9000);" + load("d", 2000) + "INSERT INTO c SELECT 1, 1 FROM generate_series(1, 20000);"
	text, observed := runJob(t, db, harness.As("onlooker", db.URL()), script, "--mode", "observe", "--min-rows", "1")
	expectLines(t, text, "31,000 rows written. With --mode observe", "Estimated time that acceleration would save", "switch_privilege on public.c, public.d:")
	_, accelerated := runJob(t, db, db.URL(), script, "--min-rows", "1")
	if observed.ChecksLeft != 22_000 || accelerated.ChecksSpared != 22_000 || observed.CouldSaveMS <= 0 || observed.CouldSaveMS > accelerated.SavedMS+1 {
		t.Errorf("observed %+v, then %+v", observed.Counts, accelerated.Counts)
	}
}

func TestObservingEstimatesAnUpdateByTheKeysThatItSets(t *testing.T) {
	t.Parallel()
	harness.Role(t, "bystander")
	db := testdb.New(t, family, load("c", 3000), "ALTER TABLE c ADD n serial PRIMARY KEY; GRANT ALL ON p, c TO bystander")
	_, account := runJob(t, db, harness.As("bystander", db.URL()), "UPDATE c SET pid = 2; UPDATE c SET id = 2;", "--mode", "observe", "--min-rows", "1")
	if account.Updated != 6000 || account.ChecksLeft != 3000 || len(account.Advice) != 1 || account.CouldSaveMS <= 0 {
		t.Errorf("got %+v", account)
	}
}

func TestRunCountsACascadeAndItsScans(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, family, `CREATE TABLE big (pid int REFERENCES p ON DELETE CASCADE);
		INSERT INTO big SELECT 1 + i % 1000 FROM generate_series(1, 50000) i; ANALYZE`)
	_, observed := runJob(t, db, db.URL(), "DELETE FROM p WHERE id <= 100", "--mode", "observe", "--min-rows", "50")
	text, account := runJob(t, db, db.URL(), "DELETE FROM p WHERE id <= 200", "--min-rows", "50")
	expectLines(t, text, `public.big +5,000 +5,000 `, `public.p +100 +100 `)
	// Their few hundred checks alone would come to a few milliseconds.
	if account.SavedMS < 50 || observed.CouldSaveMS < 50 {
		t.Errorf("observed %+v, then %+v", observed.Counts, account.Counts)
	}
}

// The policy does not try again so soon after a decline, but each statement still counts.
func TestObservingCountsEveryDeleteOfAPurge(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, `CREATE TABLE p AS SELECT generate_series(1, 60000) id; ALTER TABLE p ADD PRIMARY KEY (id);
		CREATE TABLE c (pid int REFERENCES p ON DELETE CASCADE); CREATE INDEX ON c (pid); ANALYZE`)
	text, account := runJob(t, db, db.URL(), "DELETE FROM p WHERE id <= 20000; DELETE FROM p WHERE id <= 40000; DELETE FROM p WHERE id <= 60000;", "--mode", "observe")
	if expectLines(t, text, "observe_mode on public.p"); account.Deleted != 60_000 || account.ChecksLeft != 60_000 {
		t.Errorf("got %+v", account)
	}
}

func TestRunRefusesABadReportPathFirst(t *testing.T) {
	got := run(t, nil, "run", "--json", "missing/report.json", "--", "echo", "ran")
	if got.expect(t, 125, "--json"); got.stdout != "" {
		t.Errorf("the command ran")
	}
}
