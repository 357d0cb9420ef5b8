package commands

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// doctorReport is the documented JSON, spelled out apart from the code that writes it.
type doctorReport struct {
	Role     string `json:"role"`
	Database string `json:"database"`
	Major    int    `json:"server_major"`
	Healthy  bool   `json:"healthy"`
	Tables   []struct {
		Table  string         `json:"table"`
		Copy   doctorFinding  `json:"copy"`
		Insert doctorFinding  `json:"insert"`
		Upsert *doctorFinding `json:"upsert"`
	} `json:"tables"`
}

type doctorFinding struct {
	Status    string `json:"status"`
	Obstacles []struct {
		Reason, Explanation, Detail, Fix, SQL, Risk string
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
		CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 1';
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
		"public.secured":    {"declined row_security", "declined row_security"},
		"public.tree":       {"accelerated", "accelerated", "accelerated"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	run(t, nil, "doctor", db.URL()).expect(t, 1, "NO: row_security", "function one in default n")
}

func TestDoctorsSQLMakesTheProxyAccelerate(t *testing.T) {
	harness.Role(t, "patient")
	db := testdb.New(t, `
		CREATE SCHEMA other; CREATE TABLE other.p (id int PRIMARY KEY); INSERT INTO other.p VALUES (1);
		CREATE TABLE c (pid int REFERENCES other.p DEFERRABLE); GRANT INSERT ON c TO patient;
		CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE TRIGGER audit BEFORE INSERT ON c FOR EACH ROW EXECUTE FUNCTION nothing()`)
	url := harness.As("patient", db.URL())

	// The trigger hides the missing rights, so it takes two visits.
	for range 2 {
		for _, obstacle := range jsonReport[doctorReport](t, "doctor", url, 1).Tables[1].Copy.Obstacles {
			if obstacle.SQL == "" || obstacle.Risk == "" {
				t.Fatalf("no SQL or no risk in %+v", obstacle)
			}
			db.Exec(t, obstacle.SQL)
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

func TestDoctorCannotConnect(t *testing.T) {
	run(t, nil, "doctor", "postgres://nobody@"+harness.FreeAddr(t)+"/none").expect(t, 2, "Check the DSN")
}
