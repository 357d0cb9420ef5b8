package partcache_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/internal/catalog"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/partcache"
)

func oidOf(t *testing.T, conn *pgx.Conn, table string) (oid uint32) {
	t.Helper()
	if err := conn.QueryRow(t.Context(), "SELECT $1::text::regclass::oid", table).Scan(&oid); err != nil {
		t.Fatal(err)
	}
	return oid
}

func readTree(t *testing.T, conn *pgx.Conn, table string) *partcache.Tree {
	t.Helper()
	facts, err := catalog.PartitionTree(catalog.OnConn(t.Context(), conn.PgConn()), oidOf(t, conn, table))
	if err != nil {
		t.Fatal(err)
	}
	return partcache.NewTree(facts)
}

func exec(t *testing.T, conn *pgx.Conn, format string, arguments ...any) {
	t.Helper()
	if _, err := conn.Exec(t.Context(), fmt.Sprintf(format, arguments...)); err != nil {
		t.Fatal(err)
	}
}

// keyType is a column type with ascending bounds to partition it at, keys near
// the edges, and a source of other keys.
type keyType struct {
	sql, send string
	bounds    []string
	edges     []string
	random    func(*rand.Rand) string
}

func integers(sql, send string, width uint) keyType {
	most := int64(math.MaxInt64) >> (64 - width)
	return keyType{sql, send,
		[]string{fmt.Sprint(-most / 2), "-1", "0", "300", fmt.Sprint(most)},
		[]string{fmt.Sprint(-most - 1), fmt.Sprint(-most/2 - 1), "-2", "1", "299", "301", fmt.Sprint(most - 1), "007", "-0", "+300", "000000000000000000000300"},
		func(r *rand.Rand) string { return fmt.Sprint(int64(r.Uint64()) >> (64 - width + r.UintN(width))) }}
}

func moments(sql, send, zone string, layouts ...string) keyType {
	k := keyType{sql: sql, send: send, edges: []string{"infinity", "-infinity"}}
	for _, day := range []string{"1900-03-01", "1999-12-31", "2000-01-01", "2024-02-29", "2400-01-01"} {
		k.bounds = append(k.bounds, day+" 00:00:00"+zone)
	}
	for _, edge := range []string{"0001-01-01 00:00:00", "1999-12-31 23:59:59.999999", "2000-01-01 00:00:00.000001", "2024-02-28T23:59:59.9", "9999-12-31 23:59:59"} {
		k.edges = append(k.edges, edge+zone)
	}
	k.edges = append(k.edges, "2000-01-01 05:29:59+05:30", "1999-12-31 16:00:00-08", "2024-02-29 +01", "1900-03-01 00:09:20+00:09:21", "1999-12-31 23:59:59-00:00:01")
	k.random = func(r *rand.Rand) string {
		at := time.UnixMicro(r.Int64N(4e15) - 1e15).In(time.FixedZone("", (r.IntN(97)-48)*900))
		return at.Format(layouts[r.IntN(len(layouts))])
	}
	return k
}

func texts(sql string) keyType {
	return keyType{sql, "textsend",
		[]string{"", "B", "a", "it's {a} ]", "é"},
		[]string{" ", "A", "B ", "a\\", "it's {a} ", "e", "éé", "日本語", "123456789012", "1234567890123"},
		func(r *rand.Rand) string {
			letters := []rune("aBé z0日")
			word := make([]rune, r.IntN(30))
			for i := range word {
				word[i] = letters[r.IntN(len(letters))]
			}
			return string(word)
		}}
}

const isoWithZone = "2006-01-02 15:04:05.999999-07:00"

