package loads

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

const watchedSchema = `
	CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p SELECT generate_series(1, 100);
	CREATE TABLE c (id int, pid int REFERENCES p ON DELETE CASCADE);
	CREATE PROCEDURE nap(s float8) LANGUAGE sql AS 'SELECT pg_sleep(s)'`

// watched is a connection through a proxy to which 50 rows are many, and 300 ms is slow.
type watched struct {
	*Client
	t     *testing.T
	db    *testdb.DB
	proxy *Proxy
	seen  int
}

func watch(t *testing.T, setup string, flags ...string) *watched {
	t.Helper()
	w := &watched{t: t, db: testdb.New(t, watchedSchema, setup)}
	w.proxy = SharedProxy(t, append([]string{"--min-rows", "50", "--slow-statement", "300ms"}, flags...)...)
	w.Client = Dial(t, w.db.URLVia(w.proxy.Addr))
	return w
}

// expect checks all the verdicts since its last call, each as "kind table rows reason", and returns them.
func (w *watched) expect(want ...string) []Verdict {
	w.t.Helper()
	fresh := w.proxy.VerdictsIn(w.t, w.db.Name, w.seen+len(want))[w.seen:]
	w.seen += len(fresh)
	var got []string
	for _, v := range fresh {
		got = append(got, strings.TrimSpace(fmt.Sprintln(v.Kind, v.Table, v.Rows, v.Reason, v.SQLState)))
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("verdicts:\ngot  %q\nwant %q\n%+v", got, want, fresh)
	}
	return fresh
}

const manyRows = "SELECT i, i FROM generate_series(1, 60) i"

func TestEveryBulkWriteGetsAVerdict(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"traced": nil, "untraced": {"--no-tracing"}} {
		t.Run(name, func(t *testing.T) {
			w := watch(t, "", flags...)
			const twoWrites = "WITH a AS (INSERT INTO c " + manyRows + " RETURNING *), b AS (UPDATE p SET id = id WHERE false) SELECT * FROM a"
			w.MustQuery(twoWrites)
			w.expect("insert public.c 60 modifying_cte")
			w.Run(Extended(twoWrites))
			w.expect("insert public.c 60 modifying_cte")

			w.MustQuery("WITH a AS (INSERT INTO c VALUES (1, 1)" + strings.Repeat(", (1, 1)", 299) + " RETURNING *), b AS (DELETE FROM c WHERE false) SELECT count(*) FROM a")
			w.expect("insert public.c 300 modifying_cte")

			w.MustQuery("COPY c (id) FROM PROGRAM 'seq 70'")
			w.expect("copy public.c 70 statement_shape")

			w.MustQuery("SELECT generate_series(1, 90); COMMIT; INSERT INTO c " + manyRows + "; DELETE FROM c WHERE false; UPDATE p SET id = id")
			w.expect("insert public.c 60 statement_shape", "update public.p 100 statement_shape")

			if major(t) >= 15 {
				w.MustQuery("MERGE INTO c USING (" + manyRows + ") s (a, b) ON false WHEN NOT MATCHED THEN INSERT VALUES (a, b) WHEN MATCHED THEN DELETE")
				w.expect("merge public.c 60 statement_shape")
			}

			w.MustQuery("PREPARE s AS INSERT INTO c " + manyRows)
			w.MustQuery("EXECUTE s")
			w.expect("insert  60 statement_shape")

			w.MustQuery("DO 'BEGIN PERFORM pg_sleep(0.31); END'")
			w.Run(Extended("CALL nap($1)", "0.31"))
			if v := w.expect("do  0 opaque_call", "call  0 opaque_call")[1]; v.DurationMS < 310 {
				t.Errorf("the CALL took %v ms", v.DurationMS)
			}
		})
	}
}

