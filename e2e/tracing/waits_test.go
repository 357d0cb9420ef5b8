package tracing

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/internal/telemetry"
)

func (r *rig) connection(c *harness.Client, accept func(telemetry.Connection) bool) telemetry.Connection {
	r.t.Helper()
	wanted := func(got telemetry.Connection) bool { return got.PID == c.PID && accept(got) }
	all := await(r, "/api/connections", func(all []telemetry.Connection) bool { return slices.ContainsFunc(all, wanted) })
	return all[slices.IndexFunc(all, wanted)]
}

func (r *rig) awaitMonitor(state string) telemetry.Summary {
	r.t.Helper()
	return await(r, "/api/summary", func(s telemetry.Summary) bool { return s.Monitor == state })
}

func isBlocked(c telemetry.Connection) bool { return len(c.BlockedBy) > 0 }

func TestBlockedStatementNamesItsBlocker(t *testing.T) {
	r := newMonitoredRig(t, "--slow-statement", "100ms")
	c, holder := r.dial(), r.dialDirect()
	holder.MustQuery("SET application_name = outsider; BEGIN; SELECT 'private' FROM products WHERE id = 1 FOR UPDATE")
	start := time.Now()
	c.Send(harness.Q("DELETE FROM products WHERE id = 1"))
	got := r.connection(c, isBlocked)
	if b := got.BlockedBy[0]; got.Event != "Lock:transactionid" || b.PID != holder.PID || b.Application != "outsider" || b.State != "idle in transaction" {
		t.Errorf("%+v", got)
	}
	r.transactions(func(open telemetry.Transactions) bool { return open.Open == 1 && len(open.Oldest[0].BlockedBy) == 1 })
	if !strings.Contains(r.get("/metrics"), "pgsluice_connections_blocked 1") || strings.Contains(r.get("/api/connections"), "private") {
		t.Error("the metric misses the wait, or the blocker's values are shown")
	}
	holder.MustQuery("COMMIT")
	c.Await(harness.Ready)
	r.connection(c, func(c telemetry.Connection) bool { return c.State == "idle" && c.Event == "" && !isBlocked(c) })

	blocked := r.statement("delete", 1)
	if blocked.LockWaitMS <= 0 || blocked.LockWaitMS > millisecondsSince(start) || len(blocked.Blockers) != 1 {
		t.Errorf("%+v", blocked)
	}
	r.AwaitLog(t, `"waits":"`)
	r.AwaitLog(t, fmt.Sprintf(`"blocked_by":"pid %d %s outsider"`, holder.PID, r.db.Server.User))

	c.Send(harness.Q("SELECT pg_sleep(100)"))
	r.connection(c, func(c telemetry.Connection) bool { return c.Event == "Timeout:PgSleep" })
	c.Cancel()
	c.Await(harness.Ready)
	if slow := r.statement("pg_sleep", 1); slow.LockWaitMS != 0 || len(slow.Blockers) != 0 || len(slow.Events) == 0 {
		t.Errorf("a slow statement looks blocked: %+v", slow)
	}
}

func TestLoadsWaitsAreSampledWithoutTracing(t *testing.T) {
	r := newMonitoredRig(t, "--no-tracing")
	c, holder := r.dial(), r.dialDirect()
	holder.MustQuery("BEGIN; LOCK customers")
	c.Send(harness.Q("INSERT INTO orders VALUES (1, 1), (2, 2)"))
	r.loads(func(l telemetry.Loads) bool { return len(l.Running) == 1 && l.Running[0].LockWaitMS > 0 })
	holder.MustQuery("COMMIT")
	load := r.loads(func(l telemetry.Loads) bool { return len(l.Recent) == 1 && l.Recent[0].Fate == telemetry.FateCommitted }).Recent[0]
	if check := phaseOf(t, load, "check", "orders_customer_fkey"); check.LockWaitMS != load.LockWaitMS || check.LockWaitMS > check.DurationMS {
		t.Errorf("%+v", load)
	}
}

