package upsert

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgsluice/internal/catalog"
)

var upsertRoot = &catalog.Partition{OID: 7, Schema: "s", Name: "r", Kind: "p", Columns: []string{"i", "n", "old"}}

func TestParseUpsertTakesOnlyOneRowUpserts(t *testing.T) {
	for _, sql := range []string{
		"", "INSERT INTO r VALUES ($1)", "INSERT INTO r VALUES ($1), ($2) ON CONFLICT DO NOTHING",
		"INSERT INTO r SELECT $1 ON CONFLICT DO NOTHING", "INSERT INTO r (VALUES ($1)) ON CONFLICT DO NOTHING",
		"INSERT INTO r DEFAULT VALUES ON CONFLICT DO NOTHING", "INSERT INTO r (a[1]) VALUES ($1) ON CONFLICT DO NOTHING",
		"WITH x AS (SELECT) INSERT INTO r VALUES ($1) ON CONFLICT DO NOTHING", "INSERT INTO db.s.r VALUES ($1) ON CONFLICT DO NOTHING",
		"INSERT INTO r VALUES ($1) LIMIT 0 ON CONFLICT DO NOTHING", "INSERT INTO r VALUES ('on conflict",
	} {
		if Parse([]byte(sql), true) != nil {
			t.Errorf("took %q", sql)
		}
	}
}

func TestUpsertSurvivesEveryTruncation(t *testing.T) {
	const sql = `INSERT INTO s."r" AS x (i, n) OVERRIDING SYSTEM VALUE VALUES ($1::int, f(a[1], 2)) ON CONFLICT ON CONSTRAINT c DO UPDATE SET n = x.n RETURNING x.*`
	for end := range len(sql) + 1 {
		u := Parse([]byte(sql[:end]), true)
		if u == nil {
			continue
		}
		decline := u.Judge(upsertRoot)
		if !strings.Contains(u.LeafSQL([]*catalog.Partition{upsertRoot}, "c", time.Time{}), "VALUES ($1::int") || end == len(sql) && decline != nil {
			t.Errorf("%q: %v", sql[:end], decline)
		}
	}
}

func TestUpsertRowReferences(t *testing.T) {
	for clause, routed := range map[string]bool{
		"SET n = r.n + excluded.n, old = old RETURNING r.*, r.tableoid, *": true,
		`SET n = "r"."n" WHERE r.old IS NULL RETURNING n, r.*;`:            true,
		"SET n = 1 RETURNING old.n, new.n":                                 true,
		"SET n = 1 RETURNING (n).*":                                        false,
		"SET n = 1 RETURNING new":                                          false,
		"SET n = 1 RETURNING f(1, r.*)":                                    false,
		"SET n = 1 RETURNING r.*::text":                                    false,
		"SET n = 1 RETURNING (r).n":                                        false,
		"SET n = 1 RETURNING WITH (OLD AS o) o":                            false,
		"SET n = 1 WHERE r.* IS DISTINCT FROM excluded.*":                  false,
		"SET n = s.r.n":                                                    false,
		`SET n = 1 RETURNING "xmax"`:                                       false,
	} {
		u := Parse([]byte("INSERT INTO s.r VALUES ($1) ON CONFLICT (i) DO UPDATE "+clause), true)
		if decline := u.Judge(upsertRoot); (decline == nil) != routed {
			t.Errorf("%s: %+v", clause, decline)
		}
	}
}

func TestUpsertValuesMustFillOneColumnEach(t *testing.T) {
	for row, routed := range map[string]bool{
		"VALUES (($1::pair).*, $2)":                false,
		"VALUES (((f($1)) . /**/ *), $2)":          false,
		"VALUES ($1.*, $2)":                        false,
		"VALUES (($1::nest).r.*, $2)":              false,
		"VALUES (($1::pairs)[1].*, $2)":            false,
		"(n.a, n.b, i) VALUES ($1, $2, $3)":        false,
		"(n[1], n[2], i) VALUES ($1, $2, $3)":      false,
		"VALUES ($1, unnest($2::int[]))":           false,
		"(i) OVERRIDING USER VALUE VALUES ($1)":    false,
		"VALUES (($1::pair).a, $2 * 2., 2.*3)":     true,
		"VALUES (ARRAY[1, 2], ROW(1, 2), f(1, 2))": true,
	} {
		u := Parse([]byte("INSERT INTO r "+row+" ON CONFLICT (i) DO NOTHING"), true)
		if got := u != nil && u.Judge(upsertRoot) == nil; got != routed || routed && len(u.values) != 3 {
			t.Errorf("%s: routed = %t", row, got)
		}
	}
}

