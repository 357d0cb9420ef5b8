package loads

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
)

// keyType is a pair of column types. The parent holds only the listed values.
type keyType struct {
	name, prelude string
	parent, child string
	holds         string // SQL
	good, bad     string // as loaded
	sent          string // the type whose binary form is sent, if not the child's
	params        string
	set           string // a setting that poolers refuse at start-up
}

// loads sends the key as a literal, a parameter, text COPY and binary COPY.
func (k keyType) loads() []load {
	return []load{
		simple("INSERT INTO public.c VALUES (1, '{k}'), (2, NULL), (3, '{k}')"),
		extended("INSERT INTO public.c VALUES (4, $1), (5, $1)", "{k}"),
		func(key string) Step {
			return Copy("COPY public.c FROM STDIN CSV", fill("6,\"{k}\"\n7,\n8,\"{k}\"\n", strings.ReplaceAll(key, `"`, `""`)))
		},
		func(key string) Step {
			return func(r *Run) {
				bind := Bind("", key)
				bind.ResultFormatCodes = []int16{1}
				value := r.Aside().Run(Synced(Parse("", "SELECT $1::"+cmp.Or(k.sent, k.child)), bind, Execute())).Rows()[0]
				Copy("COPY public.c FROM STDIN BINARY", binaryFile(binaryRow(int4(9), []byte(value))))(r)
			}
		},
	}
}

func (k keyType) configured(steps ...Step) Step {
	if k.set == "" {
		return Steps(steps...)
	}
	return Steps(Query("SET "+k.set), Steps(steps...))
}

func (k keyType) setup() string {
	return fmt.Sprintf(`%s; CREATE TABLE p (id %s PRIMARY KEY); INSERT INTO p VALUES %s;
		CREATE TABLE c (id int, pid %s REFERENCES p)`, k.prelude, k.parent, k.holds, k.child)
}