func TestSlowDeletesNameTheirUnindexedKeys(t *testing.T) {
	t.Parallel()
	w := watch(t, `
		CREATE UNIQUE INDEX ON c (id); CREATE INDEX ON c (pid);
		CREATE TABLE "Grand child" (cid int CONSTRAINT far REFERENCES c (id)) PARTITION BY LIST (cid);
		CREATE TABLE leaf PARTITION OF "Grand child" DEFAULT;
		CREATE TABLE nulled (id int PRIMARY KEY, pid int CONSTRAINT near REFERENCES p ON DELETE SET NULL);
		CREATE TABLE unreached (nid int REFERENCES nulled);
		INSERT INTO c VALUES (1, 100); INSERT INTO leaf SELECT 1 FROM generate_series(1, 50000)`)
	slowDelete := func(id int) string {
		return fmt.Sprintf("DELETE FROM p WHERE id = %d AND (SELECT pg_sleep(0.31)) IS NOT NULL", id)
	}

	// The verdict does not wait for the transaction, which is as the client left it, with its unnamed statement.
	w.MustQuery("BEGIN")
	w.Run(Extended(slowDelete(1)), Synced(Parse("", "SELECT count(*), current_setting('statement_timeout') FROM p")))
	w.expect("delete p 1 slow_delete")
	if got := w.Run(Synced(Bind(""), Execute()), Query("ROLLBACK")); !slices.Equal(got.Rows(), []string{"99|0"}) || len(got.Errors()) > 0 {
		t.Errorf("the unnamed statement gave:\n%s", got)
	}
	v := w.expect("delete public.p 1 unindexed_key")[0]
	const fix = "CREATE INDEX CONCURRENTLY ON public.leaf (cid); CREATE INDEX CONCURRENTLY ON public.nulled (pid);"
	if v.Fix != fix || !strings.Contains(v.Detail, "far on public.leaf, to public.c; near on public.nulled, to public.p") || v.DurationMS < 310 {
		t.Errorf("%+v", v)
	}

	w.MustQuery("BEGIN; SET LOCAL statement_timeout = 350")
	w.Query("DELETE FROM p WHERE pg_sleep(5) IS NULL")
	w.MustQuery("ROLLBACK")
	w.expect("delete public.p 0 unindexed_key 57014")

	// A client that leaves at once, as psql -c does, and one that leaves a failed transaction.
	brief := Dial(t, w.db.URLVia(w.proxy.Addr))
	brief.MustQuery("SELECT 1; " + slowDelete(2))
	brief.Send(&pgproto3.Terminate{})
	w.expect("delete public.p 1 unindexed_key")
	brief = Dial(t, w.db.URLVia(w.proxy.Addr))
	brief.MustQuery("BEGIN")
	brief.Query(slowDelete(100))
	brief.Close()
	w.expect("delete p 0 slow_delete 23503")

	for sql := range strings.SplitSeq(strings.TrimSuffix(fix, ";"), ";") {
		w.MustQuery(sql)
	}
	w.MustQuery(slowDelete(4))
	w.expect("delete public.p 1 slow_delete")
}

// unindexed makes c large enough to explain a slow DELETE of several parents, but not of one.
const unindexed = "INSERT INTO c SELECT i, 100 FROM generate_series(1, 100000) i"

// awaitWaiter returns once some statement waits for that kind of lock of the holder's.
func awaitWaiter(t *testing.T, holder *Client, kind string) {
	t.Helper()
	sql := "SELECT FROM pg_locks WHERE NOT granted AND locktype = '" + kind + "' AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
	Eventually(t, "a wait for "+kind, func() bool { return len(holder.MustQuery(sql).Rows()) > 0 })
}

func TestAWaitForALockIsNotBlamedOnAnythingElse(t *testing.T) {
	t.Parallel()
	w := watch(t, unindexed)
	holder := Dial(t, w.db.URL())
	holder.MustQuery("BEGIN; LOCK p, c")
	for timeout, code := range map[string]string{"lock_timeout": "55P03", "statement_timeout": "57014"} {
		w.MustQuery("BEGIN; SET LOCAL " + timeout + " = 310")
		w.Query("INSERT INTO public.c SELECT 1, 1 FROM generate_series(1, 50000)")
		w.MustQuery("ROLLBACK")
		w.expect("insert public.c 0 lock_wait " + code)
	}
	w.MustQuery("BEGIN; SET LOCAL lock_timeout = 310")
	w.Query("DELETE FROM public.p WHERE id = 1")
	w.MustQuery("ROLLBACK")
	w.expect("delete public.p 0 lock_wait 55P03")

	holder.MustQuery("COMMIT; BEGIN; SELECT FROM p FOR UPDATE")
	w.Send(Q("DELETE FROM p WHERE id = 1"))
	awaitWaiter(t, holder, "transactionid")
	holder.MustQuery("SELECT pg_sleep(0.31); COMMIT")
	w.Await(Ready)
	if v := w.expect("delete public.p 1 slow_delete")[0]; !strings.Contains(v.Fix, "lock wait") {
		t.Errorf("%+v", v)
	}
}

