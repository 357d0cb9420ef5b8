package loads

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

// noted has free text on both sides of the key, where a careless reader loses its place.
const noted = parent + `CREATE TABLE c (before text, pid int REFERENCES p, after text);`

// everyChunking sends the data whole, a byte at a time inside BEGIN, and in odd
// pieces by the extended protocol.
func everyChunking(sql string, data func(key string) string) []load {
	return []load{
		func(key string) Step { return Copy(sql, data(key)) },
		inTransaction(func(key string) Step { return Copy(sql, Chunks(data(key), 1)...) }),
		func(key string) Step { return ExtendedCopy(sql, Chunks(data(key), 7)...) },
	}
}

func TestCopyFormats(t *testing.T) {
	t.Parallel()
	var cases []Case
	for _, c := range []struct{ name, sql, data string }{
		{"text", "COPY c FROM STDIN", "a\t1\tb\n\\N\t\\N\t\\N\nc\t{k}\td\n"},
		{"text with escapes", "COPY c FROM STDIN", "a\\\t9\\\n\t\\061\t\\\\\n\\\\.\t\\x3{k}\t\\N\n"},
		{"text with CRLF", "COPY c FROM STDIN", "a\t1\tb\r\nc\t{k}\td\r\n"},
		{"text with CR", "COPY c FROM STDIN", "a\t1\tb\rc\t{k}\td\r"},
		{"text without a last newline", "COPY c (before, pid) FROM STDIN", "a\t1\nc\t{k}"},
		{"text ended in band, as dumps do", "COPY public.c (before, pid, after) FROM stdin;", "a\t{k}\tb\n\\.\n"},
		{"text with rows after the end mark", "COPY c FROM STDIN", "a\t{k}\tb\n\\.\nz\t8\tz\n"},
		{"text with delimiter and null", "COPY c FROM STDIN (DELIMITER '|', NULL '8')", "a|8|b\nc\t|{k}|\n"},
		{"text in the old syntax", "COPY c FROM STDIN WITH DELIMITER AS ';' NULL AS ''", "a;;b\nc;{k};d\n"},
		{"text in the oldest syntax", "COPY c FROM STDIN USING DELIMITERS ','", "a,1,b\nc,{k},d\n"},
		{"columns in another order", `copy /* c */ "c" ("after", BEFORE, "pid") from stdin -- end`, "8\t8\t1\n8\t8\t{k}\n"},
		{"csv", "COPY c FROM STDIN (FORMAT csv)", "a,1,b\n,,\n\"x,8,\n\"\"y\",\"{k}\",z\n"},
		{"csv with a header", "COPY c FROM STDIN WITH (FORMAT 'csv', HEADER true)", "\"h\n\",8,h\na,{k},b\n"},
		{"csv with HEADER false", "COPY c FROM STDIN (FORMAT csv, HEADER false)", "a,{k},b\na,1,b\n"},
		{"csv with HEADER 0", "COPY c FROM STDIN (FORMAT csv, HEADER 0)", "a,{k},b\na,1,b\n"},
		{"csv with CRLF", "COPY c FROM STDIN CSV", "\"a\r\n\",1,b\r\nc,{k},d\r\n"},
		{"csv with quotes in mid-field", "COPY c FROM STDIN CSV", "a\",8,\"b,\"\"{k},c\n"},
		{"csv with quote and escape", `COPY c FROM STDIN (FORMAT csv, QUOTE '''', ESCAPE E'\\', DELIMITER E'\t')`, "'a\\'\t8\t'\t'{k}'\t\"\n"},
		{"csv in the old syntax", `COPY c FROM STDIN DELIMITER ';' CSV HEADER QUOTE AS '|' ESCAPE AS '!'`, "h;8;h\n|a!|;8;|;{k};b\n"},
		{"csv with FORCE_NULL", "COPY c FROM STDIN (FORMAT csv, NULL '8', FORCE_NULL (pid))", "a,\"8\",b\na,{k},b\n"},
		{"csv with FORCE NOT NULL", "COPY c FROM STDIN CSV FORCE NOT NULL before, after", ",1,\n,{k},\n"},
	} {
		cases = append(cases, accelerated(c.name, noted, everyChunking(c.sql, func(key string) string { return fill(c.data, key) })...))
	}

	rows := func(key string) string {
		return binaryRow([]byte("a\n\\.\n"), int4(1), nil) + binaryRow(nil, nil, []byte{}) + binaryRow([]byte("b"), int4(key), []byte("c"))
	}
	file := func(key string) string { return binaryFile(rows(key)) }
	CompareAll(t, append(cases,
		accelerated("binary", noted, everyChunking("COPY c FROM STDIN (FORMAT binary)", file)...),
		accelerated("binary in the old syntax", noted, everyChunking("COPY c FROM STDIN BINARY", file)...),
		accelerated("binary in the oldest syntax", noted, everyChunking("COPY BINARY c FROM STDIN", file)...),
		accelerated("binary without a trailer", noted, everyChunking("COPY c FROM STDIN BINARY",
			func(key string) string { return binaryHeader + rows(key) })...),
		accelerated("binary with a header extension", noted, everyChunking("COPY c FROM STDIN BINARY",
			func(key string) string { return binaryHeader[:15] + "\x00\x00\x00\x03abc" + rows(key) + "\xff\xff" })...),
	))
}

