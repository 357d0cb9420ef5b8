package loads

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

const large = 14_000

var defaultFlags = []string{}

func listed(n int) Step { return Query("INSERT INTO c VALUES " + lines(n, "(%d, 1)", ", ")) }
func selected(n int) Step {
	return Extended("INSERT INTO c SELECT g, 1 FROM generate_series(1, $1::int) g", n)
}
func copyData(n int) []string { return Chunks(lines(n, "%d\t1", "\n")+"\n", 8192) }
func copies(n int) Step       { return Copy("COPY c FROM STDIN", copyData(n)...) }
func rowsPiped(n int) Step {
	return Steps(prepareRow(oneRow), Synced(rowByRow(bound, slices.Repeat([]string{"1"}, n)...)...))
}

func TestAFloorThatIsSet(t *testing.T) {
	t.Parallel()
	floor := func(name string, of func(n int) Step) Case {
		return Case{Name: name, Setup: family, Flags: []string{"--min-rows", "100"}, Script: Steps(
			Expect("99 rows", Native, of(99)), Expect("100 rows", Accelerated, of(100)))}
	}
	CompareAll(t, []Case{
		floor("VALUES", listed), floor("SELECT", selected), floor("COPY", copies),
		declined("too_large", "deep nesting", family, simple("INSERT INTO c VALUES (1, 1), (2, "+strings.Repeat("(", 300)+"{k}"+strings.Repeat(")", 300)+")")),
	})
}

func TestDefaultFlagsJudgeAFirstRun(t *testing.T) {
	t.Parallel()
	const filled = family + "INSERT INTO c SELECT g, 1 FROM generate_series(1, 20000) g; ALTER TABLE c ADD PRIMARY KEY (id); ANALYZE c; CREATE TABLE staged AS SELECT 0 id, 1 pid;"
	first := func(name, setup string, want Outcome, steps ...Step) Case {
		return Case{Name: name, Setup: setup, Flags: defaultFlags, Want: want, Script: Steps(steps...)}
	}
	noFacts := Query("SELECT seq_scan + idx_scan FROM pg_stat_xact_sys_tables WHERE relname = 'pg_policy'")
	var cases []Case
	for name, of := range map[string]func(int) Step{"VALUES": listed, "SELECT": selected, "COPY": copies, "pipeline": rowsPiped} {
		cases = append(cases, first("large "+name, family, Batched, of(large)), first("large "+name+" in a block", family, Batched, Query("BEGIN"), of(large), Query("END")),
			first("small "+name, family, Native, Query("BEGIN"), of(50), noFacts, Query("END")),
			first("keyless "+name, "CREATE TABLE c (id int, pid int)", Declined("no_foreign_keys"), Query("BEGIN"), of(large), noFacts, Query("END")))
	}
	CompareAll(t, append(cases,
		first("an UPDATE by equality", filled, Accelerated, Query("UPDATE c SET pid = 2 WHERE pid = 1")),
		first("an UPDATE of one row", filled, Native, Query("BEGIN"), Extended("UPDATE c SET pid = 2 WHERE id = $1", 7), noFacts, Query("END")),
		first("a source that was never analysed", filled, Native, Query("BEGIN", "INSERT INTO c TABLE staged"), noFacts, Query("END")),
		first("a chain of window functions", family, Accelerated, Query("INSERT INTO c SELECT a, 1 FROM "+
			strings.Repeat("(SELECT CASE WHEN a IS NULL THEN lag(a) OVER () WHEN a < 0 THEN -a ELSE a END a FROM ", 9)+"generate_series(1, 14000) a"+strings.Repeat(") s", 9))),
		first("a block, beside a foreign table", family+"CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w; CREATE FOREIGN TABLE f () SERVER s",
			Native, Query("BEGIN"), selected(large), Query("END")),
		first("a statement that returns rows", family, Batched, Extended("INSERT INTO c SELECT g, 1 FROM generate_series(1, 20000) g RETURNING id")),
		first("a script", family, Batched, Query("SELECT 1; INSERT INTO c SELECT g, 1 FROM generate_series(1, 20000) g; SELECT 2")),
		first("too few rows to pay for the facts", family, Declined("little_gain"), listed(600)),
		first("a large COPY after small ones", family, Batched, copies(3), copies(3), copies(large)),
	))
}

