package tracing

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"pgsluice/e2e/harness"
)

const (
	traceID  = "0123456789abcdef0123456789abcdef"
	parentID = "00000000000000a1"
	sampled  = " /*traceparent='00-" + traceID + "-" + parentID + "-01'*/"
	dropped  = " /*traceparent='00-" + traceID + "-" + parentID + "-00'*/"
)

var protocols = []string{"http/protobuf", "grpc"}

func TestSpansReachTheCollector(t *testing.T) {
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			collector := newCollector(t, protocol)
			r := newRig(t, harness.ProxyOptions{Env: append(collector.env, "OTEL_SERVICE_NAME=edge")})
			r.dial().Run(
				harness.Query("SHOW work_mem"+dropped, "SELECT "+sleep+sampled, "DELETE FROM missing"),
				harness.Copy(copyOrders+sampled, orderRows(50)))

			query, failure := collector.await(t, "SELECT"), collector.await(t, "DELETE")
			query.expect(t, map[string]string{
				"service.name": "edge", "db.system.name": "postgresql", "db.namespace": r.db.Name,
				"db.query.text": r.statement("pg_sleep", 1).Statement, "pgsluice.rows": "1", "error.type": "",
				"server.address": "127.0.0.1", "server.port": fmt.Sprint(r.db.Server.Port),
			})
			if query.GetKind() != tracepb.Span_SPAN_KIND_CLIENT || time.Duration(query.GetEndTimeUnixNano()-query.GetStartTimeUnixNano()) < delay {
				t.Errorf("%v", query)
			}
			failure.expect(t, map[string]string{"db.response.status_code": "42P01", "error.type": "42P01"})
			if failure.GetStatus().GetCode() != tracepb.Status_STATUS_CODE_ERROR || len(failure.GetParentSpanId()) != 0 {
				t.Errorf("%v", failure)
			}

			load := collector.await(t, "load public.orders")
			load.expect(t, map[string]string{"pgsluice.outcome": "accelerated", "pgsluice.rows": "50", "pgsluice.distinct_keys": "37"})
			for _, s := range []span{query, load, collector.await(t, "COPY")} {
				if hex.EncodeToString(s.GetTraceId()) != traceID || hex.EncodeToString(s.GetParentSpanId()) != parentID {
					t.Errorf("span %s did not join the client's trace", s.GetName())
				}
			}
			for _, name := range []string{"guard", "insert", "sort", "check", "commit"} {
				if phase := collector.await(t, name); !bytes.Equal(phase.GetParentSpanId(), load.GetSpanId()) || phase.GetStartTimeUnixNano() < load.GetStartTimeUnixNano() {
					t.Errorf("phase %s is not inside the load", name)
				}
			}
			if slices.ContainsFunc(collector.spans(), func(s span) bool { return s.GetName() == "SHOW" }) {
				t.Error("a statement whose parent is not sampled has a span")
			}
		})
	}
}

func TestPipelinedSpansFollowEachOther(t *testing.T) {
	collector := newCollector(t, "grpc")
	r := newRig(t, harness.ProxyOptions{Env: collector.env})
	r.dial().Run(harness.Synced(slices.Concat(harness.Statement("SELECT "+sleep), harness.Statement("SHOW work_mem"))...))
	r.statement("work_mem", 1)
	recorded := time.Now()
	first, second := collector.await(t, "SELECT"), collector.await(t, "SHOW")
	if end := time.Unix(0, int64(second.GetEndTimeUnixNano())); end.After(recorded) || second.GetStartTimeUnixNano() < first.GetStartTimeUnixNano() {
		t.Errorf("recorded by %d:\n%v\n%v", recorded.UnixNano(), first, second)
	}
}

func TestSpansAreFlushedAtShutdown(t *testing.T) {
	collector := newCollector(t, "http/protobuf")
	r := newRig(t, harness.ProxyOptions{Env: append(collector.env, "OTEL_BSP_SCHEDULE_DELAY=3600000")})
	// A name in LATIN1 is not valid in a protobuf string, and would cost the whole batch.
	r.dial().Run(harness.Query("SET client_encoding = latin1", "SELECT 1 AS caf\xe9"))
	r.Signal(t, syscall.SIGTERM)
	if code := r.Wait(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
	collector.await(t, "SELECT")
}

func TestSpansAreOffWithoutTheVariables(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	r.dial().MustQuery("TABLE products" + sampled)
	r.statement("products", 1)
	if strings.Contains(r.get("/metrics"), "spans") {
		t.Error("the proxy makes spans")
	}
}

// A query that waited for export would hang here: the export never ends, and
// there are more statements than all the queues hold.
func TestStuckCollectorHoldsNothingUp(t *testing.T) {
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			neverAccepts := listen(t)
			env := append(otlpEnv("http://"+neverAccepts.Addr().String(), protocol),
				"OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000")
			r := newRig(t, harness.ProxyOptions{Env: env})
			const statements = 6000
			pipeline := slices.Repeat([]harness.Message{harness.Bind("s"), harness.Execute()}, statements)
			c := r.dial()
			c.Run(harness.Synced(harness.Parse("s", "SELECT 1 AS one")), harness.Synced(pipeline...), harness.Copy(copyOrders, orderRows(50)))
			if tags := c.Replies.Tags(); len(tags) != statements+1 || r.metrics()["pgsluice_spans_exported_total"] != 0 {
				t.Errorf("%d statements ended", len(tags))
			}
			r.Signal(t, syscall.SIGTERM)
			if code := r.Wait(t); code != 0 {
				t.Errorf("exit code %d", code)
			}
		})
	}
}

func TestDeadCollectorIsLoggedOnce(t *testing.T) {
	gone := listen(t)
	go func() { // hanging up keeps the port ours, which closing the listener would not
		for conn, err := gone.Accept(); err == nil; conn, err = gone.Accept() {
			_ = conn.Close()
		}
	}()
	r := newRig(t, harness.ProxyOptions{Env: append(otlpEnv("http://"+gone.Addr().String(), "http/protobuf"), "OTEL_BSP_EXPORT_TIMEOUT=100")})
	c := r.dial()
	c.MustQuery("SELECT 1")
	r.AwaitLog(t, "cannot export spans")
	c.Run(harness.Query("SELECT "+sleep, "SELECT "+sleep, "SELECT "+sleep))
	if n := strings.Count(r.Log(), "cannot export spans"); n != 1 {
		t.Errorf("logged %d times", n)
	}
}