func TestCopyChecksTheStoredKey(t *testing.T) {
	t.Parallel()
	const textKey = `
		CREATE TABLE p (id text PRIMARY KEY); INSERT INTO p VALUES ('a');
		CREATE TABLE c (id int, pid text REFERENCES p);`
	const oneColumn = `
		CREATE TABLE p (id text PRIMARY KEY); INSERT INTO p VALUES ('a');
		CREATE TABLE c (pid text REFERENCES p);`
	spelled := func(spelling string) Case {
		return Case{Name: "an integer spelled " + spelling, Setup: family, Errors: AnyErrors,
			Script: Steps(copyKey(fill(spelling, "9")), copyKey(fill(spelling, "2")))}
	}
	CompareAll(t, slices.Concat([]Case{
		keyedCase("sign and spaces", family, " +2 ", " +9 ", copyKey),
		keyedCase("leading zeros", family, "0003", "010", copyKey),
		spelled("0x{k}"), spelled("0_{k}"), spelled("0b1{k}"), spelled("{k}.0"), spelled(`\t{k}\n`),
		{Name: "FORCE_NOT_NULL makes an empty key", Setup: textKey, Errors: orphan, Want: Batched,
			Script: Copy("COPY c FROM STDIN (FORMAT csv, FORCE_NOT_NULL (pid))", "1,a\n2,\n")},
		{Name: "a quoted empty key is not NULL", Setup: textKey, Errors: orphan, Want: Batched,
			Script: Copy("COPY c FROM STDIN CSV", "1,\n2,\"\"\n")},
		{Name: "a lone end mark in csv", Setup: oneColumn, Errors: AnyErrors, Want: Batched,
			Script: Copy("COPY c FROM STDIN CSV", "a\n\\.\nb\n")},
		{Name: "a quoted end mark in csv", Setup: oneColumn, Errors: orphan, Want: Batched,
			Script: Copy("COPY c FROM STDIN CSV", "a\n\"\\.\"\na\n")},
		{Name: "an end mark in mid-line", Setup: oneColumn, Errors: AnyErrors,
			Script: Steps(Copy("COPY c FROM STDIN", "a\nb\\.\n"), Copy("COPY c FROM STDIN", "a\na\\.\nb\n"))},
		{Name: "an end mark inside csv quotes", Setup: noted, Errors: AnyErrors,
			Script: Copy("COPY c FROM STDIN CSV", "a,1,b\n\"x\n\\.\ny\",9,z\n")},
		{Name: "a key left to its default", Errors: orphan, Want: Declined("copy_columns"),
			Setup:  parent + `CREATE TABLE c (id int, pid int DEFAULT 9 REFERENCES p)`,
			Script: Copy("COPY c (id) FROM STDIN", "1\n2\n")},
		passes("a generated key", parent+`CREATE TABLE c (id int, pid int GENERATED ALWAYS AS (id - 0) STORED REFERENCES p)`,
			copied("COPY c FROM STDIN", "1\n{k}\n")),
		accelerated("dropped and generated columns take no field", parent+`
			CREATE TABLE c (gone int, twice int GENERATED ALWAYS AS (id * 2) STORED, pid int REFERENCES p, id int);
			ALTER TABLE c DROP gone`, copied("COPY c FROM STDIN", "1\t8\n{k}\t1\n")),
		{Name: "WHERE drops the bad row", Setup: family, Errors: orphan, Want: Declined("copy_option"),
			Script: Steps(Copy("COPY c FROM STDIN WHERE id < 2", "1\t1\n2\t9\n"), Copy("COPY c FROM STDIN WHERE id > 1", "1\t1\n2\t9\n"))},
		{Name: "WHERE calls a function", Setup: family + sideTable, Errors: orphan,
			Script: Copy("COPY c FROM STDIN WHERE innocent(id) > 0", "1\t1\n")},
		{Name: "an orphan from before the key, in the same transaction", Setup: parent + `CREATE TABLE c (id int, pid int)`,
			Script: Steps(Query("BEGIN", "INSERT INTO c VALUES (0, 7)", "ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES p NOT VALID"),
				copyKey("\\t3"), Query("COMMIT"))},
		{Name: "earlier rows of the transaction and old orphans", Errors: orphan,
			Setup: parent + `CREATE TABLE c (id int, pid int); INSERT INTO c VALUES (0, 7);
				ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES p NOT VALID`,
			Script: Steps(Query("BEGIN", "UPDATE c SET id = -1"), copyKey("\\x33"), Query("SAVEPOINT s"), copyKey("+9"),
				Query("ROLLBACK TO s"), copyKey("2"), Query("COMMIT"))},
	}, since(t, 15,
		accelerated("HEADER in text format", family, copied("COPY c FROM STDIN (HEADER)", "8\t8\n1\t{k}\n")),
		passes("HEADER MATCH", family, copied("COPY c FROM STDIN (FORMAT csv, HEADER MATCH)", "id,pid\n1,{k}\n")),
	), since(t, 16,
		Case{Name: "the DEFAULT marker", Errors: orphan, Want: Declined("copy_option"),
			Setup:  parent + `CREATE TABLE c (id int, pid int DEFAULT 9 REFERENCES p)`,
			Script: Copy("COPY c FROM STDIN (DEFAULT '1')", "5\t1\n")},
	), since(t, 17,
		Case{Name: "FORCE_NOT_NULL of every column", Setup: textKey, Errors: orphan,
			Script: Copy("COPY c FROM STDIN (FORMAT csv, FORCE_NOT_NULL *)", "1,a\n2,\n")},
	)))
}

