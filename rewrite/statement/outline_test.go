package statement

import (
	"maps"
	"slices"
	"testing"

	"pgsluice/rewrite/reason"
)

func TestOutline(t *testing.T) {
	type summary struct {
		verb      Verb
		table     string
		rows      int
		returning bool
	}
	for sql, want := range map[string]summary{
		`INSERT INTO c VALUES (1, f(2, 3)), (ARRAY[4, 5], ')')`:                                            {Insert, "c", 2, false},
		`;/**/insert into S."C" as x (a) overriding user value values (1) ;`:                               {Insert, "s.C", 1, false},
		`INSERT INTO c VALUES (1), (2) ON CONFLICT DO NOTHING RETURNING *`:                                 {Insert, "c", 2, true},
		`INSERT INTO c DEFAULT VALUES`:                                                                     {Insert, "c", 1, false},
		`INSERT INTO c VALUES (1) UNION SELECT 2`:                                                          {Insert, "c", UnknownRows, false},
		`INSERT INTO c VALUES (generate_series(1, 9))`:                                                     {Insert, "c", UnknownRows, false},
		`INSERT INTO c SELECT s.returning, 1 AS returning FROM s`:                                          {Insert, "c", UnknownRows, false},
		`WITH a(x) AS (SELECT f()), update AS (TABLE a) INSERT INTO c TABLE a`:                             {Insert, "c", UnknownRows, false},
		`UPDATE ONLY c x SET a = a + 1 WHERE x.id = $1 AND b = 'in'`:                                       {Update, "c", UnknownRows, false},
		`UPDATE c SET a = 1 WHERE id < 5 RETURNING id`:                                                     {Update, "c", UnknownRows, true},
		`UPDATE c SET a = s.a FROM s WHERE c.id = s.id`:                                                    {Update, "c", UnknownRows, false},
		`COPY BINARY c (a) FROM STDIN`:                                                                     {Copy, "c", UnknownRows, false},
		`COPY c TO STDOUT`:                                                                                 {rows: UnknownRows},
		`COPY c FROM 'stdin'`:                                                                              {rows: UnknownRows},
		`WITH i AS (INSERT INTO c VALUES (1) RETURNING *) SELECT 1 FOR UPDATE`:                             {Insert, "c", 1, true},
		`WITH a AS (TABLE b), i(x) AS MATERIALIZED (WITH v AS (SELECT 1) INSERT INTO s.c TABLE v) TABLE a`: {Insert, "s.c", UnknownRows, true},
		`WITH i AS (INSERT INTO c VALUES (1)), d AS (WITH v AS (TABLE b) DELETE FROM p) SELECT 1`:          {rows: UnknownRows},
		`WITH RECURSIVE i AS (INSERT INTO c TABLE v), v AS (SELECT 1) SELECT 1`:                            {rows: UnknownRows},
		`WITH u AS (UPDATE c SET a = 1) SELECT 1`:                                                          {rows: UnknownRows},
		`MERGE INTO ONLY s.c x USING v ON true WHEN MATCHED THEN DO NOTHING RETURNING 1`:                   {Merge, "s.c", UnknownRows, true},
	} {
		o := NextOutline([]byte(sql), true)
		got := summary{verb: o.Verb, rows: o.Rows, returning: o.Returning}
		if o.Verb != NotALoad {
			got.table = o.tableName([]byte(sql))
		}
		if got != want {
			t.Errorf("%s:\n got %+v\nwant %+v", sql, got, want)
		}
	}
}

func TestOutlineAllocatesNothing(t *testing.T) {
	sql := []byte(`INSERT INTO s.c (a, b) VALUES (1, 'x'), ($1, DEFAULT) ON CONFLICT (a) DO UPDATE SET b = 2 RETURNING a`)
	if n := testing.AllocsPerRun(10, func() { NextOutline(sql, true) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func readOne(sql string) (*Load, *reason.Decline) {
	s := Statement{SQL: []byte(sql), Outline: NextOutline([]byte(sql), true)}
	if s.Verb == NotALoad {
		return nil, nil
	}
	return ReadLoad([]Statement{s}, nil, Dialect{Major: 18, StandardStrings: true, ClientEncoding: "UTF8", ServerEncoding: "UTF8"})
}

func TestNoAssignedColumnIsMissed(t *testing.T) {
	load, _ := readOne(`UPDATE c SET a = x IS DISTINCT FROM y, (b, "C") = (1, 2), d[1] = ARRAY[y, y], e = f(y, y) RETURNING y, y`)
	if got, want := slices.Sorted(maps.Keys(load.Assigned)), []string{"C", "a", "b", "d", "e"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzReadLoad(f *testing.F) {
	f.Add(`COPY c (a, b) FROM STDIN WITH (FORMAT csv, FORCE_NULL (a), HEADER)`)
	f.Add(`COPY c FROM STDIN USING DELIMITERS '|' CSV FORCE NOT NULL a, b`)
	f.Add(`WITH a AS (SELECT 1) INSERT INTO c AS x (a) SELECT * FROM a ON CONFLICT (a) DO UPDATE SET a = 1`)
	f.Add(`UPDATE c * x SET (a) = ROW(1) WHERE CURRENT OF k`)
	f.Add(`WITH a(x) AS (WITH v AS (SELECT 1) INSERT INTO c TABLE v RETURNING *), b AS (TABLE a) SELECT * FROM b`)
	f.Add(`MERGE INTO c x USING v ON true WHEN MATCHED THEN UPDATE SET a = 1 WHEN NOT MATCHED THEN INSERT VALUES (1)`)
	f.Add(`INSERT INTO c.`)
	f.Fuzz(func(t *testing.T, sql string) {
		o := NextOutline([]byte(sql), true)
		if o.Verb != NotALoad && (o.End <= o.TableStart() || o.End > o.Next || o.Next > len(sql)) {
			t.Fatalf("offsets out of order: %+v", o)
		}
		if load, decline := readOne(sql); o.Verb != NotALoad && load == nil && decline == nil {
			t.Error("neither a load nor a reason")
		}
	})
}