func TestMonitorSaysWhatIsWrongAndRecovers(t *testing.T) {
	const role, password = "tracing_watcher", "not-for-the-log"
	dsn := fmt.Sprintf("postgres://%s:%s@%s/postgres", role, password, testdb.Server(t).Addr())
	r := newRig(t, harness.ProxyOptions{Flags: []string{"--monitor", dsn}})
	if problem := r.awaitMonitor(telemetry.MonitorFailing).MonitorProblem; !strings.Contains(problem, role) {
		t.Errorf("problem: %s", problem)
	}
	c := r.dial()
	c.MustQuery(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", role, password))
	t.Cleanup(func() { c.MustQuery("DROP ROLE " + role) })
	problem := r.awaitMonitor(telemetry.MonitorLimited).MonitorProblem
	c.MustQuery(problem[strings.Index(problem, "GRANT"):])
	c.MustQuery("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '" + role + "'")

	holder := r.dialDirect()
	holder.MustQuery("BEGIN; LOCK products")
	c.Send(harness.Q("TABLE products"))
	r.connection(c, isBlocked)
	holder.MustQuery("COMMIT")
	c.Await(harness.Ready)
	r.awaitMonitor(telemetry.MonitorOn)
	if strings.Contains(r.Log(), password) {
		t.Error("the log holds the password")
	}
}

func TestALockQueueIsFollowedToItsHead(t *testing.T) {
	r := newMonitoredRig(t)
	c, reader, migration := r.dial(), r.dialDirect(), r.dialDirect()
	reader.MustQuery("BEGIN; TABLE orders")
	migration.Send(harness.Q("ALTER TABLE orders ADD more int"))
	r.awaitWait(migration, "Lock")
	c.Send(harness.Q("INSERT INTO orders SELECT i, i FROM generate_series(1, 50) i"))
	queue := r.connection(c, isBlocked).BlockedBy
	if len(queue) != 2 || queue[0].PID != migration.PID || !queue[0].Queued || queue[0].Blocks != c.PID ||
		queue[1].PID != reader.PID || queue[1].Queued || queue[1].Blocks != migration.PID || queue[1].State != "idle in transaction" {
		t.Errorf("%+v", queue)
	}
}

func TestMonitorReadsItsSettingsAsLibpqDoes(t *testing.T) {
	server := testdb.Server(t)
	// pgx would send hostaddr to the server, as a setting.
	dsn := server.URL("postgres") + "&hostaddr=" + pgtest.Host
	newRig(t, harness.ProxyOptions{Flags: []string{"--monitor", dsn}}).awaitMonitor(telemetry.MonitorOn)

	cmd := harness.Command(t, "serve", "--listen", "0", "--upstream", server.Addr(), "--monitor", server.URL("postgres"))
	cmd.Env = append(cmd.Env, "PGGSSENCMODE=require")
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "cannot honour gssencmode") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestMalformedMonitorStringIsRefusedUnquoted(t *testing.T) {
	out, err := harness.Command(t, "serve", "--listen", "0", "--upstream", testdb.Server(t).Addr(), "--monitor", "password='not-for-the-log").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "--monitor") || strings.Contains(string(out), "not-for-the-log") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestStatementsAreSplitByApplication(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	c := r.dial()
	c.Run(harness.Query("TABLE products", "SET application_name = report", "TABLE products", "TABLE products"))
	r.connection(c, func(c telemetry.Connection) bool { return c.Application == "report" })
	calls := map[string]int64{}
	for _, share := range r.statement("products", 3).Shares {
		calls[share.Application] = share.Calls
		if share.User != r.db.Server.User || share.Rows != 100*share.Calls {
			t.Errorf("%+v", share)
		}
	}
	if len(calls) != 2 || calls["tracing"] != 1 || calls["report"] != 2 {
		t.Errorf("calls: %v", calls)
	}
	c.MustQuery("RESET application_name")
	r.connection(c, func(c telemetry.Connection) bool { return c.Application == "tracing" })
}