func TestCopyFailures(t *testing.T) {
	t.Parallel()
	refused := func(name, errors string, step Step) Case {
		return Case{Name: name, Setup: uniqueFamily, Errors: times(2, errors), Script: Steps(
			step, Query("BEGIN"), step, Query("ROLLBACK"), Expect("the next load", Accelerated, copyKey("3")))}
	}
	const sql = "COPY c FROM STDIN"
	CompareAll(t, []Case{
		refused("a malformed key", "22P02", Copy(sql, "1\t1\n2\tx\n")),
		refused("a key out of range", "22003", Copy(sql, "1\t99999999999\n")),
		refused("a missing column", "22P04", Copy(sql, "1\t1\n2\n")),
		refused("an extra column", "22P04", ExtendedCopy(sql, "1\t1\t1\n")),
		refused("a duplicate after a bad key", "23505", Copy(sql, "1\t9\n1\t1\n")),
		refused("an open quote", "22P04", Copy(sql+" CSV", "1,\"1\n")),
		refused("invalid UTF-8", "22021", Copy(sql, "1\t\xff\n")),
		refused("a binary key of the wrong length", "22P03", Copy(sql+" BINARY", binaryFile(binaryRow(int4(1), []byte("12345"))))),
		refused("a wrong binary signature", "22P04", Copy(sql+" BINARY", "1\t1\n")),
		refused("an unknown option", "42601", Query(sql+" (SPEED high)")),
		refused("an unknown column", "42703", ExtendedCopy("COPY c (pid, nope) FROM STDIN", "1\t1\n")),
		refused("a column named twice", "42701", Query("COPY c (pid, pid) FROM STDIN")),
		refused("an unknown table", "42P01", Copy("COPY nope FROM STDIN", "1\t1\n")),
		refused("CopyFail", "57014", Steps(Send(Q(sql)), Await(CopyIn),
			Send(CopyData("1\t1\n")...), Send(&pgproto3.CopyFail{Message: "changed my mind"}), Await(Ready))),
		refused("row 2 fails and 10 MB follow", "22P02",
			Copy(sql, append([]string{"1\t1\nx\t1\n"}, Chunks(strings.Repeat("7\t1\n", 10<<18), 1<<16)...)...)),
		refused("the error comes before the client has finished", "22P02", Steps(Send(Q(sql)), Await(CopyIn),
			Send(CopyData("x\t1\n")...), Await(Ready), Send(CopyData("2\t1\n")...), Send(&pgproto3.CopyDone{}))),
		refused("an early error by the extended protocol", "22P02", Steps(Send(Statement(sql)...), Send(&pgproto3.Sync{}), Await(CopyIn),
			Send(CopyData("x\t1\n")...), Await(Error), Send(CopyData("2\t1\n")...), Synced(&pgproto3.CopyDone{}))),
	})
}