func TestKeyTypes(t *testing.T) {
	t.Parallel()
	const (
		citext = "CREATE EXTENSION citext"
		id     = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1"
	)
	var cases []Case
	for _, k := range []keyType{
		{parent: "smallint", child: "smallint", holds: "(-32768)", good: "-32768", bad: "32767"},
		{parent: "bigint", child: "bigint", holds: "(-9223372036854775808)", good: "-9223372036854775808", bad: "9223372036854775807"},
		{parent: "bigint", child: "int", holds: "(-1), (4294967294)", good: "-1", bad: "-2"},
		{parent: "int", child: "bigint", holds: "(1)", good: "1", bad: "4294967297"},
		{parent: "smallint", child: "int", holds: "(1)", good: "1", bad: "65537"},
		{parent: "int", child: "smallint", holds: "(-1), (65534)", good: "-1", bad: "-2"},
		{parent: "uuid", child: "uuid", holds: "('" + id + "1')", good: id + "1", bad: id + "2"},
		{name: "in other spellings", parent: "uuid", child: "uuid", holds: "('" + id + "1')",
			good: "{" + strings.ToUpper(id) + "1}", bad: strings.ReplaceAll(id, "-", "") + "2"},

		{parent: "text", child: "text", holds: "('é')", good: "é", bad: "é "},
		{name: "with array syntax in the key", parent: "text", child: "text", holds: `('{"a\,b"}'), (' NULL')`, good: `{"a\,b"}`, bad: "NULL "},
		{name: "with an empty key", parent: "text", child: "text", holds: "('')", good: "", bad: " "},
		{parent: "text", child: "varchar", holds: "('a')", good: "a", bad: "A"},
		{parent: "varchar(3)", child: "text", holds: "('abc')", good: "abc", bad: "abcd"},
		{name: "cuts spaces", parent: "text", child: "varchar(3)", sent: "text", holds: "('ab '), ('cd   ')", good: "ab   ", bad: "cd   "},
		{name: "with two collations", parent: `text COLLATE "C"`, child: `text COLLATE "POSIX"`, sent: "text", holds: "('a')", good: "a", bad: "b"},
		{parent: "char(3)", child: "char(3)", sent: "text", holds: "('a')", good: "a ", bad: " a"},
		{parent: "char(2)", child: "char(5)", sent: "text", holds: "('ab')", good: "ab", bad: "abc"},
		{name: "loses its padding", parent: "text", child: "char(3)", sent: "text", holds: "('a  '), ('b')", good: "b  ", bad: "a  "},
		{name: "ignores padding", parent: "char(3)", child: "varchar", holds: "('a')", good: "a    ", bad: "b"},
		{parent: "char(3)", child: "text", holds: "('a')", good: "a ", bad: "b"},
		{name: "in another case, with no search_path", prelude: citext, parent: "citext", child: "citext", holds: "('Ada')",
			good: "aDA", bad: "Bob", params: "search_path="},
		{name: "heeds case", prelude: citext, parent: "text", child: "citext", holds: "('Ada')", good: "Ada", bad: "ada"},

		{parent: "numeric", child: "numeric", holds: "(1.5)", good: "1.500", bad: "1.51"},
		{name: "with NaN", parent: "numeric", child: "numeric", holds: "('NaN')", good: "NaN", bad: "0"},
		{parent: "numeric", child: "bigint", holds: "(1.0), (2.4)", good: "1", bad: "2"},
		{parent: "numeric(4,1)", child: "int", holds: "(1)", good: "1", bad: "100000"},
		{name: "rounds", parent: "numeric", child: "numeric(5,0)", sent: "numeric", holds: "(1.4), (3)", good: "2.5", bad: "1.4"},
		{name: "is not rounded for the parent", parent: "numeric(5,0)", child: "numeric", holds: "(1)", good: "1e0", bad: "1.4"},

		{parent: "date", child: "date", holds: "('2024-02-01')", good: "2024-02-01", bad: "infinity"},
		{name: "in day-first style", parent: "date", child: "date", sent: "date", holds: "('2024-02-13')", good: "13 Feb 2024", bad: "14 Feb 2024", params: "DateStyle=German"},
		{parent: "timestamp", child: "timestamp", holds: "('2024-01-01 10:00:00.000001')", good: "2024-01-01T10:00:00.000001", bad: "2024-01-01 10:00"},
		{name: "rounds", parent: "timestamp", child: "timestamp(0)", sent: "timestamp", holds: "('2024-01-01 10:00:00.4'), ('2024-01-01 10:00:02')",
			good: "2024-01-01 10:00:01.6", bad: "2024-01-01 10:00:00.4"},
		{parent: "timestamptz", child: "timestamptz", holds: "('2024-01-01 10:00+00')", good: "2024-01-01 12:00+02", bad: "2024-01-01 10:00+01", params: "TimeZone=Asia/Tokyo"},
		{name: "rounds", parent: "timestamptz", child: "timestamptz(1)", sent: "timestamptz", holds: "('2024-01-01 10:00:00.44Z'), ('2024-01-01 10:00:00.6Z')",
			good: "2024-01-01 10:00:00.55Z", bad: "2024-01-01 10:00:00.44Z"},

		{name: "rounds", parent: "time", child: "time(0)", sent: "time", holds: "('10:00:00.4'), ('10:00:02')", good: "10:00:01.6", bad: "10:00:00.4"},
		{name: "heeds the zone", parent: "timetz", child: "timetz(0)", sent: "timetz", holds: "('10:00+02')", good: "10:00:00.1+02", bad: "08:00+00"},
		{name: "in other units", parent: "interval", child: "interval", holds: "('1 day')", good: "24 hours", bad: "23 hours"},
		{parent: "interval", child: "time", holds: "('1 hour')", good: "01:00", bad: "02:00"},

		{name: "with zero bytes", parent: "bytea", child: "bytea", holds: `('\x00ff00')`, good: `\x00FF00`, bad: `\x00ff`},
		{name: "in escape format", parent: "bytea", child: "bytea", holds: `('\xc3a9005c')`, good: `é\000\\`, bad: `é\000`, set: "bytea_output = escape"},
		{name: "with an empty key", parent: "bytea", child: "bytea", holds: "('')", good: "", bad: `\x00`},
		{name: "in words", parent: "bool", child: "bool", holds: "(true)", good: "yes", bad: "off"},
		{name: "in hex", parent: "bit(4)", child: "bit(4)", holds: "('1010')", good: "xA", bad: "1011"},
		{parent: "varbit", child: "varbit(5)", holds: "('10')", good: "10", bad: "100"},
		{parent: "bit(2)", child: "varbit", holds: "('10')", good: "10", bad: "100"},
		{name: "with minus zero", parent: "float8", child: "float4", holds: "(0), (0.1)", good: "-0", bad: "0.1"},
		{parent: "float4", child: "float8", holds: "(0.5), (0.1)", good: "0.5", bad: "0.1"},
		{name: "with NaN", parent: "float8", child: "float8", holds: "('NaN'), (0.3)", good: "nan", bad: "0.30000000000000004", set: "extra_float_digits = 0"},
		{parent: "float8", child: "numeric", holds: "(0.1)", good: "0.10000000000000000001", bad: "0.2"},
		{name: "heeds the mask", parent: "inet", child: "inet", holds: "('192.0.2.1')", good: "192.0.2.1/32", bad: "192.0.2.1/24"},
		{parent: "cidr", child: "inet", holds: "('192.0.2.0/24')", good: "192.0.2.0/24", bad: "192.0.2.1/24"},
		{name: "abbreviated", parent: "inet", child: "cidr", holds: "('192.0.2.0/24')", good: "192.0.2", bad: "192.0.2.0"},
		{parent: "macaddr", child: "macaddr", holds: "('08:00:2b:01:02:03')", good: "0800.2B01.0203", bad: "08:00:2b:01:02:04"},
		{parent: "macaddr8", child: "macaddr", holds: "('08:00:2b:ff:fe:01:02:03')", good: "08002b010203", bad: "08002b010204"},
		{parent: "macaddr8", child: "macaddr8", holds: "('08:00:2b:ff:fe:01:02:03')", good: "08002b010203", bad: "08002b0102030405"},

		{prelude: "CREATE DOMAIN id AS int CHECK (VALUE > 0)", parent: "id", child: "id", holds: "(1)", good: "1", bad: "2"},
		{prelude: "CREATE DOMAIN small AS int CHECK (VALUE < 5)", parent: "small", child: "bigint", holds: "(1)", good: "1", bad: "7"},
		{name: "rounds", prelude: "CREATE DOMAIN whole AS numeric(5,0); CREATE DOMAIN count AS whole", parent: "numeric", child: "count", sent: "numeric",
			holds: "(1.4), (3)", good: "2.5", bad: "1.4"},
		{prelude: citext + "; CREATE DOMAIN email AS citext", parent: "email", child: "email", holds: "('A@b')", good: "a@B", bad: "a@c"},
	} {
		c := keyedCase(strings.TrimSpace(fmt.Sprintf("%s child of %s %s", k.child, k.parent, k.name)), k.setup(), k.good, k.bad, k.loads()...)
		c.Params, c.Script = k.params, k.configured(c.Script)
		cases = append(cases, c)
		if k.name != "" || k.prelude != "" {
			// An update trigger keeps rows from being handed back, so the proxy prints the key itself.
			c.Name, c.Tolerate = c.Name+", in a composed error", withoutSourceLine
			c.Setup += ";" + audit + "CREATE TRIGGER t BEFORE UPDATE ON c FOR EACH ROW EXECUTE FUNCTION audit()"
			c.Script, c.Errors, c.Want = k.configured(k.loads()[0](k.bad), k.loads()[2](k.bad)), times(2, orphan), Batched
			cases = append(cases, c)
		}
	}
	CompareAll(t, cases)
}

