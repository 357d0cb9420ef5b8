package fkcache

import (
	"strconv"
	"testing"

	"pgsluice/internal/catalog"
	"pgsluice/internal/pgtest/testdb"
)

func TestBounds(t *testing.T) {
	for _, rowsEach := range []int{1, maxRows / 10} {
		cache, facts := New(), &catalog.Facts{Hooks: make([]catalog.Hook, rowsEach)}
		key := func(i int) Key { return NewKey("db", strconv.Itoa(i), catalog.Lookup{}) }
		for i := range 2 * maxEntries {
			cache.Put(key(i), facts)
			cache.Put(key(i), facts)
		}
		if entries := cache.entries.Len(); entries > maxEntries || cache.rows > maxRows || cache.rows != entries*facts.Rows() {
			t.Errorf("%d entries with %d rows", entries, cache.rows)
		}
		if cache.Get(key(0)) != nil || cache.Get(key(2*maxEntries-1)) == nil {
			t.Error("the oldest entry stayed, or the newest went")
		}
	}
}

// A change that the fingerprint missed would leave a stale plan in force, and a needless one fails a running load.
func TestFingerprintFollowsTheRulesAndNothingElse(t *testing.T) {
	db := testdb.New(t, `
		CREATE TABLE p (id int PRIMARY KEY);
		CREATE DOMAIN amount AS int;
		CREATE TABLE c (id int, n amount, pid int REFERENCES p) PARTITION BY RANGE (id);
		CREATE TABLE c1 PARTITION OF c FOR VALUES FROM (0) TO (9);
		CREATE VIEW source AS SELECT 1 AS id;
		CREATE SCHEMA elsewhere;
		CREATE FUNCTION mine(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
		CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'`)
	conn := db.Connect(t)
	q := catalog.OnConn(t.Context(), conn.PgConn())
	lookup := catalog.Lookup{Major: testdb.Server(t).Major, Table: "c", Names: []string{"abs", "later", "source"}, Calls: []string{"abs"}}
	lookup.Tables, lookup.Operators, lookup.Casts = lookup.Names, []string{"##"}, true
	cache, key := New(), NewKey("db", "", lookup)
	facts, err := cache.Reload(key, q, lookup)
	if err != nil || cache.Get(key) != facts {
		t.Fatalf("the facts were not kept: %v", err)
	}

	for ddl, matters := range map[string]bool{
		`CREATE TRIGGER t AFTER INSERT ON c1 FOR EACH ROW EXECUTE FUNCTION fire()`:   true,
		`ALTER TABLE c1 DISABLE TRIGGER ALL`:                                         true,
		`ALTER TABLE c1 ADD CHECK (mine(id) > 0)`:                                    true,
		`ALTER TABLE c ALTER id SET DEFAULT mine(1)`:                                 true,
		`CREATE INDEX ON c1 (mine(id))`:                                              true,
		`CREATE RULE r AS ON INSERT TO c DO ALSO NOTIFY x`:                           true,
		`CREATE TABLE c2 PARTITION OF c FOR VALUES FROM (9) TO (99)`:                 true,
		`ALTER TABLE p ENABLE ROW LEVEL SECURITY`:                                    true,
		`ALTER TABLE p RENAME TO q; CREATE TABLE p (id int)`:                         true,
		`ALTER TABLE p RENAME id TO other`:                                           true,
		`ALTER DOMAIN amount ADD CHECK (mine(VALUE) > 0)`:                            true,
		`ALTER DOMAIN amount SET DEFAULT mine(1)`:                                    true,
		`CREATE OR REPLACE VIEW source AS SELECT mine(1) AS id`:                      true,
		`CREATE VIEW later AS SELECT mine(1)`:                                        true,
		`CREATE DOMAIN later AS int CHECK (mine(VALUE) > 0)`:                         true,
		`CREATE TEMPORARY TABLE c (id int)`:                                          true,
		`CREATE FUNCTION abs(text) RETURNS int LANGUAGE sql AS 'SELECT 1'`:           true,
		`CREATE OPERATOR ## (RIGHTARG = int, FUNCTION = mine)`:                       true,
		`CREATE TYPE e AS ENUM (); CREATE CAST (e AS int) WITH INOUT`:                true,
		`CREATE PUBLICATION everything FOR ALL TABLES`:                               true,
		`SET LOCAL search_path = elsewhere`:                                          true,
		`TRUNCATE c; ANALYZE c; ANALYZE p; GRANT SELECT ON c, p TO PUBLIC`:           false,
		`CREATE INDEX ON c (pid); ALTER TABLE p SET (fillfactor = 50)`:               false,
		`CREATE TABLE elsewhere.c (id int); CREATE TABLE unrelated (id int)`:         false,
		`CREATE FUNCTION elsewhere.abs(text) RETURNS int LANGUAGE sql AS 'SELECT 1'`: false,
	} {
		if _, err := conn.Exec(t.Context(), "BEGIN; "+ddl); err != nil {
			t.Fatalf("%s: %v", ddl, err)
		}
		rows, err := q.Query("SELECT " + facts.Changeable.SQL + ", " + facts.Guarded.SQL)
		if err != nil {
			t.Fatal(err)
		}
		if changed := string(rows[0][0]) != facts.Changeable.Value || string(rows[0][1]) != facts.Guarded.Value; changed != matters {
			t.Errorf("%s: changed is %v", ddl, changed)
		}
		if _, err := conn.Exec(t.Context(), "ROLLBACK"); err != nil {
			t.Fatal(err)
		}
	}
}