func TestAHeldCopyLooksTheSame(t *testing.T) {
	t.Parallel()
	const counted = `CREATE TABLE fired (n serial); CREATE FUNCTION count_it() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO fired DEFAULT VALUES; RETURN NULL; END';`
	var cases []Case
	for size, n := range map[string]int{"small": 5, "large": large} {
		want, data := Native, copyData(n)
		if n == large {
			want = Batched
		}
		held := func(name, setup, errors string, want Outcome, steps ...Step) {
			after := Query("SELECT count(*) FROM c", "SELECT count(*) FROM pg_cursors")
			if !Pooled() { // a pooler keeps every statement prepared
				after = Steps(after, Query("SELECT count(*) FROM pg_prepared_statements"))
			}
			cases = append(cases, Case{Name: size + ", " + name, Setup: setup, Flags: defaultFlags, Errors: errors, Want: want, Script: Steps(Steps(steps...), after)})
		}
		ending := func(last ...Message) Step {
			return Steps(Send(Q("COPY c FROM STDIN")), Await('G'), Send(CopyData(data...)...), Send(last...), Await('Z'))
		}
		row := binaryRow([]byte{0, 0, 0, 1}, []byte{0, 0, 0, 1})
		held("binary", family, "", want, Copy("COPY c FROM STDIN (FORMAT binary)", Chunks(binaryFile(slices.Repeat([]string{row}, n)...), 8192)...))
		held("a header", family, "", want, Copy("COPY c FROM STDIN (FORMAT csv, HEADER, DELIMITER '\t')", append([]string{"id\tpid\n"}, data...)...))
		held("frozen", family, "", want, Query("BEGIN", "TRUNCATE c"), Copy("COPY c FROM STDIN (FREEZE)", data...), Query("END"))
		held("an orphan", family, orphan, nil, Copy("COPY c FROM STDIN", append(data, "0\t9\n")...))
		held("bad data", family, "22P02", nil, Copy("COPY c FROM STDIN", append(data, "x\t1\n")...))
		held("an orphan at the commit", parent+"CREATE TABLE c (id int, pid int REFERENCES p INITIALLY DEFERRED)", orphan, nil, Copy("COPY c FROM STDIN", append(data, "0\t9\n")...))
		held("CopyFail", family, "57014", nil, ending(&pgproto3.CopyFail{Message: "no"}))
		held("a Sync and a Flush in the data", family, "", want, ending(&pgproto3.Sync{}, &pgproto3.Flush{}, &pgproto3.CopyDone{}))
		held("a missing column", family, "42703", Native, Query("COPY c (nothing) FROM STDIN"))
		long := strings.Repeat("x", 70)
		held("a notice before the data", family+"ALTER TABLE c RENAME id TO "+long, "", nil, Copy("COPY c ("+long+", pid) FROM STDIN", data...))
		held("a row trigger", family+counted+"CREATE TRIGGER t AFTER INSERT ON c FOR EACH ROW WHEN (new.id = 1) EXECUTE FUNCTION count_it()", "", Native, copies(n))
		held("a deferred trigger logs the Query", family+`CREATE TABLE log (q text NOT NULL); CREATE VIEW v AS SELECT current_query();
			CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log TABLE v; RETURN NULL; END';
			CREATE CONSTRAINT TRIGGER t AFTER INSERT ON c INITIALLY DEFERRED FOR EACH ROW WHEN (new.id = 1) EXECUTE FUNCTION log()`, "", Native, copies(n))
		held("a statement trigger", family+counted+"CREATE TRIGGER t BEFORE INSERT ON c EXECUTE FUNCTION count_it()", "", Native, copies(n))
		if testdb.Server(t).Major >= 15 {
			held("HEADER MATCH", family, "", nil, Copy("COPY c FROM STDIN (HEADER MATCH)", append([]string{"id\tpid\n"}, data...)...))
			held("HEADER MATCH with an escape", family, "", nil, Copy(`COPY c FROM STDIN (HEADER E'm\x61tch')`, append([]string{"id\tpid\n"}, data...)...))
		}
	}
	CompareAll(t, cases)
}