func TestShorterDeletesAddUpToAVerdict(t *testing.T) {
	t.Parallel()
	w := watch(t, unindexed, "--slow-statement", "1s")
	// Each comes on a connection of its own, as from a shell's loop.
	for i := 0; i < 5; i++ {
		c := Dial(t, w.db.URLVia(w.proxy.Addr))
		c.MustQuery(fmt.Sprintf("DELETE FROM p WHERE id IN (%d, %d, %d, %d, %d) AND (SELECT pg_sleep(0.2)) IS NOT NULL", i+10, i+20, i+30, i+40, i+50))
	}
	Eventually(t, "a verdict on their sum", func() bool {
		return slices.ContainsFunc(w.proxy.VerdictsIn(t, w.db.Name, 0), func(v Verdict) bool {
			return v.Reason == "unindexed_key" && v.DurationMS >= 1000 && strings.Contains(v.Fix, "ON public.c (pid)")
		})
	})
}

func TestAVerdictReachedAfterwardsIsANoticeToo(t *testing.T) {
	t.Parallel()
	w := watch(t, unindexed, "--notices")
	for sql, want := range map[string]string{
		"CALL nap(0.31)": "opaque_call", "COPY c (id) FROM PROGRAM 'seq 70'": "statement_shape",
		"DELETE FROM p WHERE id < 20 AND (SELECT pg_sleep(0.31)) IS NOT NULL": "unindexed_key",
	} {
		replies := w.MustQuery(sql)
		if !strings.Contains(replies.String(), want) {
			replies = w.Await('N')
		}
		if !strings.Contains(replies.String(), "not accelerated ("+want+")") {
			t.Errorf("%s:\n%s", sql, replies)
		}
	}
}

func TestVerdictsOnTablesWithNoKeyToCheck(t *testing.T) {
	t.Parallel()
	Role(t, "ungranted")
	const rows = " SELECT i, 1 FROM generate_series(1, 20000) i"
	// By default the policy's cheap question answers, and with a floor of 1 the guard.
	for name, flags := range map[string][]string{"default": nil, "guarded": {"--min-rows", "1"}} {
		t.Run(name, func(t *testing.T) {
			db := testdb.New(t, `CREATE TABLE p (id int PRIMARY KEY, n int); INSERT INTO p`+rows+`; CREATE TABLE keyless (LIKE p);
				CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p ON UPDATE CASCADE, n int); CREATE INDEX ON c (pid);
				CREATE TABLE restored (id int, pid int REFERENCES c); ALTER TABLE restored DISABLE TRIGGER ALL;
				GRANT ALL ON ALL TABLES IN SCHEMA public TO ungranted; ANALYZE p`)
			w := &watched{t: t, db: db, proxy: SharedProxy(t, flags...)}
			// Each has a connection of its own, which has spent nothing on questions yet.
			for _, step := range [][3]string{
				{"ungranted", "INSERT INTO public.c" + rows, "insert public.c 20000 switch_privilege"},
				{"ungranted", "INSERT INTO public.keyless" + rows, "insert public.keyless 20000 no_foreign_keys"},
				{db.Server.User, "BEGIN ISOLATION LEVEL SERIALIZABLE|INSERT INTO public.keyless" + rows + "|COMMIT", "insert public.keyless 20000 no_foreign_keys"},
				{db.Server.User, "UPDATE public.p SET n = 2", "update public.p 20000 no_foreign_keys"},
				{db.Server.User, "UPDATE public.p SET id = -id WHERE id > 1", "update public.p 19999 unsafe_update"},
				{db.Server.User, "INSERT INTO public.restored" + rows, "insert public.restored 20000 keys_disabled"},
			} {
				Dial(t, As(step[0], db.URLVia(w.proxy.Addr))).Run(Query(strings.Split(step[1], "|")...))
				w.expect(step[2])
			}
		})
	}
}

func TestARefusedLookUpIsHiddenFromTheClient(t *testing.T) {
	t.Parallel()
	Role(t, "blinkered")
	w := watch(t, "GRANT ALL ON p TO blinkered; REVOKE SELECT ON pg_constraint FROM PUBLIC")
	w.Client = Dial(t, As("blinkered", w.db.URLVia(w.proxy.Addr)))
	w.MustQuery("DELETE FROM public.p WHERE id = 1 AND (SELECT pg_sleep(0.4)) IS NOT NULL")
	w.expect("delete public.p 1 slow_delete")
	if got := w.MustQuery("SELECT current_setting('statement_timeout'), count(*) FROM pg_prepared_statements"); len(got) != 4 || !Pooled() && got.Rows()[0] != "0|0" {
		t.Errorf("afterwards:\n%s", got)
	}
}