// The proxy may take these or leave them, but their equality is not that of their bytes.
func TestUnusualKeyTypes(t *testing.T) {
	t.Parallel()
	var cases []Case
	for _, k := range []keyType{
		{parent: "interval", child: "interval year", holds: "('0'), ('2 years')", good: "2 years", bad: "1 year"},
		{parent: "jsonb", child: "jsonb", holds: "('1.0')", good: "1", bad: "2"},
		{parent: "int[]", child: "int[]", holds: "('{1,2}')", good: "{1,2}", bad: "{2,1}"},
		{parent: "timestamp", child: "date", holds: "('2024-01-01'), ('2024-01-02 10:00')", good: "2024-01-01", bad: "2024-01-02"},
		{parent: "date", child: "timestamp", holds: "('2024-01-01')", good: "2024-01-01", bad: "2024-01-01 10:00"},
		{parent: "timestamptz", child: "timestamp", holds: "('2024-01-01 00:00Z')", good: "2024-01-01 09:00", bad: "2024-01-01 00:00", params: "TimeZone=Asia/Tokyo"},
		{parent: "text", child: "name", holds: "('a')", good: "a", bad: "b"},
	} {
		var steps []Step
		for _, l := range k.loads() {
			steps = append(steps, l(k.bad), l(k.good))
		}
		c := Case{Name: k.child + " child of " + k.parent, Setup: k.setup(), Params: k.params, Script: Steps(steps...), Errors: times(4, orphan)}
		if k.parent == "jsonb" || k.parent == "interval" {
			c.Want = Declined("key_type")
		}
		cases = append(cases, c)
	}
	cases = append(cases, since(t, 18, Case{Name: "a temporal key", Errors: orphan, Want: Declined("key_type"), Setup: `
		CREATE TABLE p (id int4range, during int4range, PRIMARY KEY (id, during WITHOUT OVERLAPS));
		INSERT INTO p VALUES ('[1,2)', '[0,5)'), ('[1,2)', '[5,9)');
		CREATE TABLE c (pid int4range, during int4range, FOREIGN KEY (pid, PERIOD during) REFERENCES p)`,
		Script: Query("INSERT INTO c VALUES ('[1,2)', '[3,7)'), ('[1,2)', '[0,5)')", "INSERT INTO c VALUES ('[1,2)', '[3,10)'), ('[1,2)', '[0,5)')")})...)
	CompareAll(t, cases)
}