func TestCopyOnTheWire(t *testing.T) {
	t.Parallel()
	const sql = "COPY c FROM STDIN"
	data := func(key string) []Message {
		return append(CopyData("1\t1\n", "", "2\t"+key+"\n"), &pgproto3.CopyDone{})
	}
	CompareAll(t, []Case{
		accelerated("data sent before CopyInResponse", family, func(key string) Step {
			return Steps(Send(append([]Message{Q(sql)}, data(key)...)...), Await(Ready))
		}),
		accelerated("the extended protocol with no first Sync", family, func(key string) Step {
			return Steps(Flushed(CopyIn, Statement(sql)...), Synced(data(key)...))
		}),
		accelerated("the extended protocol in one piece", family, func(key string) Step {
			return Synced(slices.Concat(Statement(sql), []Message{&pgproto3.Sync{}}, data(key))...)
		}),
		accelerated("the extended protocol inside BEGIN", family, inTransaction(func(key string) Step {
			return ExtendedCopy(sql, "1\t"+key+"\n")
		})),
		accelerated("Flush and Sync amid the data", family, func(key string) Step {
			return Steps(Send(Q(sql)), Await(CopyIn), Send(&pgproto3.Flush{}, &pgproto3.Sync{}), Send(data(key)...), Await(Ready))
		}),
		accelerated("after a Parse and Flush, as asyncpg sends it", family, func(key string) Step {
			return Steps(Flushed(RowDescription, Parse("", "SELECT id, pid FROM c LIMIT 1"), DescribeStatement("")),
				Send(Q(sql)), Await(CopyIn), Send(data(key)...), Await(Ready))
		}),
		accelerated("the next Query follows CopyDone at once", family, func(key string) Step {
			return Steps(Send(slices.Concat([]Message{Q(sql)}, data(key), []Message{Q("SELECT count(*) FROM c")})...), Await(Ready, Ready))
		}),
		{Name: "no rows", Setup: family, Want: Native, Script: Steps(Copy(sql), Copy(sql+" BINARY", binaryFile()))},
		{Name: "only NULL keys", Setup: family, Want: Native, Script: Copy(sql, "1\t\\N\n")},
		{Name: "COPY TO", Setup: family, Script: Steps(copyKey("3"), Query("COPY c TO STDOUT", "COPY (SELECT * FROM c) TO STDOUT CSV"))},
		{Name: "COPY TO of an INSERT", Setup: family, Errors: orphan, Want: Native,
			Script: Query("COPY (INSERT INTO c VALUES (1, 1), (2, 9) RETURNING id) TO STDOUT")},
		{Name: "a Parse amid the data", Setup: family, Errors: AnyErrors,
			Script: Steps(Send(Q(sql)), Await(CopyIn), Send(CopyData("1\t9\n")[0], Parse("", "SELECT 1")), Await(Ready))},
		{Name: "the client leaves amid the data", Setup: family,
			Script: Steps(Send(Q(sql)), Await(CopyIn), Send(CopyData("1\t1\n2\t9\n")...), hangUp)},
		keyedCase("more keys than one lookup takes", `
			CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p SELECT generate_series(1, 40000);
			CREATE TABLE c (pid int REFERENCES p)`, "40000", "40001",
			func(key string) Step { return Copy(sql, Chunks(key+"\n"+lines(39999, "%d", "\n"), 8191)...) }),
	})
}

// hangUp drops the connection and waits for its backend to end.
func hangUp(r *Run) {
	r.AwaitSent()
	r.Close()
	r.Receive()
	Eventually(r.T, "the backend to end", func() bool {
		return r.Aside().MustQuery(`SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND backend_type = 'client backend'`).Rows()[0] == "1"
	})
}

func TestALateCopyDoneDoesNotSpoilTheNextLoad(t *testing.T) {
	t.Parallel()
	if Pooled() {
		t.Skip("a pooler may wait for the CopyDone")
	}
	Compare(t, Case{Setup: family, Errors: "22P02", Want: Accelerated, Script: Steps(
		Send(Q("COPY c FROM STDIN")), Await(CopyIn), Send(CopyData("x\t1\n")...), Await(Ready), Send(&pgproto3.CopyDone{}), copyKey("3"))})
}