var keyTypes = []keyType{
	integers("int2", "int2send", 16), integers("int4", "int4send", 32), integers("int8", "int8send", 64),
	moments("date", "date_send", "", time.DateOnly, time.RFC3339Nano, "2006-01-02 -07:00"),
	moments("timestamp", "timestamp_send", "", time.DateOnly, time.DateTime, isoWithZone, time.RFC3339Nano),
	moments("timestamptz", "timestamptz_send", "Z", isoWithZone, time.RFC3339Nano),
	texts(`text COLLATE "C"`), texts(`varchar(40) COLLATE "C"`),
	{"uuid", "uuid_send",
		[]string{
			"00000000-0000-0000-0000-000000000001", "7fffffff-ffff-ffff-ffff-ffffffffffff", "80000000-0000-0000-0000-000000000000",
			"c0000000-0000-0000-0000-0000000000ff", "ffffffff-ffff-ffff-ffff-ffffffffffff",
		},
		[]string{"00000000000000000000000000000000", "C0000000-0000-0000-0000-0000000000FE", "c0000000-0000-0000-0000-000000000100"},
		func(r *rand.Rand) string { return fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()) }},
}

// keys returns the type's bounds and edges, NULL, and n others.
func (k keyType) keys(r *rand.Rand, n int) [][]byte {
	keys := [][]byte{nil}
	for _, key := range append(k.bounds[:len(k.bounds):len(k.bounds)], k.edges...) {
		keys = append(keys, append([]byte{}, key...))
	}
	for range n {
		keys = append(keys, append([]byte{}, k.random(r)...))
	}
	return keys
}

// layouts each take a type's five bounds, and leave gaps that no leaf covers.
var layouts = map[string][]string{
	"RANGE": {"FOR VALUES FROM (MINVALUE) TO (%[1]s)", "FOR VALUES FROM (%[2]s) TO (%[3]s)", "FOR VALUES FROM (%[3]s) TO (%[4]s)", "FOR VALUES FROM (%[5]s) TO (MAXVALUE)"},
	"LIST":  {"FOR VALUES IN (%[5]s, %[1]s)", "FOR VALUES IN (NULL, %[2]s)", "FOR VALUES IN (%[3]s)", "DEFAULT%.0[1]s"},
	"HASH": {
		"FOR VALUES WITH (MODULUS 3, REMAINDER 0)%.0[1]s", "FOR VALUES WITH (MODULUS 6, REMAINDER 1)%.0[1]s", "FOR VALUES WITH (MODULUS 6, REMAINDER 4)%.0[1]s",
		"FOR VALUES WITH (MODULUS 12, REMAINDER 2)%.0[1]s", "FOR VALUES WITH (MODULUS 12, REMAINDER 11)%.0[1]s",
	},
}

// partition gives a table the children of a layout, and returns their names.
func (k keyType) partition(t *testing.T, conn *pgx.Conn, table, strategy, below string) (children []string) {
	t.Helper()
	var bounds []any
	for _, bound := range k.bounds {
		bounds = append(bounds, "$$"+bound+"$$")
	}
	for i, layout := range layouts[strategy] {
		children = append(children, table+"_"+strconv.Itoa(i))
		exec(t, conn, "CREATE TABLE %s PARTITION OF %s %s %s", children[i], table, fmt.Sprintf(layout, bounds...), below)
	}
	return children
}