func TestKeysThatCopyReadsInItsOwnWay(t *testing.T) {
	t.Parallel()
	const pairs = `CREATE TABLE p (a bytea, b bytea, PRIMARY KEY (a, b)); INSERT INTO p VALUES ('\x00', '\x0001');
		CREATE TABLE c (a bytea, b bytea, FOREIGN KEY (a, b) REFERENCES p)`
	years := keyType{parent: "interval", child: "interval year", holds: "('0'), ('3 years')"}
	CompareAll(t, []Case{
		keyedCase("bytea with COPY's escapes", pairs, `\\x00`+"\t"+`\\000\\001`, `\\x0000`+"\t"+`\\x01`, copied("COPY c FROM STDIN", "{k}\n")),
		declined("key_type", "a bare number of years", years.setup(), copied("COPY c FROM STDIN", "1\t{k}\n")),
	})
}

func TestNondeterministicCollation(t *testing.T) {
	t.Parallel()
	const collation = `CREATE COLLATION caseless (PROVIDER = icu, LOCALE = '@colStrength=secondary', DETERMINISTIC = false)`
	if probe := RunDirect(t, Case{Script: Query(collation)}); len(probe.Replies.Errors()) > 0 {
		t.Skip("this build of PostgreSQL has no ICU")
	}
	k := keyType{prelude: collation, parent: "text COLLATE caseless", child: "text COLLATE caseless", sent: "text", holds: "('Ada'), ('Eve')"}
	Compare(t, keyedCase("", k.setup(), "aDA", "Bob", append(k.loads(), simple("INSERT INTO c VALUES (1, 'ada'), (2, 'ADA'), (3, '{k}')"))...))
}

func TestEncodings(t *testing.T) {
	t.Parallel()
	oldStringErrors := times(2, orphan)
	if major(t) >= 19 {
		oldStringErrors = AnyErrors // the setting is refused
	}
	const setup = `
		CREATE TABLE p (id text PRIMARY KEY); INSERT INTO p VALUES ('é'), ('表'), ('表t'), ('Ã¨'), ('ü');
		CREATE TABLE c (pid text REFERENCES p, note text);`
	in := func(encoding, name, good, bad string, want Outcome, loads ...load) Case {
		var steps []Step
		for _, l := range loads {
			steps = append(steps, l(bad), l(good))
		}
		return Case{Name: name, Setup: setup, Params: "client_encoding=" + encoding, Script: Steps(steps...), Errors: times(len(loads), orphan), Want: want}
	}
	insert, text := simple("INSERT INTO c VALUES ('{k}', 'a'), (NULL, 'b') RETURNING pid"), copied("COPY c FROM STDIN", "{k}\ta\n")
	CompareAll(t, []Case{
		// The bad key's bytes, read as UTF-8, are a key that the parent has.
		in("LATIN1", "LATIN1 keys", "\xe9", "\xc3\xbc", nil, insert, text),
		in("UTF8", "the ENCODING option", "\xe9", "\xc3\xbc", nil, copied("COPY c FROM STDIN (ENCODING 'LATIN1')", "{k}\ta\n")),
		// Escapes spell bytes of the server's encoding: the bad key is è, not the Ã¨ that the parent has.
		in("LATIN1", "escaped bytes under LATIN1", `\303\274`, `\303\250`, nil, text),
		in("SJIS", "SJIS whose second byte is a backslash", "\x95\x5ct", "\x95\x5cn", Declined("encoding"), insert, text),
		in("UTF8", "SJIS by the ENCODING option", "\x95\x5c", "\x83\x5c", Native, copied("COPY c FROM STDIN (ENCODING 'SJIS')", "{k}\ta\n")),
		in("UTF8", "SJIS set in mid-connection", "\x95\x5c", "\x83\x5c", Declined("encoding"),
			func(key string) Step { return Steps(Query("SET client_encoding = SJIS"), text(key)) }),
		{Name: "integer keys beside LATIN1 text", Setup: noted, Params: "client_encoding=LATIN1", Errors: orphan,
			Script: Steps(Copy("COPY c FROM STDIN", "\xe9\t9\t\xe9\n"), Copy("COPY c FROM STDIN", "\xe9\t1\t\xe9\n"))},
		{Name: "names that LATIN1 cannot spell", Params: "client_encoding=LATIN1", Script: Steps(insertKey("3"), copyKey("3")), Setup: `
			CREATE TABLE "表" ("鍵" int PRIMARY KEY); INSERT INTO "表" VALUES (1), (3);
			CREATE TABLE c (id int, pid int REFERENCES "表")`},
		{Name: "backslashes with standard_conforming_strings off", Setup: noted + sideTable, Errors: oldStringErrors, Script: Query(
			"SET standard_conforming_strings = off",
			`INSERT INTO c VALUES ('\'', 1, 'a'), ('b', 2, '\\')`,
			`INSERT INTO c VALUES ('\'', innocent(1), '\''), ('b', 2, 'c')`,
			`INSERT INTO c VALUES ('\' --', 9, 'a'), ('b', 2, 'c')`)},
	})
}
