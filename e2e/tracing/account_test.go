package tracing

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/telemetry"
)

// settled waits until the account has that many rows, and none of them uncommitted.
func (r *rig) settled(rows int64) telemetry.Account {
	r.t.Helper()
	return await(r, "/api/account", func(a telemetry.Account) bool { return a.Rows()+a.RolledBack == rows && a.Uncommitted == 0 })
}

func TestAccountAgreesWithWhatIsStored(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	r.db.Exec(t, "CREATE TABLE once (id int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO once VALUES (1)")
	direct, written := r.dialDirect(), int64(0)
	for _, script := range []string{
		"ROW", "ROW; ROW; SELECT 1/0", "ROW; COMMIT; ROW; SELECT 1/0", "ROW+ROW", "ROW+SELECT 1/0", "BEGIN|ROW|hang up",
		"BEGIN|ROW|SAVEPOINT a|ROW|ROLLBACK TO a|ROW|COMMIT", "BEGIN|ROW|SAVEPOINT a|ROW|SELECT 1/0|ROLLBACK TO a|RELEASE a|COMMIT",
		"BEGIN|ROW|SELECT 1/0|COMMIT", "BEGIN|ROW|SAVEPOINT a|ROW|ROLLBACK TO a+ROW|COMMIT",
		"BEGIN; ROW; ROLLBACK; ROW", "BEGIN|ROW|COMMIT AND CHAIN|ROW|ROLLBACK",
	} {
		for _, row := range []string{"INSERT INTO audited VALUES (1)", "INSERT INTO orders VALUES (1), (2), (3)"} {
			c := r.dial()
			runScript(c, strings.ReplaceAll(script, "ROW", row))
			c.Close()
			written += int64(strings.Count(script, "ROW") * strings.Count(row, "("))
		}
		account := r.settled(written)
		stored := direct.MustQuery("SELECT (SELECT count(*) FROM orders) + count(*) FROM audited").Rows()[0]
		if fmt.Sprint(account.Inserted) != stored || account.Unknown != 0 || len(account.Tables) != 2 {
			t.Fatalf("after %s the tables have %s rows; got %+v", script, stored, account)
		}
	}
	account, metrics := r.settled(written), r.get("/metrics")
	for _, line := range []string{
		fmt.Sprintf(`pgsluice_rows_written_total{fate="committed",verb="inserted"} %d`, account.Inserted),
		fmt.Sprintf(`pgsluice_rows_written_total{fate="rolled_back",verb="inserted"} %d`, account.RolledBack),
		fmt.Sprint("pgsluice_rows_accelerated_total ", account.Accelerated),
		fmt.Sprint("pgsluice_key_checks_spared_total ", account.ChecksSpared),
	} {
		if account.Accelerated == 0 || !strings.Contains(metrics, line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
}

func TestSavepointsWithDistinctNamesAreOneStatement(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	c := r.dial()
	c.Run(harness.Query("TABLE products", "BEGIN"))
	// Released as Django does, and then left open as JDBC does.
	for _, release := range []bool{true, false} {
		for i := range 1500 {
			c.Send(harness.Q(fmt.Sprintf(`SAVEPOINT "s140_x%d"`, i)), harness.Q("INSERT INTO audited VALUES (1)"))
			if release {
				c.Send(harness.Q(fmt.Sprintf(`RELEASE SAVEPOINT "s140_x%d"`, i)))
				c.Await(harness.Ready)
			}
			c.Await(harness.Ready)
			c.Await(harness.Ready)
		}
	}
	c.MustQuery("COMMIT")
	r.statement("release savepoint ?", 1500)
	r.statement("table products", 1)
	if account := r.settled(3000); account.Inserted != 3000 || account.Unknown != 0 {
		t.Errorf("got %+v", account)
	}
}

func TestAKeyThatFailsAtCommitShowsEverywhere(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	r.db.Exec(t, "ALTER TABLE orders ALTER CONSTRAINT orders_customer_fkey INITIALLY DEFERRED")
	r.dial().Run(harness.Query("BEGIN"), harness.Copy(copyOrders, orderRows(499)+"999\t1\torphan\n"), harness.Query("COMMIT"))
	if commit := r.statement("commit", 1); commit.Errors != 1 || !strings.Contains(r.get("/metrics"), "pgsluice_statement_errors_total 1\n") {
		t.Errorf("the COMMIT's error is not counted: %+v", commit)
	}
	if table := r.settled(500).Tables[0]; table.RolledBack != 500 || table.Accelerated != 0 || table.SQLState != "23503" {
		t.Errorf("got %+v", table)
	}
	r.loads(func(l telemetry.Loads) bool {
		return len(l.Recent) == 1 && l.Recent[0].RolledBackBy == "foreign_key_violation"
	})
}

func TestChecksThatAreHandedBackCountAsLeftToPostgres(t *testing.T) {
	t.Parallel()
	const insert = "INSERT INTO orders SELECT 1, 1 FROM generate_series(1, 2000)"
	batches := slices.Repeat([]string{"INSERT INTO orders VALUES (1, 1)" + strings.Repeat(", (1, 1)", 99)}, 20)
	for name, job := range map[string][]string{
		"proved":            {"BEGIN", insert, "COMMIT"},
		"before other work": {"BEGIN", insert, "DO 'BEGIN END'", "COMMIT"},
		"batches":           slices.Concat([]string{"BEGIN"}, batches, []string{"DO 'BEGIN END'", "COMMIT"}),
		"only the first":    {"BEGIN", insert, "DO 'BEGIN END'", insert, "COMMIT"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigWith(t, harness.ProxyOptions{Flags: []string{"--min-rows", "150"}})
			r.db.Exec(t, "ALTER TABLE orders ALTER CONSTRAINT orders_customer_fkey INITIALLY DEFERRED")
			c := r.dial()
			c.Run(harness.Query(job...))
			checks := harness.TakeChecks(t, r.db)
			rows, _ := strconv.ParseInt(c.MustQuery("SELECT count(*) FROM orders").Rows()[0], 10, 64)
			got, handedBack := r.settled(rows), name != "proved"
			if got.ChecksLeft != checks.Native || got.ChecksSpared != 2*rows-checks.Native || got.Accelerated != got.ChecksSpared/2 ||
				(got.SavedMS > 0) != (got.ChecksSpared > 0) || (checks.HandBacks > 0) != handedBack || slices.Contains(got.Tables[0].Reasons, "deferred_key") != handedBack {
				t.Errorf("the server counts %+v; got %+v", checks, got)
			}
			if name == "before other work" {
				r.loads(func(l telemetry.Loads) bool { return strings.Contains(l.Recent[0].Detail, "handed back") })
			}
		})
	}
}

func TestRowsOfSmallStatementsAreWeighedByTheirKeys(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	r.db.Exec(t, `CREATE TABLE regions (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF regions DEFAULT; INSERT INTO regions VALUES (1);
		ALTER TABLE audited ADD region int DEFAULT 1 REFERENCES regions`)
	c := r.dial()
	for range 1000 {
		c.MustQuery("INSERT INTO audited VALUES (1)")
	}
	if got := await(r, "/api/account", func(a telemetry.Account) bool { return a.ChecksLeft == 2000 }); got.CouldSaveMS < 30 || got.Tables[0].Table != "public.audited" {
		t.Errorf("got %+v", got)
	}
}
