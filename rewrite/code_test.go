package rewrite

import (
	"context"
	"testing"

	"pgsluice/internal/catalog"
	"pgsluice/internal/pgtest/testdb"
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
		facts, err := catalog.ReadFacts(querier, load.Lookup)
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

func TestRunsQueries(t *testing.T) {
	plan := planner(t, testdb.New(t, callers+`
		CREATE FUNCTION counts() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM p';
		CREATE FUNCTION outer_one() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN counts(); END';
		ALTER TABLE c ALTER n SET DEFAULT outer_one();
		CREATE TABLE d (n int, pid int REFERENCES p);
		CREATE FUNCTION looks() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := counts(); RETURN NEW; END';
		CREATE TRIGGER t BEFORE INSERT ON d FOR EACH ROW EXECUTE FUNCTION looks(); ALTER TABLE d ENABLE ALWAYS TRIGGER t`))
	for sql, want := range map[string]bool{
		"INSERT INTO c (n, pid) VALUES (pure(1), 1)": false, "INSERT INTO c (n, pid) VALUES (counts(), 1)": true,
		"INSERT INTO c (pid) VALUES (1)": true, "COPY d FROM STDIN": true,
	} {
		if p, _ := plan(sql); p.RunsQueries() != want {
			t.Errorf("%s: want %v", sql, want)
		}
	}
}

func TestCodeReplacedSince(t *testing.T) {
	db := testdb.New(t, callers+"ALTER TABLE c ADD CHECK (pure(n) > 0)")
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
		{"ALTER FUNCTION pure SET jit = on; ALTER FUNCTION pure RESET jit", true},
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
