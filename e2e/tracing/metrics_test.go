package tracing

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"pgsluice/e2e/harness"
	"pgsluice/internal/telemetry"
)

// metrics returns each of the proxy's own series, spelt as /metrics does, and its value.
func (r *rig) metrics() map[string]float64 {
	r.t.Helper()
	series := map[string]float64{}
	for line := range strings.Lines(r.get("/metrics")) {
		if strings.HasPrefix(line, "pgsluice_") {
			split := strings.LastIndexByte(line, ' ')
			value, err := strconv.ParseFloat(strings.TrimSpace(line[split:]), 64)
			if err != nil {
				r.t.Fatal(err)
			}
			series[line[:split]] = value
		}
	}
	return series
}

func TestMetricsFollowTheTraffic(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	c := r.dial()
	c.Run(harness.Copy(copyOrders, orderRows(50)), harness.Copy("COPY audited FROM STDIN", "1\ta\n2\tb\n"),
		harness.Query("SELECT 1 / 0", "BEGIN", "SELECT "+sleep))
	calls := float64(r.summary(5).Calls)
	r.transactions(func(open telemetry.Transactions) bool { return open.Idle == 1 })

	got := r.metrics()
	for series, want := range map[string]float64{
		`connections`:                      1,
		`statement_duration_seconds_count`: calls,
		`statement_errors_total`:           1,
		`statement_rows_total`:             53,
		`transactions_idle`:                1,
		`load_keys_total`:                  37,
		`loads_total{kind="copy",outcome="accelerated",reason=""}`:          1,
		`loads_total{kind="copy",outcome="declined",reason="user_trigger"}`: 1,
		`load_rows_total{kind="copy",outcome="accelerated"}`:                50,
	} {
		if value := got["pgsluice_"+series]; value != want {
			t.Errorf("%s is %v, want %v", series, value, want)
		}
	}
	if quick, all := got[`pgsluice_statement_duration_seconds_bucket{le="0.131072"}`], got[`pgsluice_statement_duration_seconds_bucket{le="67.108864"}`]; quick >= calls || all != calls {
		t.Errorf("buckets hold %v and %v", quick, all)
	}
	atLeast(t, "server seconds", got[`pgsluice_statement_seconds_total{side="server"}`], delay.Seconds())
	atLeast(t, "oldest transaction", got["pgsluice_transaction_oldest_seconds"], delay.Seconds())

	text := r.get("/metrics")
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("promlint: %v, %v", problems, err)
	}
	if !strings.Contains(text, "\ngo_goroutines ") || !strings.Contains(text, "\nprocess_cpu_seconds_total ") {
		t.Error("the Go or process metrics are missing")
	}
}

func TestClientsCannotAddSeries(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	c := r.dial()
	const statements = 1200
	before := len(r.metrics())
	var pipeline []harness.Message
	for i := range statements {
		pipeline = append(pipeline, harness.Statement(fmt.Sprintf("SELECT 1 AS name_%d", i))...)
	}
	c.Run(harness.Synced(pipeline...))
	await(r, "/api/summary", func(s telemetry.Summary) bool { return s.Rows == statements })
	if after := r.metrics(); len(after) != before || after["pgsluice_statement_groups"] != 1000 {
		t.Errorf("%d series became %d, with %v groups", before, len(after), after["pgsluice_statement_groups"])
	}
}