func TestUpsertLiteralsThatDependOnSettings(t *testing.T) {
	for literal, routed := range map[string]bool{
		"2024-01-02": false, "1/2/2024": false, "2024-01-02T03:04": false, "20240102": false, "Jan 2 2024": false, "2-Jan-24": false,
		"03:04": false, "-1 2:03:04": false, "-1 day 2 hours": false, "[2024-01-02,)": false,
		"2024-01-02 03:04:05+01": true, "1 day": true, "active": true, "{}": true, "1.5": true, "00000000-0000-0000-0000-000000000001": true,
	} {
		u := Parse([]byte("INSERT INTO r VALUES ('2024-01-02', '"+literal+"') ON CONFLICT (i) DO NOTHING"), true)
		const date = 1082
		key, _ := u.KeySource(upsertRoot, "i", catalog.KeyTypeOf(date), nil)
		if decline := u.JudgeLiterals([]KeySource{key}); (decline == nil) != routed {
			t.Errorf("%s: %+v", literal, decline)
		}
	}
}

func TestUpsertLookups(t *testing.T) {
	got := Parse([]byte(`INSERT INTO r VALUES (f($1), s.g($2::t), nextval('Seq'), ($3).h, 'a b' COLLATE "C", $4)
		ON CONFLICT (i) DO UPDATE SET n = r.n + CAST(excluded.n AS u)`), true).Lookups()
	if !slices.Equal(got.OnPath, []string{"f", "t", "nextval", "seq", "h", "C", "cast", "u"}) ||
		!slices.Equal(got.Functions, []string{"f", "g", "nextval", "h", "cast"}) {
		t.Errorf("got %+v", got)
	}
}

func TestUpsertKeySources(t *testing.T) {
	const int4, int8, numeric, date, timestamp, text = 23, 20, 1700, 1082, 1114, 25
	for _, test := range []struct {
		value             string
		column, parameter uint32
		found             bool
	}{
		{"$1", int4, int8, true}, {"$1::INTEGER", int8, int4, true}, {"5", int4, 0, true}, {"NULL", date, 0, true}, {"''::text", text, 0, true},
		{"$1", int4, numeric, false}, {"$1", timestamp, date, false}, {"$1::date", timestamp, timestamp, false},
		{"$1::timestamp(0)", timestamp, timestamp, false}, {"$1::varchar(2)", text, text, false}, {"$1::int + 1", int4, int4, false},
		{"$2", int4, int4, false}, {"DEFAULT", int4, 0, false}, {"5", text, 0, false}, {"B'1'", text, 0, false},
	} {
		u := Parse([]byte("INSERT INTO r (n, i) VALUES (f(1, 2), "+test.value+") ON CONFLICT (i) DO NOTHING"), true)
		if _, decline := u.KeySource(upsertRoot, "i", catalog.KeyTypeOf(test.column), []uint32{test.parameter}); (decline == nil) != test.found {
			t.Errorf("%+v: %+v", test, decline)
		}
	}
}

func TestRepartitionedTables(t *testing.T) {
	for sql, want := range map[string][]string{
		`ALTER TABLE IF EXISTS ONLY s."R" DETACH PARTITION db.s.L CONCURRENTLY`:                          {"R", "l"},
		"alter table a attach partition b default; alter table detach detach partition attach":           {"a", "b", "detach", "attach"},
		"SELECT 'ALTER TABLE a DETACH PARTITION b' FROM attachments -- alter table a detach partition b": nil,
	} {
		if got := RepartitionedTables([]byte(sql), true); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", sql, got)
		}
	}
}