// checkRow compares the tree's choice, from text and from binary, with the server's.
// Column i of the table is called c<i>. It reports whether the row has a leaf.
func checkRow(t *testing.T, conn *pgconn.PgConn, tree *partcache.Tree, types []keyType, row [][]byte) bool {
	t.Helper()
	var values, sends []string
	for i, k := range types {
		values = append(values, fmt.Sprintf("$%d::%s", i+1, k.sql))
		sends = append(sends, k.send+"("+values[i]+")")
	}
	want := "none"
	stored := conn.ExecParams(t.Context(), "INSERT INTO "+tree.Root.Name+" VALUES ("+strings.Join(values, ",")+") RETURNING tableoid::regclass", row, nil, nil, nil).Read()
	if stored.Err == nil {
		want = string(stored.Rows[0][0])
	} else if !strings.Contains(stored.Err.Error(), "23514") {
		t.Fatalf("%q: %v", row, stored.Err)
	}
	sent := conn.ExecParams(t.Context(), "SELECT "+strings.Join(sends, ","), row, nil, nil, []int16{1}).Read()
	if sent.Err != nil {
		t.Fatal(sent.Err)
	}
	for binary, row := range map[bool][][]byte{false: row, true: sent.Rows[0]} {
		datums := make([]catalog.Datum, len(tree.Keys))
		for i, column := range tree.Keys {
			if value := row[column.Name[1]-'0']; !column.Decode(&datums[i], value, column.Type, binary) {
				t.Fatalf("%s: cannot decode %q (binary %t)", column.Name, value, binary)
			}
		}
		got := "none"
		if leaf := tree.Leaf(datums); leaf != nil {
			got = leaf.Name
		}
		if got != want {
			t.Fatalf("%q (binary %t) routed to %s; the server chose %s", row, binary, got, want)
		}
	}
	return stored.Err == nil
}

func TestLeafAgreesWithTableoidForEveryTypeAndStrategy(t *testing.T) {
	conn := testdb.New(t).Connect(t)
	exec(t, conn, "SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'")
	for i, k := range keyTypes {
		for strategy := range layouts {
			t.Run(k.sql+"/"+strategy, func(t *testing.T) {
				table := strings.ToLower(strategy) + strconv.Itoa(i)
				exec(t, conn, "CREATE TABLE %s (c0 %s) PARTITION BY %s (c0)", table, k.sql, strategy)
				k.partition(t, conn, table, strategy, "")
				tree := readTree(t, conn, table)
				for _, key := range k.keys(rand.New(rand.NewPCG(1, uint64(i))), 60) {
					checkRow(t, conn.PgConn(), tree, []keyType{k}, [][]byte{key})
				}
			})
		}
	}
}

func TestLeafAgreesWithTableoidOnDeepTreesAndCompositeKeys(t *testing.T) {
	conn := testdb.New(t).Connect(t)
	types := []keyType{keyTypes[2], keyTypes[6], keyTypes[5]}
	const columns = `(c0 int8, c1 text COLLATE "C", c2 timestamptz)`

	exec(t, conn, "CREATE TABLE deep %s PARTITION BY RANGE (c2)", columns)
	for _, child := range types[2].partition(t, conn, "deep", "RANGE", "PARTITION BY LIST (c1)") {
		for _, grandchild := range types[1].partition(t, conn, child, "LIST", "PARTITION BY HASH (c1, c0, c2)") {
			types[0].partition(t, conn, grandchild, "HASH", "")
		}
	}
	exec(t, conn, `CREATE TABLE pairs %s PARTITION BY RANGE (c1, c0);
		CREATE TABLE pairs_0 PARTITION OF pairs FOR VALUES FROM (MINVALUE, MINVALUE) TO ('B', MINVALUE);
		CREATE TABLE pairs_1 PARTITION OF pairs FOR VALUES FROM ('B', -1) TO ('B', 300);
		CREATE TABLE pairs_2 PARTITION OF pairs FOR VALUES FROM ('B', 300) TO ('a', MAXVALUE);
		CREATE TABLE pairs_3 PARTITION OF pairs FOR VALUES FROM ('é', 0) TO (MAXVALUE, MAXVALUE);
		CREATE TABLE pairs_4 PARTITION OF pairs DEFAULT`, columns)

	r := rand.New(rand.NewPCG(2, 2))
	for _, table := range []string{"deep", "pairs"} {
		tree, stored := readTree(t, conn, table), 0
		moments := types[2].keys(r, 10)
		for _, number := range types[0].keys(r, 5) {
			for _, text := range types[1].keys(r, 5) {
				if checkRow(t, conn.PgConn(), tree, types, [][]byte{number, text, moments[r.IntN(len(moments))]}) {
					stored++
				}
			}
		}
		if stored < 100 {
			t.Errorf("only %d rows of %s had a leaf", stored, table)
		}
	}
}