func TestAnEstimateLeavesNoTrace(t *testing.T) {
	t.Parallel()
	const planned = family + `CREATE SEQUENCE s;
		CREATE FUNCTION tally() RETURNS text LANGUAGE sql AS $$SELECT set_config('my.count', concat(current_setting('my.count', true), 'x'), false)$$;
		CREATE FUNCTION next() RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RAISE NOTICE 'planning'; PERFORM tally(); RETURN nextval('s'); END$$`
	const remembering = family + `CREATE FUNCTION tenant() RETURNS text STABLE LANGUAGE plpgsql AS $$BEGIN
		RETURN coalesce(current_setting('my.tenant', true), set_config('my.tenant', '1', false)); END$$`
	const load, after = "INSERT INTO c SELECT next(), 1", "SELECT nextval('s'), current_setting('my.count'), current_setting('transaction_read_only')"
	estimated := func(name, errors string, steps ...Step) Case {
		return Case{Name: name, Setup: planned, Flags: defaultFlags, Errors: errors, Script: Steps(steps...)}
	}
	CompareAll(t, []Case{
		estimated("a Query", "", Query(load, after)),
		estimated("a Bind", "", Extended(load), Query(after)),
		{Name: "a setting that is made once", Setup: remembering, Flags: defaultFlags, Script: Query("INSERT INTO c SELECT 1, id FROM p WHERE id::text = tenant()")},
		{Name: "planning that a cached plan would spare", Flags: defaultFlags, Script: Query("SET statement_timeout = 1000", "INSERT INTO c SELECT id, slow() FROM p"),
			Setup: family + `CREATE FUNCTION slow() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
				PERFORM pg_sleep(2) WHERE current_setting('transaction_read_only')::bool; RETURN 1; END$$`},
		{Name: "a source's namesake is locked", Flags: defaultFlags, Setup: family + "CREATE TABLE staged (id int); CREATE SCHEMA o; CREATE TABLE o.staged AS SELECT 1 id",
			Script: Steps(Aside("BEGIN; LOCK staged"), Query("INSERT INTO c SELECT id, 1 FROM o.staged"), Aside("END"))},
		estimated("in a block", "", Query("BEGIN", load, after, "END")),
		estimated("in a pipeline", "", Synced(slices.Concat(Statement("INSERT INTO c SELECT 1, 1"), Statement(load), Statement(after))...)),
		estimated("a pipeline that fails later", "22012", Synced(slices.Concat(Statement("INSERT INTO c SELECT 1, 1"), Statement("SELECT 1/0"))...)),
		estimated("a statement with an error", "42703", Query("BEGIN", "INSERT INTO c SELECT nothing", "END")),
		estimated("a parameter with an error", "22P02", Extended("INSERT INTO c SELECT $1::int, 1", "x")),
		estimated("a lock that times out after the Parse", "55P03", Query("SET lock_timeout = 20"), Synced(Parse("", "INSERT INTO c SELECT 1, 1")),
			Aside("BEGIN; LOCK c"), Synced(Bind(""), Execute()), Aside("END")).Tolerating(blanking(func(e *pgproto3.ErrorResponse) { e.Position = 0 })),
		estimated("a lock that times out", "55P03", Aside("BEGIN; LOCK c"), Query("SET lock_timeout = 20", "INSERT INTO c SELECT 1, 1"), Aside("END")),
	})
}

