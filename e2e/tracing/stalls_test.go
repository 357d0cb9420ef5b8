package tracing

import (
	"strings"
	"testing"
	"time"

	"pgsluice/e2e/harness"
	"pgsluice/internal/telemetry"
)

func TestOverlappingTransactionsAreShown(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	first, second := r.dial(), r.dial()
	first.Run(harness.Query("BEGIN", "TABLE products"))
	r.transactions(func(open telemetry.Transactions) bool { return open.Idle == 1 })
	time.Sleep(delay)
	secondBegan := time.Now()
	second.Run(harness.Query("BEGIN", "SELECT 1 / 0"))

	got := r.transactions(func(open telemetry.Transactions) bool { return open.Open == 2 && open.Idle == 2 })
	atLeast(t, "oldest_ms", got.OldestMS, delayMS)
	atLeast(t, "longest_idle_ms", got.LongestIdleMS, delayMS)
	if old := got.Oldest[0]; old.PID != first.PID || old.State != telemetry.StateIdle || !strings.Contains(old.Statement, "products") || old.Application != "tracing" {
		t.Errorf("the older transaction: %+v", old)
	}
	if young := got.Oldest[1]; young.PID != second.PID || young.State != telemetry.StateFailed {
		t.Errorf("the younger transaction: %+v", young)
	}

	first.MustQuery("COMMIT")
	got = r.transactions(func(open telemetry.Transactions) bool { return open.Open == 1 })
	atLeast(t, "the time since the second BEGIN, against oldest_ms,", millisecondsSince(secondBegan), got.OldestMS)
	atLeast(t, "no_gap_ms less oldest_ms", got.NoGapMS-got.OldestMS, delayMS)

	second.Close()
	r.transactions(func(open telemetry.Transactions) bool { return open.Open == 0 && open.NoGapMS == 0 })
}

func TestStatementQueuedBehindAnotherIsActive(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	c, holder := r.dial(), r.dialDirect()
	holder.MustQuery("BEGIN; LOCK products")
	c.Send(harness.Q("TABLE customers"), harness.Q("TABLE products"))
	r.statement("customers", 1)
	r.transactions(func(open telemetry.Transactions) bool {
		return open.Open == 1 && open.Oldest[0].State == telemetry.StateActive && strings.Contains(open.Oldest[0].Statement, "products")
	})
	holder.MustQuery("COMMIT")
	r.transactions(func(open telemetry.Transactions) bool { return open.Open == 0 })
}