func TestDecodeRefusesWhatItCannotBeSureOf(t *testing.T) {
	conn := testdb.New(t).Connect(t)
	for i, test := range []struct {
		sql              string
		refused, decoded []string
	}{
		{"int2", []string{"", "-", "+", "+-1", "32768", "-32769", " 1", "0x2", "1_0", "1.0", "99999999999999999999"}, []string{"-32768"}},
		{"int8", []string{"9223372036854775808", "-9223372036854775809"}, nil},
		{"date", []string{"01/02/2020", "2020-1-2", "2023-02-29", "2020-00-10", "2020-01-00", "0000-01-01", "2020-01-01 BC", "today", "2020-01-01-05"}, nil},
		{"timestamp", []string{"2020-01-01 24:00:00", "2020-01-01 23:59:60", "2020-01-01 00:00:00.0000005", "2020-01-01 00:00:00.", "2020-01-01 00:00:00,5", "2020-01-01 1:00:00", "2020-01-01T"}, nil},
		{"timestamp(3)", []string{"2020-01-01 23:59:59.9996"}, []string{"2020-01-01 23:59:59.999", "infinity"}},
		{"timestamptz", []string{"2020-01-01 00:00:00", "2020-01-01", "2020-01-01 00:00:00 EST", "2020-01-01 00:00:00+16"}, nil},
		{"varchar(2)", []string{"ab "}, []string{"a ", "éé"}},
		{"uuid", []string{"", "{00000000-0000-0000-0000-000000000001", "0000000000000000000000000000000g", "0000"}, []string{"{00000000-0000-0000-0000-000000000001}"}},
	} {
		exec(t, conn, "CREATE TABLE t%d (k %s) PARTITION BY HASH (k)", i, test.sql)
		column := readTree(t, conn, "t"+strconv.Itoa(i)).Keys[0]
		for want, values := range map[bool][]string{false: test.refused, true: test.decoded} {
			for _, value := range values {
				if got := column.Decode(new(catalog.Datum), append([]byte{}, value...), column.Type, false); got != want {
					t.Errorf("Decode of %q as %s = %t", value, test.sql, got)
				}
			}
		}
	}
}

func TestIndexAncestryFollowsEveryLevel(t *testing.T) {
	conn := testdb.New(t, `
		CREATE TABLE r (i int, n int, CONSTRAINT top UNIQUE (i)) PARTITION BY LIST (i);
		CREATE TABLE m PARTITION OF r FOR VALUES IN (1) PARTITION BY LIST (i);
		CREATE TABLE l (i int CONSTRAINT bottom UNIQUE, n int);
		CREATE INDEX own ON l (n);
		ALTER TABLE m ATTACH PARTITION l FOR VALUES IN (1)`).Connect(t)
	tree := readTree(t, conn, "r")
	leaf := tree.Leaf([]catalog.Datum{{Int: 1}})

	want := fmt.Sprint([]uint32{oidOf(t, conn, "m_i_key"), oidOf(t, conn, "top")})
	if got := fmt.Sprint(leaf.IndexAncestors(oidOf(t, conn, "bottom"))); got != want {
		t.Errorf("ancestors = %s, want %s", got, want)
	}
	if got := leaf.IndexAncestors(oidOf(t, conn, "own")); got != nil {
		t.Errorf("the leaf's own index has ancestors %v", got)
	}
	if name, ok := tree.Constraint(leaf, "top"); name != "bottom" || !ok {
		t.Errorf("Constraint(top) = %q, %t", name, ok)
	}
	if name, ok := tree.Constraint(leaf, "bottom"); ok {
		t.Errorf("Constraint(bottom) = %q, though the root has no such constraint", name)
	}
	row := []catalog.Datum{{Int: 1}}
	if allocations := testing.AllocsPerRun(100, func() { tree.Leaf(row) }); allocations > 0 {
		t.Errorf("Leaf allocates %v times", allocations)
	}
}