// The function holds an EXPLAIN up for long enough that DDL could get between a Parse and its Bind.
func TestDDLDuringAnEstimateFailsNoBind(t *testing.T) {
	t.Parallel()
	const setup = family + `CREATE TABLE q AS SELECT '1' AS s;
		CREATE FUNCTION slow() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN 1; END'`
	for name, c := range map[string]struct {
		ddl      string
		messages []Message
	}{
		"a result's columns": {"c ADD n int", Statement("INSERT INTO c SELECT slow(), 1 RETURNING *")},
		"a parameter's type": {"q ALTER s TYPE int USING 1", Statement("INSERT INTO c SELECT slow(), 1 FROM q WHERE s = $1", "1")},
		"another statement":  {"q ADD n int", slices.Concat([]Message{Parse("s", "TABLE q")}, Statement("INSERT INTO c SELECT slow(), 1"), []Message{Bind("s"), Execute()})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := RunProxied(t, Case{Flags: defaultFlags, Setup: setup, Script: func(r *Run) {
				r.Aside().Send(Q(`DO $$BEGIN WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep')
					AND clock_timestamp() < statement_timestamp() + '10s' LOOP PERFORM pg_stat_clear_snapshot(), pg_sleep(0.01); END LOOP; ALTER TABLE ` + c.ddl + `; END$$`))
				Synced(c.messages...)(r)
				r.Aside().Await(Ready)
			}})
			if r.Replies.Errors() != nil || !slices.Contains(r.Replies.Tags(), "INSERT 0 1") {
				t.Errorf("got:\n%s", r.Replies)
			}
		})
	}
}

func TestAStatementKeepsItsPlaceForALock(t *testing.T) {
	t.Parallel()
	const setup = family + "CREATE TABLE q AS SELECT generate_series(1, 20000) id; ANALYZE q"
	// A question of the proxy's waits for a millisecond too.
	waiting := func(r *Run, n int) {
		Eventually(r.T, "the wait for q", func() bool {
			r.Aside().MustQuery("SELECT pg_stat_clear_snapshot()")
			return len(r.Aside().MustQuery(`SELECT pid FROM pg_stat_activity
				WHERE datname = current_database() AND wait_event_type = 'Lock' AND query NOT LIKE 'EXPLAIN%'`).Rows()) == n
		})
	}
	queued := func(name string, messages ...Message) Case {
		return Case{Name: name, Setup: setup, Script: func(r *Run) {
			Steps(Aside("BEGIN; LOCK q"), Send(messages...))(r)
			waiting(r, 1)
			truncater := Dial(r.T, r.DB.URL())
			truncater.Send(Q("TRUNCATE q"))
			waiting(r, 2)
			Steps(Aside("COMMIT"), Await(Ready))(r)
			truncater.Await(Ready)
		}}
	}
	const load, with = "INSERT INTO c SELECT id, 1 FROM q", "WITH s AS (TABLE q) INSERT INTO c SELECT id, 1 FROM s"
	compareByDefault(t,
		queued("a Query", Q(load)),
		queued("a Parse", append(Statement(load), &pgproto3.Sync{})...),
		queued("a DELETE's Parse", append(Statement("DELETE FROM q"), &pgproto3.Sync{})...),
		Case{Name: "a WITH's tables come first", Setup: setup, Want: Batched, Script: func(r *Run) {
			Steps(Query(with), Aside("BEGIN; LOCK q"), Send(Q(with)))(r)
			waiting(r, 1)
			Steps(Aside("LOCK c; COMMIT"), Await(Ready))(r)
		}},
	)
}

// The server notices the timeout only at a row, or else at the next message.
func TestATimeoutWhileACopyWaitsForData(t *testing.T) {
	t.Parallel()
	r := RunProxied(t, Case{Setup: family, Flags: defaultFlags, Script: Steps(Query("SET statement_timeout = 30"), Send(Q("COPY c FROM STDIN")),
		func(*Run) { time.Sleep(300 * time.Millisecond) }, Send(CopyData("1\t1\n")[0], &pgproto3.CopyDone{}), Await(Ready),
		func(r *Run) {
			Eventually(t, "a reset", func() bool { return r.Query("RESET statement_timeout").Errors() == nil })
		})})
	if errors := r.Replies.Errors(); len(errors) == 0 || errors[0] != "57014" || slices.Contains(r.Replies.Tags(), "COPY 1") || len(r.Stored) != 3 {
		t.Errorf("stored %q, after:\n%s", r.Stored, r.Replies)
	}
}

