package tracing

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/internal/telemetry"
)

func phaseOf(t *testing.T, l telemetry.LoadReport, name, constraint string) telemetry.PhaseReport {
	t.Helper()
	i := slices.IndexFunc(l.Phases, func(p telemetry.PhaseReport) bool { return p.Name == name && p.Constraint == constraint })
	if i < 0 {
		t.Fatalf("no phase %s %s in %+v", name, constraint, l.Phases)
	}
	return l.Phases[i]
}

func TestLoadIsFollowedThroughItsPhases(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	c, holder := r.dial(), r.dialDirect()
	holder.MustQuery("BEGIN; SELECT FROM products WHERE id = 30 FOR UPDATE")

	c.Send(harness.Q(copyOrders))
	c.Await(harness.CopyIn)
	c.Send(harness.CopyData(orderRows(600))...)
	r.loads(func(l telemetry.Loads) bool { return len(l.Running) == 1 && l.Running[0].Rows == 600 })
	time.Sleep(5 * delay) // the proxy may be slow to start waiting
	c.Send(append(harness.CopyData(orderRows(400)), &pgproto3.CopyDone{})...)
	r.awaitWait(c, "Lock")
	r.loads(func(l telemetry.Loads) bool { return len(l.Running) == 1 && l.Running[0].Keys == 37 })
	time.Sleep(delay)
	holder.MustQuery("COMMIT")
	c.Await(harness.Ready)

	load := r.loads(func(l telemetry.Loads) bool { return len(l.Running) == 0 && len(l.Recent) == 1 }).Recent[0]
	if load.Outcome != telemetry.OutcomeAccelerated || load.Kind != "copy" || load.Rows != 1000 || load.PID != c.PID || load.RoundTrips < 2 {
		t.Errorf("%+v", load)
	}
	customers, products := phaseOf(t, load, "check", "orders_customer_fkey"), phaseOf(t, load, "check", "orders_product_fkey")
	if customers.Keys != 7 || products.Keys != 30 {
		t.Errorf("distinct keys: %d and %d", customers.Keys, products.Keys)
	}
	atLeast(t, "insert", phaseOf(t, load, "insert", "").DurationMS, delayMS)
	atLeast(t, "the check that waited", products.DurationMS, delayMS)
	var names []string
	for _, p := range load.Phases {
		if !slices.Contains(names, p.Name) {
			names = append(names, p.Name)
		}
	}
	if got := strings.Join(names, " "); got != "guard insert sort check commit" {
		t.Errorf("phases: %s", got)
	}

	statement := r.statement("copy", 1)
	atLeast(t, "client_ms", statement.ClientMS, delayMS)
	atLeast(t, "server_ms", statement.ServerMS, delayMS)
	if all := r.summary(1); all.Rows != 1000 {
		t.Errorf("the proxy's own statements must not count: %+v", all)
	}
}

func TestFailedAndAbandonedLoadsAreShown(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	c := r.dial()
	c.Run(harness.Copy(copyOrders, orderRows(10)+"999\t1\torphan\n"))
	if failed := r.loads(func(l telemetry.Loads) bool { return len(l.Recent) == 1 }).Recent[0]; failed.SQLState != "23503" {
		t.Errorf("%+v", failed)
	}
	if statement := r.statement("copy", 1); statement.Errors != 1 {
		t.Errorf("%+v", statement)
	}

	c.Send(harness.Q(copyOrders))
	c.Await(harness.CopyIn)
	c.Close()
	abandoned := r.loads(func(l telemetry.Loads) bool { return len(l.Running) == 0 && len(l.Recent) == 2 }).Recent[0]
	if abandoned.SQLState == "" {
		t.Errorf("an abandoned load looks successful: %+v", abandoned)
	}
}

func TestDeclinedLoadsAddUpWithReasonAndFix(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	load := harness.Copy("COPY audited FROM STDIN", "1\ta\n2\tb\n")
	r.dial().Run(load, load, load)
	got := r.loads(func(l telemetry.Loads) bool { return len(l.Declined) == 1 && l.Declined[0].Count == 3 }).Declined[0]
	if got.Reason != "user_trigger" || !strings.Contains(got.Table, "audited") || got.Rows != 6 || got.Detail == "" || got.Fix == "" {
		t.Errorf("%+v", got)
	}
}

func noticeOf(c *harness.Client, step harness.Step) string {
	var texts []string
	for _, notice := range c.Run(step).OfType(harness.Notice) {
		texts = append(texts, notice.Fields.Message)
	}
	return strings.Join(texts, "\n")
}

func TestNoticeIsOptIn(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	c, load := r.dial(), harness.Copy(copyOrders, orderRows(50))
	if got := noticeOf(c, load); got != "" {
		t.Errorf("unasked: %s", got)
	}
	c.MustQuery("SET pgsluice.notice = on")
	if got := noticeOf(c, load); !strings.Contains(got, "orders: accelerated, 50 rows") {
		t.Errorf("accelerated: %q", got)
	}
	if got := noticeOf(c, harness.Copy("COPY audited FROM STDIN", "1\ta\n2\tb\n")); !strings.Contains(got, "not accelerated (user_trigger)") {
		t.Errorf("declined: %q", got)
	}
	c.MustQuery("RESET pgsluice.notice")
	if got := noticeOf(c, load); got != "" {
		t.Errorf("after RESET: %s", got)
	}
}

func TestNoticesFlagReachesEveryClient(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{Flags: []string{"--notices"}})
	if got := noticeOf(r.dial(), harness.Copy(copyOrders, orderRows(50))); !strings.Contains(got, "orders: accelerated") {
		t.Errorf("got %q", got)
	}
}

// With default flags the proxy learns a load's size before its guard, and that takes the table's lock too.
func TestALoadThatIsBlockedAtTheFirstQuestionHasACard(t *testing.T) {
	t.Parallel()
	r := rigWith(t, harness.ProxyOptions{Flags: []string{"--monitor", testdb.Server(t).URL("postgres")}})
	holder := r.dialDirect()
	for i, load := range [][]harness.Message{
		{harness.Q("INSERT INTO orders VALUES (1, 1)" + strings.Repeat(", (1, 1)", 19_999))},
		slices.Concat([]harness.Message{harness.Q(copyOrders)}, harness.CopyData(orderRows(20_000)), []harness.Message{&pgproto3.CopyDone{}}),
	} {
		holder.MustQuery("BEGIN; LOCK orders")
		c := r.dial()
		c.Send(load...)
		blocked := r.loads(func(l telemetry.Loads) bool { return len(l.Running) == 1 && l.Running[0].LockWaitMS > 0 }).Running[0]
		holder.MustQuery("COMMIT")
		c.Await(harness.Ready)
		done := r.loads(func(l telemetry.Loads) bool { return len(l.Running) == 0 && len(l.Recent) == i+1 }).Recent[0]
		if blocked.Blockers[0].PID != holder.PID || done.ID != blocked.ID || done.Rows != 20_000 || phaseOf(t, done, "guard", "").LockWaitMS < blocked.LockWaitMS {
			t.Errorf("blocked %+v, then %+v", blocked, done)
		}
	}
}
