package rewrite

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"pgsluice/internal/catalog"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// planner returns the plan and facts of a statement as the database now stands.
func planner(t *testing.T, db *testdb.DB) func(sql string) (*Plan, *catalog.Facts) {
	querier := catalog.OnConn(context.Background(), db.Connect(t).PgConn())
	return func(sql string) (*Plan, *catalog.Facts) {
		t.Helper()
		s := statement.Statement{SQL: []byte(sql), Outline: statement.NextOutline([]byte(sql), true)}
		load, decline := statement.ReadLoad([]statement.Statement{s}, nil, statement.Dialect{Major: db.Server.Major, StandardStrings: true, ClientEncoding: "UTF8", ServerEncoding: "UTF8"})
		if decline != nil {
			t.Fatalf("%s: %s", sql, decline.Sentence())
		}
		facts, err := catalog.ReadFacts(querier, load.Lookup, &catalog.Common{})
		if err != nil {
			t.Fatal(err)
		}
		plan, decline := NewPlan(load, facts)
		if decline != nil {
			t.Fatalf("%s: %s", sql, decline.Sentence())
		}
		return plan, facts
	}
}

const callers = `CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (n int, pid int REFERENCES p);
	CREATE FUNCTION pure(p int) RETURNS int LANGUAGE sql AS 'SELECT p + 1';`

func TestCodeReplacedSince(t *testing.T) {
	db := testdb.New(t, callers+`CREATE FUNCTION inner_one() RETURNS int LANGUAGE sql AS 'SELECT 1';
		CREATE FUNCTION outer_one() RETURNS int LANGUAGE sql AS 'SELECT inner_one()'; ALTER TABLE c ADD CHECK (pure(n) > outer_one())`)
	plan := planner(t, db)
	const same = "CREATE OR REPLACE FUNCTION pure(p int) RETURNS int LANGUAGE sql AS 'SELECT p + 1';"
	for _, step := range []struct {
		ddl      string
		replaced bool
	}{
		{"REVOKE ALL ON FUNCTION pure FROM PUBLIC", false},
		{`CREATE EXTENSION citext; CREATE TYPE span AS RANGE (SUBTYPE = int); CREATE FUNCTION stir(int) RETURNS span LANGUAGE sql AS 'DELETE FROM p RETURNING NULL::span';
			CREATE CAST (int AS span) WITH FUNCTION stir AS IMPLICIT`, false},
		{same, true},
		{same + "GRANT ALL ON FUNCTION pure TO PUBLIC", true},
		{"GRANT ALL ON FUNCTION pure TO PUBLIC", false},
		{"GRANT ALL ON ALL FUNCTIONS IN SCHEMA public TO PUBLIC", false},
		{"GRANT ALL ON ALL FUNCTIONS IN SCHEMA public TO PUBLIC", false},
		{same + "GRANT ALL ON ALL FUNCTIONS IN SCHEMA public TO PUBLIC", true},
		{"ALTER FUNCTION inner_one SET jit = on; ALTER FUNCTION inner_one RESET jit", true},
		{"ALTER FUNCTION inner_one RENAME TO away; ALTER FUNCTION away RENAME TO inner_one", true},
	} {
		_, old := plan("COPY c FROM STDIN")
		db.Exec(t, step.ddl)
		if _, facts := plan("COPY c FROM STDIN"); facts.CodeReplacedSince(old) != step.replaced {
			t.Errorf("%s: want %v", step.ddl, step.replaced)
		}
	}
}

func TestVouchedNames(t *testing.T) {
	for entry, valid := range map[string]bool{
		"app.new_id": true, "extension:h3": true, "new_id": false, "app.": false, "extension:": false, "app.f(int)": false, "app.*": false, "pg_catalog.set_config": false,
	} {
		if err := (catalog.Vouched{entry}).Check(); (err == nil) != valid {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestAnUnknownVerbSilencesNoTrigger(t *testing.T) {
	plan, facts := planner(t, testdb.New(t, callers+`ALTER TABLE c ADD UNIQUE (n); CREATE TABLE below (n int REFERENCES c (n) ON DELETE CASCADE);
		CREATE FUNCTION gone() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
		CREATE TRIGGER gone BEFORE DELETE ON c FOR EACH ROW EXECUTE FUNCTION gone()`))("INSERT INTO c VALUES (1, 1)")
	unknown := *plan.load
	unknown.Verb = statement.Delete + 1
	if _, decline := NewPlan(&unknown, facts); decline == nil || decline.Reason != reason.StatementShape {
		t.Errorf("got %+v", decline)
	}
	if fired := draft(&unknown, facts).triggers.firing; len(fired) != 2 {
		t.Errorf("want the cascade and the user's trigger, got %+v", fired)
	}
}

// Before 18 a disabled method costs enough to start JIT, and these queries may be sent before the proxy knows of the setting.
func TestTheGuardNeedsNoMethodThatMayBeDisabled(t *testing.T) {
	db := testdb.New(t, callers+`CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE moods (m text, n int, PRIMARY KEY (m, n)); CREATE EXTENSION citext;
		CREATE DOMAIN small AS int CHECK (pure(VALUE) > 0); CREATE PUBLICATION everything; ALTER TABLE p ENABLE ROW LEVEL SECURITY;
		CREATE FUNCTION counts() RETURNS int LANGUAGE plpgsql AS 'DECLARE n small; BEGIN RETURN (SELECT count(*) FROM moods); END';
		CREATE TABLE wide (n int, s small DEFAULT counts(), m text, e mood, pid int REFERENCES p DEFERRABLE, FOREIGN KEY (m, n) REFERENCES moods) PARTITION BY LIST (n);
		CREATE TABLE leaf PARTITION OF wide DEFAULT; CREATE TABLE free (n int)`)
	plan, conn := planner(t, db), db.Connect(t).PgConn()
	disabled := regexp.MustCompile(`Disabled: true|cost=\d{11}`)
	for _, sql := range []string{"INSERT INTO c VALUES (1, 1)", "COPY wide FROM STDIN", "INSERT INTO leaf (n) SELECT pure(n) + 1 FROM public.free"} {
		p, facts := plan(sql)
		columns := []string{(&catalog.Environment{Major: db.Server.Major, HasAivenSwitch: true}).Columns(), facts.Changeable.SQL, facts.Guarded.SQL, p.AdmitColumns()}
		for _, method := range []string{"seqscan", "nestloop", "sort"} {
			results, err := conn.Exec(t.Context(), "SET LOCAL jit = off; SET LOCAL enable_"+method+" = off; EXPLAIN SELECT "+strings.Join(columns, ", ")).ReadAll()
			if err != nil {
				t.Fatal(err)
			}
			for i, row := range results[2].Rows {
				if disabled.Match(row[0]) {
					t.Errorf("%s, without %s: %s", sql, method, results[2].Rows[max(i-1, 0):i+1])
				}
			}
		}
	}
}