// The server's timer runs from a Parse, and the message after it has expired gets the error.
func TestATimeoutThatRunsFromAParse(t *testing.T) {
	t.Parallel()
	if Pooled() { // a pooler may answer the Parse by itself
		return
	}
	const timeout = "SET statement_timeout = 1000"
	wait := func(*Run) { time.Sleep(1300 * time.Millisecond) }
	rest := Synced(Bind("s"), Execute())
	inRun := func(name, setup string, last Step) Case {
		return Case{Name: name, Setup: setup, Errors: "57014", Want: Batched, Script: Steps(Query("BEGIN"), insertKey("3"), insertKey("3"), Query(timeout), insertKey("3"),
			Flushed('1', Parse("s", "SELECT 1")), wait, last, Query("ROLLBACK"))}
	}
	cases := []Case{
		{Name: "a late Bind", Setup: family, Flags: defaultFlags, Errors: "57014", Script: Steps(Query(timeout), Send(Parse("s", "INSERT INTO c SELECT 1, 1")), wait, rest)},
		{Name: "a slow pipeline", Setup: family, Flags: defaultFlags, Script: Steps(Query(timeout), Send(Parse("s", "INSERT INTO c VALUES (1, 1)")),
			Steps(slices.Repeat([]Step{Send(Bind("s"), Execute()), pause}, 70)...), Synced())},
		{Name: "after another statement", Setup: family, Flags: defaultFlags, Script: Steps(Query(timeout), Send(append(Statement("SELECT 1"), Parse("s", "INSERT INTO c VALUES (1, 1)"))...),
			Steps(slices.Repeat([]Step{Send(Bind("s"), Execute()), pause}, 70)...), Synced())},
		{Name: "after a suspended portal", Setup: family, Flags: defaultFlags, Script: Steps(Query(timeout), Synced(Parse("s", "INSERT INTO c VALUES (1, 1)")),
			Send(Parse("", "SELECT 1"), Bind(""), &pgproto3.Execute{MaxRows: 1}), Steps(slices.Repeat([]Step{Send(Bind("s"), Execute()), pause}, 70)...), Synced())},
		{Name: "after a Describe", Setup: family, Flags: defaultFlags, Errors: "57014",
			Script: Steps(Query(timeout), Send(Parse("s", "INSERT INTO c SELECT 1, 1"), DescribeStatement("s")), wait, rest)},
		{Name: "a late Flush", Setup: family, Flags: defaultFlags, Errors: "57014",
			Script: Steps(Query(timeout), Send(Parse("s", "INSERT INTO c SELECT 1, 1")), wait, Send(&pgproto3.Flush{}), Await(Error), rest)},
		inRun("a Bind that ends a run", family, rest),
		inRun("a COMMIT that ends one", family, Query("COMMIT")),
		inRun("with keys kept", strings.Replace(family, "REFERENCES p", "REFERENCES p DEFERRABLE", 1), Query("COMMIT")),
	}
	for i := range cases {
		cases[i].Tolerate = onlyErrorAndStatus
	}
	CompareAll(t, cases)
}

// The server must hear of a pipeline however slowly its rows come.
func TestASlowPipelineIsNotIdle(t *testing.T) {
	t.Parallel()
	if Pooled() { // a pooler reads a message at its own pace
		return
	}
	const limit = "SET idle_in_transaction_session_timeout = 1000"
	row := []Message{Bind("s", "1", "1"), Execute()}
	rows := func(n int) []Message { return slices.Repeat(row, n) }
	begin := Steps(Query(limit), Synced(Parse("s", "INSERT INTO c VALUES ($1, $2)", pgtype.Int4OID, pgtype.Int4OID)), Query("BEGIN"))
	trickle := func(r *Run) {
		large, _ := Bind("s", "1", strings.Repeat(" ", 7000)+"1").Encode(nil)
		for part := range slices.Chunk(large, 100) {
			r.SendBytes(part)
			pause(r)
		}
	}
	CompareAll(t, []Case{
		{Name: "one large row", Setup: family, Flags: defaultFlags, Script: Steps(begin, Send(row...), trickle, Synced(Execute()), Query("COMMIT"))},
		{Name: "merged rows", Setup: family, Flags: defaultFlags, Want: Batched, Script: Steps(begin, Steps(slices.Repeat([]Step{Synced(rows(3000)...)}, 5)...),
			Synced(rows(450)...), Send(rows(450)...), Steps(slices.Repeat([]Step{Send(row...), pause}, 70)...), Synced(), Query("COMMIT"))},
	})
}
