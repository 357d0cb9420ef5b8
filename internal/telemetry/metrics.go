package telemetry

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics has no label whose value a client can choose.
type metrics struct {
	registry *prometheus.Registry

	refused, loads, loadErrors, loadRows, loadSeconds, phaseSeconds *prometheus.CounterVec
	loadKeys, roundTrips                                            prometheus.Counter
}

func newMetrics(r *Recorder) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { r.collect(out) }))
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Namespace: "pgsluice", Name: name, Help: help}, labels)
	}
	return &metrics{
		registry:     registry,
		refused:      counters("connections_refused_total", "Connections that ended before login.", "reason"),
		loads:        counters("loads_total", "Finished loads.", "kind", "outcome", "reason"),
		loadErrors:   counters("load_errors_total", "Loads that ended in an error.", "kind", "outcome"),
		loadRows:     counters("load_rows_total", "Rows of finished loads.", "kind", "outcome"),
		loadSeconds:  counters("load_seconds_total", "Time that finished loads took.", "kind", "outcome"),
		phaseSeconds: counters("load_phase_seconds_total", "Time that finished loads spent in each phase.", "phase"),
		loadKeys:     counters("load_keys_total", "Distinct keys looked up for finished loads.").WithLabelValues(),
		roundTrips:   counters("load_round_trips_total", "Round trips made for finished loads.").WithLabelValues(),
	}
}

// Metrics returns the proxy's metrics, with those of the Go runtime and the process.
func (r *Recorder) Metrics() prometheus.Gatherer { return r.metrics.registry }

func (m *metrics) countLoad(l *LoadReport) {
	m.loads.WithLabelValues(l.Kind, l.Outcome, l.Reason).Inc()
	m.loadRows.WithLabelValues(l.Kind, l.Outcome).Add(float64(max(l.Rows, 0)))
	m.loadSeconds.WithLabelValues(l.Kind, l.Outcome).Add(l.DurationMS / 1000)
	failures := m.loadErrors.WithLabelValues(l.Kind, l.Outcome) // exported from zero, so that the first error shows as a rise
	if l.SQLState != "" {
		failures.Inc()
	}
	m.loadKeys.Add(float64(max(l.Keys, 0)))
	m.roundTrips.Add(float64(max(l.RoundTrips, 0)))
	for _, p := range l.Phases {
		m.phaseSeconds.WithLabelValues(p.Name).Add(max(p.DurationMS, 0) / 1000)
	}
}

// collect reads the Recorder's own counters when it is scraped, so that a statement is counted only once.
func (r *Recorder) collect(out emitter) {
	now := r.Summary()
	out.send("build_info", "Always 1.", 1, "version", printable(r.config.Version, maxNameBytes))
	out.send("connections", "Logged-in connections.", float64(now.Connections))
	out.send("connections_total", "Connections that logged in.", float64(r.opened.Load()))
	out.send("connections_blocked", "Connections that the monitor sees waiting for a lock.", float64(now.Blocked))
	out.send("loads_running", "Loads in progress.", float64(now.loads))

	total := r.total.read()
	out <- durationHistogram(&total)
	for side, d := range map[string]time.Duration{"client": total.client, "server": total.server, "proxy": total.proxy} {
		out.send("statement_seconds_total", "Time of statements, by the side that was waited for.", d.Seconds(), "side", side)
	}
	out.send("statement_errors_total", "Statements that ended in an error.", float64(total.errors))
	out.send("statement_rows_total", "Rows that statements returned or changed.", float64(total.rows))
	out.send("statement_groups", "Statement groups in memory.", float64(len(r.groups.all())))
	out.send("statement_groups_evicted_total", "Statement groups that gave way to new ones.", float64(r.groups.evictions.Load()))

	r.collectAccount(out)

	open := r.Transactions()
	out.send("transactions_open", "Open transactions.", float64(open.Open))
	out.send("transactions_idle", "Open transactions that wait for their client.", float64(open.Idle))
	out.send("transaction_oldest_seconds", "Age of the oldest open transaction.", open.OldestMS/1000)
	out.send("transaction_longest_idle_seconds", "Longest current wait of a transaction for its client.", open.LongestIdleMS/1000)
	out.send("transactions_no_gap_seconds", "Time since no transaction was open.", open.NoGapMS/1000)

	const droppedHelp = "Events dropped because their queue was full."
	out.send("events_dropped_total", droppedHelp, float64(r.slow.dropped.Load()), "queue", "slow_log")
	if s := r.spans; s != nil {
		out.send("events_dropped_total", droppedHelp, float64(s.statements.dropped.Load()+s.loads.dropped.Load()), "queue", "spans")
		out.send("spans_sampled_total", "Spans made for export.", float64(s.sampled.Load()))
		out.send("spans_exported_total", "Spans that the collector accepted.", float64(s.exporter.exported.Load()))
	}
}

// collectAccount counts work once its transaction has ended, since a counter cannot take it back.
func (r *Recorder) collectAccount(out emitter) {
	var sums [len(verbNames)][len(countedFates)]amount
	r.account.mu.RLock()
	for _, l := range r.account.lines {
		for v := range sums {
			for f := range sums[v] {
				sums[v][f].add(l.counts[v][f].read())
			}
		}
	}
	r.account.mu.RUnlock()
	var kept amount
	for v, verb := range verbNames {
		for f, fate := range countedFates {
			if fate != FateUncommitted {
				out.send("rows_written_total", "Rows written, by what became of them.", float64(sums[v][f][allRows]), "verb", "fate", verb, fate)
			}
			if fate == FateCommitted || fate == FateUnknown {
				kept.add(sums[v][f])
			}
		}
	}
	out.send("rows_accelerated_total", "Accelerated rows that were not rolled back.", float64(kept[acceleratedRows]))
	out.send("key_checks_spared_total", "Key checks that Postgres was spared for those rows.", float64(kept[sparedChecks]))
	out.send("estimated_saved_seconds_total", "An estimate of the time that this saved.", time.Duration(kept[savedTime]).Seconds())
	account := r.Account()
	out.send("key_checks_left", "Key checks that were left to Postgres, as far as is known.", float64(account.ChecksLeft))
	out.send("estimated_could_save_seconds", "An estimate of the time that following all advice would have saved.", account.CouldSaveMS/1000)
}

// durationHistogram has a bound at every doubling from 64 µs to 67 s. These
// are also edges of the tally's buckets, so nothing is interpolated.
func durationHistogram(total *reading) prometheus.Metric {
	cumulative := make(map[float64]uint64)
	var below uint64
	next := 0
	for bound := 64 * time.Microsecond; bound < 2*time.Minute; bound *= 2 {
		for ; next < bucketOf(bound); next++ {
			below += total.buckets[next]
		}
		cumulative[float64(bound.Microseconds())/1e6] = below
	}
	desc := prometheus.NewDesc("pgsluice_statement_duration_seconds", "Duration of statements.", nil, nil)
	return prometheus.MustNewConstHistogram(desc, total.calls, (total.client + total.server + total.proxy).Seconds(), cumulative)
}

type emitter chan<- prometheus.Metric

// send takes labels as all their names, then all their values. As is Prometheus's custom, only a counter's name ends in _total.
func (e emitter) send(name, help string, value float64, label ...string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	names, values := label[:len(label)/2], label[len(label)/2:]
	e <- prometheus.MustNewConstMetric(prometheus.NewDesc("pgsluice_"+name, help, names, nil), kind, value, values...)
}
