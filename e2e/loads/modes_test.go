package loads

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
)

func flagged(c Case, flags ...string) Case {
	c.Flags = flags
	return c
}

func TestModesAndSettings(t *testing.T) {
	t.Parallel()
	after := func(reason, sql string) Case {
		c := declined(reason, sql, family, insertKey, copyKey)
		c.Script = Steps(Query(sql), c.Script)
		return c
	}
	optedOut := declined("client_opt_out", "opting out at start-up", family, insertKey, copyKey)
	optedOut.Params = "options=-c%20pgsluice.mode%3Doff"
	silent := passes("--mode off", family, insertKey, copyKey)
	silent.Want = All(Native, func(t testing.TB, r Result) {
		if got := r.Proxied.Verdicts(0); len(got) > 0 {
			t.Errorf("got verdicts: %+v", got)
		}
	})
	observe := []string{"--min-rows", "1", "--mode", "observe"}
	exclude := []string{"--min-rows", "1", "--exclude", "public.c"}
	CompareAll(t, []Case{
		flagged(silent, "--min-rows", "1", "--mode", "off"),
		flagged(declined("observe_mode", "--mode observe", family, insertKey, copyKey, inTransaction(extended("INSERT INTO c VALUES (1, 1), (2, {k})"))), observe...),
		flagged(declined("deferrable_unique", "--mode observe names the obstacle", family+"ALTER TABLE c ADD UNIQUE (id) DEFERRABLE", insertKey), observe...),
		flagged(declined("table_excluded", "--exclude", family, insertKey, copyKey), exclude...),
		flagged(accelerated("--exclude of another table", parent+"CREATE TABLE d (id int, pid int REFERENCES p)", copied("COPY d FROM STDIN", "1\t{k}\n")), exclude...),
		optedOut,
		after("client_opt_out", "SET pgsluice.mode = off"),
		{Name: "opting out for one transaction", Setup: family, Script: Steps(
			Expect("inside", Declined("client_opt_out"), Query("BEGIN", "SET LOCAL pgsluice.mode = off"), insertKey("3"), Query("COMMIT")),
			Expect("afterwards", Accelerated, insertKey("3")))},
		{Name: "already in replica mode", Setup: family, Script: Steps(insertKey("3"), Query("SET session_replication_role = replica"),
			Expect("orphans", Declined("already_replica"), insertKey("9"), copyKey("9")))},
		{Name: "a read-only transaction", Setup: family, Errors: "25006 25006", Script: Steps(insertKey("3"),
			Query("SET default_transaction_read_only = on"), Expect("refused", Declined("read_only"), insertKey("3"), copyKey("3")))},
		{Name: "an unknown table", Errors: "42P01", Script: insertKey("3"), Want: Declined("unknown_table")},
	})
}

func TestVerdicts(t *testing.T) {
	t.Parallel()
	const secret = "7654321"
	run := Compare(t, Case{Errors: times(2, orphan),
		Setup: filled + audit + `CREATE TABLE d (pid int REFERENCES p); CREATE TRIGGER watch AFTER INSERT ON d EXECUTE FUNCTION audit()`,
		Script: Steps(
			copyKey("3"),
			Query("SELECT 1", "INSERT INTO c VALUES (10, 1), (11, 2)", "UPDATE c SET pid = 3 WHERE id < 5"),
			prepareRow(oneRow), Synced(slices.Concat(bound(20, "1"), bound(21, "2"), bound(22, "3"))...),
			Query("INSERT INTO c VALUES (30, 1), (31, "+secret+")", "INSERT INTO d VALUES (1), (2)", "INSERT INTO d VALUES (1), ("+secret+")")),
	}).Proxied
	var got []string
	for _, v := range run.Verdicts(7) {
		if v.SQLState != "" {
			v.Rows = 0 // nothing was stored, however far the load came
		}
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(v.Kind, v.Table, v.Rows, v.Accelerated, v.Reason, v.SQLState)), " "))
		if v.PID != run.PID || v.DurationMS <= 0 || (!v.Accelerated && (v.Fix == "" || !strings.Contains(v.Detail, "watch"))) {
			t.Errorf("incomplete verdict: %+v", v)
		}
	}
	want := []string{
		"copy public.c 3 true", "insert public.c 2 true", "update public.c 4 true", "pipeline public.c 3 true",
		"insert public.c 0 true 23503", "insert public.d 2 false user_trigger", "insert public.d 0 false user_trigger 23503",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got verdicts\n%q, want\n%q", got, want)
	}
	for _, private := range []string{"(" + secret + ")", " " + secret, run.DB.Server.Password} {
		if strings.Contains(run.Proxy.Log(), private) {
			t.Errorf("the log holds %q", private)
		}
	}
}

func TestNoticesOnRequest(t *testing.T) {
	t.Parallel()
	result := Compare(t, Case{Setup: family,
		Script: Steps(insertKey("3"), Query("SET pgsluice.notice = on"), insertKey("3"), Query("SET pgsluice.mode = off"), copyKey("3")),
		Tolerate: func(replies Replies) Replies {
			return slices.DeleteFunc(replies, func(r Reply) bool { return r.Type == Notice })
		}})
	notices := result.Proxied.Replies.OfType(Notice)
	if len(notices) != 2 || !strings.Contains(notices[0].Text, "accelerated") || !strings.Contains(notices[1].Text, "client_opt_out") {
		t.Errorf("want a notice for each of the last two loads, got:\n%s", notices)
	}
}
