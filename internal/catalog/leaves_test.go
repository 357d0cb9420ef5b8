package catalog_test

import (
	"testing"

	"pgsluice/internal/catalog"
	"pgsluice/internal/pgtest/testdb"
)

func TestPartitionsAreCountedOnTwoLevels(t *testing.T) {
	db := testdb.New(t, `
		CREATE TABLE plain (id int PRIMARY KEY);
		CREATE TABLE flat (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE flat1 PARTITION OF flat FOR VALUES IN (1);
		CREATE TABLE flat2 PARTITION OF flat FOR VALUES IN (2);
		CREATE TABLE deep (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE deep1 PARTITION OF deep FOR VALUES IN (1);
		CREATE TABLE deep2 PARTITION OF deep FOR VALUES IN (2, 3) PARTITION BY LIST (id);
		CREATE TABLE deep22 PARTITION OF deep2 FOR VALUES IN (2);
		CREATE TABLE deep23 PARTITION OF deep2 FOR VALUES IN (3) PARTITION BY LIST (id);
		CREATE TABLE deep233 PARTITION OF deep23 FOR VALUES IN (3);
		CREATE TABLE c (a int REFERENCES plain, b int REFERENCES flat, d int REFERENCES deep)`)
	q := catalog.OnConn(t.Context(), db.Connect(t).PgConn())
	facts, err := catalog.ReadFacts(q, catalog.Lookup{Major: testdb.Server(t).Major, Table: "c"}, &catalog.Common{})
	if err != nil {
		t.Fatal(err)
	}
	inFacts := map[string][2]int{}
	for _, relation := range facts.Relations {
		inFacts[relation.Name] = [2]int{relation.Partitions, relation.Subpartitions}
	}
	for table, want := range map[string][2]int{"plain": {0, 0}, "flat": {2, 2}, "deep": {2, 4}} {
		if got, read := inFacts[table]; !read || got != want {
			t.Errorf("%s: the facts count %v, want %v", table, got, want)
		}
		lookup := catalog.Lookup{Table: table}
		answer, err := q.Query("SELECT " + lookup.SketchSQL())
		if err != nil {
			t.Fatal(err)
		}
		if sketch, err := catalog.ReadSketch(q, lookup, answer[0]); err != nil || sketch.Partitions != want[1] {
			t.Errorf("%s: counted %d (%v), want %d", table, sketch.Partitions, err, want[1])
		}
	}
}