func TestACancelThatStrikesALookUpReachesTheClientsStatement(t *testing.T) {
	t.Parallel()
	w := watch(t, "")
	locker := Dial(t, w.db.URL())
	locker.MustQuery("SELECT FROM pg_locks WHERE pid = ANY(pg_blocking_pids(pid))") // while it can still read the catalogs
	for _, next := range [][]Message{{Q("SELECT pg_sleep(30)")}, append(Statement("SELECT pg_sleep(30)"), &pgproto3.Sync{})} {
		// This is so that the server needs no catalog for the next. The odd name keeps the proxy from asking beforehand.
		const purge = `DELETE FROM public.p WHERE U&"\0069d" = (SELECT max(id) FROM p)`
		w.MustQuery(purge)
		w.MustQuery("BEGIN; SET LOCAL application_name = forgetful; COMMIT") // or the last look-up would be remembered
		locker.MustQuery("BEGIN; LOCK pg_catalog.pg_inherits")
		w.MustQuery(purge + " AND (SELECT pg_sleep(0.31)) IS NOT NULL")
		awaitWaiter(t, locker, "relation")
		w.Send(next...)
		w.AwaitSent()
		w.Cancel()
		if replies := w.Await(Ready); len(replies.Errors()) != 1 || !strings.Contains(replies.String(), "57014") {
			t.Fatalf("got:\n%s", replies)
		}
		locker.MustQuery("ROLLBACK")
		w.expect("delete public.p 1 slow_delete")
		w.MustQuery("ROLLBACK; SELECT 1")
	}
}

func TestSmallStatementsGetNoFloodOfVerdicts(t *testing.T) {
	t.Parallel()
	w := watch(t, "", "--slow-statement", "1m")
	for range 30 {
		w.Send(Q("COPY c FROM STDIN"), &pgproto3.CopyData{Data: []byte("1\t1\n")}, &pgproto3.CopyDone{})
		w.Await(Ready)
		w.MustQuery("BEGIN; INSERT INTO c VALUES (1, 1); DELETE FROM c; COMMIT; CALL nap(0); SELECT generate_series(1, 60); COPY p TO STDOUT")
	}
	w.MustQuery("COPY c (id) FROM PROGRAM 'seq 70'")
	w.expect("copy public.c 70 statement_shape")
}

func TestVerdictsSpellATableOneWay(t *testing.T) {
	t.Parallel()
	w := watch(t, "CREATE SCHEMA s; CREATE TABLE s.c (LIKE c)")
	w.MustQuery("BEGIN; SET LOCAL session_replication_role = replica")
	w.MustQuery("INSERT INTO C " + manyRows)
	w.expect("insert public.c 60 already_replica")
	w.MustQuery("COMMIT; SET search_path = s")
	w.MustQuery(`INSERT INTO "c" ` + manyRows + " RETURNING ctid")
	w.expect("insert s.c 60 statement_shape")
	w.MustQuery("RESET search_path")
	for range 50 {
		w.MustQuery("INSERT INTO c VALUES (1, 1)" + strings.Repeat(", (1, 1)", 39))
	}
	w.expect("insert public.c 2000 below_min_rows")
}

func TestVerdictsCountTheRowsOfALateExecute(t *testing.T) {
	t.Parallel()
	w := watch(t, "", "--inspect-limit", "64KiB")
	w.Send(Parse("", "INSERT INTO c "+manyRows), Bind(""), &pgproto3.Flush{})
	time.Sleep(80 * time.Millisecond)
	w.Run(Synced(Execute()))
	w.expect("insert public.c 60 protocol_state")

	w.Run(Extended("INSERT INTO c VALUES (1, 1)" + strings.Repeat(", (1, 1)", 9999)))
	w.expect("insert public.c 10000 too_large")
	w.Run(Extended("INSERT INTO c SELECT length($1), i FROM generate_series(1, 60) i", strings.Repeat("x", 70_000)))
	w.expect("insert public.c 60 too_large")
}
