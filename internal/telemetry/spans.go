package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"
)

const (
	statementQueueSize = 2048 // the SDK's own queue, which is filled in one go from this one
	loadQueueSize      = 256
	flushTimeout       = 2 * time.Second
)

type loadEvent struct {
	report *LoadReport
	parent traceParent
	conn   *ConnInfo
}

// spanWriter makes spans after the fact, away from the connections.
type spanWriter struct {
	statements *queue[statementEvent]
	loads      *queue[loadEvent]
	provider   *sdktrace.TracerProvider
	tracer     trace.Tracer
	exporter   *watchedExporter
	sampled    atomic.Uint64
}

// newSpanWriter returns nil unless the environment asks for spans.
func newSpanWriter(ctx context.Context, c Config) (*spanWriter, error) {
	exporter, err := exporterFromEnvironment(ctx)
	if err != nil || exporter == nil {
		return nil, err
	}
	service, err := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName("pgsluice"), semconv.ServiceVersion(c.Version)),
		resource.WithTelemetrySDK(),
		resource.WithFromEnv())
	if err != nil {
		return nil, errors.Join(fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must be a list of key=value: %w", err), exporter.Shutdown(ctx))
	}
	w := &spanWriter{
		statements: newQueue[statementEvent](statementQueueSize),
		loads:      newQueue[loadEvent](loadQueueSize),
		exporter:   &watchedExporter{SpanExporter: exporter, logger: c.Logger},
	}
	w.provider = sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(w.exporter))
	w.tracer = w.provider.Tracer("pgsluice", trace.WithInstrumentationVersion(c.Version), trace.WithSchemaURL(semconv.SchemaURL))
	return w, nil
}

// close treats a collector that does not answer as it does at any other time:
// the spans are lost, and the proxy has not failed.
func (w *spanWriter) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	err := w.provider.Shutdown(ctx)
	if ctx.Err() != nil {
		w.exporter.logger.Warn("the collector did not take the last spans in time")
		return nil
	}
	return err
}

func (w *spanWriter) writeStatement(e statementEvent) {
	text := e.Query.Text()
	operation := operationName(text)
	_, span := w.tracer.Start(contextUnder(e.Query.Parent), cmp.Or(operation, "postgresql"),
		trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(e.Start))
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(connectionAttributes(e.conn)...)
	span.SetAttributes(
		attribute.Int64("pgsluice.rows", e.Rows),
		attribute.Float64("pgsluice.client_ms", milliseconds(e.Client)),
		attribute.Float64("pgsluice.server_ms", milliseconds(e.Server)),
		attribute.Float64("pgsluice.proxy_ms", milliseconds(e.Proxy)))
	if text != "" {
		span.SetAttributes(semconv.DBQueryText(text))
	}
	if operation != "" {
		span.SetAttributes(semconv.DBQuerySummary(operation))
	}
	w.end(span, e.Start.Add(e.Duration()), e.SQLState)
}

// writeLoad makes an internal span, since the statement has a client span of
// its own and would otherwise count as two database calls.
func (w *spanWriter) writeLoad(e loadEvent) {
	l := e.report
	at := func(ms float64) time.Time { return l.Start.Add(time.Duration(ms * float64(time.Millisecond))) }
	ctx, span := w.tracer.Start(contextUnder(e.parent), strings.TrimSpace("load "+l.Table), trace.WithTimestamp(l.Start))
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(connectionAttributes(e.conn)...)
	span.SetAttributes(
		semconv.DBCollectionName(l.Table),
		semconv.DBQueryText(l.Statement),
		attribute.String("pgsluice.kind", l.Kind),
		attribute.String("pgsluice.outcome", l.Outcome),
		attribute.String("pgsluice.reason", l.Reason),
		attribute.Int64("pgsluice.rows", l.Rows),
		attribute.Int64("pgsluice.distinct_keys", l.Keys),
		attribute.Int("pgsluice.round_trips", l.RoundTrips))
	for _, p := range l.Phases {
		_, child := w.tracer.Start(ctx, p.Name, trace.WithTimestamp(at(p.OffsetMS)))
		if p.Constraint != "" {
			child.SetAttributes(attribute.String("pgsluice.constraint", p.Constraint), attribute.Int64("pgsluice.distinct_keys", p.Keys))
		}
		w.end(child, at(p.OffsetMS+p.DurationMS), "")
	}
	w.end(span, at(l.DurationMS), l.SQLState)
}

// end gives an error its code but no description: the server's message can quote a value.
func (w *spanWriter) end(span trace.Span, at time.Time, sqlState string) {
	if sqlState != "" {
		sqlState = printable(sqlState, maxNameBytes)
		span.SetAttributes(semconv.DBResponseStatusCode(sqlState), semconv.ErrorTypeKey.String(sqlState))
		span.SetStatus(codes.Error, "")
	}
	if span.SpanContext().IsSampled() {
		w.sampled.Add(1)
	}
	span.End(trace.WithTimestamp(at))
}

func connectionAttributes(c *ConnInfo) []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		semconv.DBSystemNamePostgreSQL,
		semconv.DBNamespace(c.Database),
		attribute.String("pgsluice.user", c.User),
		attribute.String("pgsluice.application", c.Application),
		attribute.Int64("pgsluice.pid", int64(c.PID)),
	}
	host, portText, err := net.SplitHostPort(c.ServerAddr)
	if err != nil { // a Unix socket
		return append(attributes, semconv.ServerAddress(c.ServerAddr))
	}
	port, _ := strconv.Atoi(portText)
	return append(attributes, semconv.ServerAddress(host), semconv.ServerPort(port))
}

// commands are the words that can start a statement. Nothing else may name a
// span, since backends index by name and need the names to be few.
var commands = strings.Fields(`ABORT ALTER ANALYZE BEGIN CALL CHECKPOINT CLOSE CLUSTER COMMENT COMMIT COPY CREATE
	DEALLOCATE DECLARE DELETE DISCARD DO DROP END EXECUTE EXPLAIN FETCH GRANT IMPORT INSERT LISTEN LOAD LOCK MERGE MOVE
	NOTIFY PREPARE REASSIGN REFRESH REINDEX RELEASE RESET REVOKE ROLLBACK SAVEPOINT SECURITY SELECT SET SHOW START TABLE
	TRUNCATE UNLISTEN UPDATE VACUUM VALUES WITH`)

func operationName(statement string) string {
	if end := strings.IndexAny(statement, " (;"); end >= 0 {
		statement = statement[:end]
	}
	if word := strings.ToUpper(statement); slices.Contains(commands, word) {
		return word
	}
	return ""
}
