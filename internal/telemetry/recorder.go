// Package telemetry keeps what the proxy measures: statement latency, loads
// and their verdicts, the account of all rows written, and open transactions. It hands them out as snapshots,
// Prometheus metrics, OpenTelemetry spans and log lines.
//
// The relay takes the times. What it calls for every statement only updates
// memory; anything slower is queued for a goroutine that polls, so that a
// statement never pays for a wake-up.
package telemetry

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	pollInterval   = 50 * time.Millisecond
	slowQueueSize  = 256
	sampleInterval = time.Second
)

// Config says what a Recorder keeps and where it logs.
type Config struct {
	Logger *slog.Logger
	// SlowStatement logs statements that take at least this long; zero logs none.
	SlowStatement time.Duration
	Version, Mode string
	// Targets reads a statement of a new shape for the account. The two verdicts word its advice.
	Targets                     func(sql []byte, standardStrings bool) []Target
	SmallStatements, HandedBack Verdict
	// NoStatementTracing turns off everything kept per statement, open
	// transactions and the account included. Loads and their verdicts are still recorded.
	NoStatementTracing bool
}

// Recorder collects the measurements of one proxy. It is safe for concurrent use.
type Recorder struct {
	config  Config
	started time.Time

	groups   groupTable
	total    tally
	timeline timeline
	overlap  overlap
	history  history
	account  account
	metrics  *metrics
	slow     *queue[statementEvent]
	spans    *spanWriter // nil unless the environment asks for spans

	monitor atomic.Pointer[monitorStatus] // nil without a monitoring connection

	opened atomic.Uint64
	mu     sync.Mutex // guards conns
	conns  map[*Conn]struct{}

	stop func()
	done chan struct{}
}

// New starts a Recorder, which the caller must Close. It reads the standard
// OTEL_* variables and fails if they are malformed.
func New(ctx context.Context, c Config) (*Recorder, error) {
	spans, err := newSpanWriter(ctx, c)
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.Background())
	r := &Recorder{
		config:  c,
		started: time.Now(),
		groups:  groupTable{byKey: make(map[groupKey]*group, maxGroups)},
		account: account{lines: map[tableName]*line{}},
		slow:    newQueue[statementEvent](slowQueueSize),
		spans:   spans,
		conns:   make(map[*Conn]struct{}),
		stop:    stop,
		done:    make(chan struct{}),
	}
	r.metrics = newMetrics(r)
	go r.run(running.Done())
	return r, nil
}

// Close writes out what is queued. It waits for the collector until ctx ends,
// and for two seconds at most.
func (r *Recorder) Close(ctx context.Context) error {
	r.stop()
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	if r.spans == nil {
		return nil
	}
	return r.spans.close(ctx)
}

// Refused counts a connection that ended before it was logged in. The reason
// becomes a metric label, so it must be one of a few fixed words.
func (r *Recorder) Refused(reason string) { r.metrics.refused.WithLabelValues(reason).Inc() }

func (r *Recorder) run(stopped <-chan struct{}) {
	defer close(r.done)
	poll, sample := time.Tick(pollInterval), time.Tick(sampleInterval)
	for {
		select {
		case <-poll:
			r.drain()
		case now := <-sample:
			r.timeline.sample(now, &r.total)
		case <-stopped:
			r.drain()
			return
		}
	}
}

func (r *Recorder) drain() {
	r.slow.drain(r.logSlow)
	if r.spans != nil {
		r.spans.loads.drain(r.spans.writeLoad)
		r.spans.statements.drain(r.spans.writeStatement)
	}
}

func (r *Recorder) logSlow(e statementEvent) {
	fields := []any{
		"statement", e.Query.Text(),
		"duration_ms", milliseconds(e.Duration()),
		"client_ms", milliseconds(e.Client),
		"server_ms", milliseconds(e.Server),
		"proxy_ms", milliseconds(e.Proxy),
		"rows", e.Rows,
		"sqlstate", e.SQLState,
		"pid", e.conn.PID,
		"user", e.conn.User,
		"database", e.conn.Database,
		"application", e.conn.Application,
	}
	if r.monitor.Load() != nil {
		fields = append(fields, e.waits.report().logFields()...)
	}
	r.config.Logger.Warn("slow statement", fields...)
}
