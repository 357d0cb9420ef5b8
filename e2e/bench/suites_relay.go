package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"
)

// An endpoint is one way to the server.
type endpoint struct{ name, addr string }

const (
	viaNothing   = "Direct"
	viaPgBouncer = "PgBouncer"
	viaProxy     = "pgsluice"
	viaUntraced  = "No tracing"
)

func (t *trial) startEndpoints(ctx context.Context, names ...string) ([]endpoint, error) {
	var endpoints []endpoint
	for _, name := range names {
		p := &process{addr: t.server.Addr()}
		var err error
		switch name {
		case viaPgBouncer:
			p, err = t.startPgBouncer(ctx)
		case viaProxy:
			p, err = t.startProxy(ctx, t.server.Addr())
		case viaUntraced:
			p, err = t.startProxy(ctx, t.server.Addr(), "--no-tracing")
		case offRoute.column:
			p, err = t.startProxy(ctx, t.server.Addr(), offRoute.flags...)
		}
		if err != nil {
			return nil, err
		}
		endpoints = append(endpoints, endpoint{name, p.addr})
	}
	return endpoints, nil
}

func clientCount(n int) string {
	if n == 1 {
		return "1 client"
	}
	return fmt.Sprint(n, " clients")
}

func selectSuite() suite {
	const againstPgBouncer, traced = "Against PgBouncer", "Against no tracing"
	names := []string{viaNothing, viaPgBouncer, viaProxy, viaUntraced}
	s := suite{name: "select", subject: "Select-only pgbench", ratios: []ratio{{againstPgBouncer, viaProxy, viaPgBouncer}, {traced, viaProxy, viaUntraced}}}
	for _, name := range names {
		s.columns = append(s.columns, column{name, "tps"})
	}
	for _, load := range []struct {
		protocol string
		clients  int
	}{{"simple", 8}, {"prepared", 1}, {"prepared", 8}} {
		s.rows = append(s.rows, row{name: load.protocol + ", " + clientCount(load.clients), measure: func(ctx context.Context, t *trial) error {
			return t.selectOnly(ctx, names, load.clients, t.Duration, []string{"--protocol", load.protocol},
				func(via string, w window) { t.record(via, w.perSecond()) })
		}})
	}
	return s
}

func latencySuite() suite {
	names := []string{viaNothing, viaPgBouncer, viaProxy}
	percentiles := []float64{50, 99}
	columnName := func(via string, percentile float64) string { return fmt.Sprintf("%s p%g", via, percentile) }
	s := suite{name: "latency", subject: "Arrival rate"}
	for _, percentile := range percentiles {
		for _, via := range names {
			s.columns = append(s.columns, column{columnName(via, percentile), "µs"})
		}
	}
	s.rows = []row{{name: "4,000 a second, 8 clients", rounds: longRounds, measure: func(ctx context.Context, t *trial) error {
		return t.selectOnly(ctx, names, 8, 2*t.Duration, []string{"--protocol=prepared", "--rate=4000"}, func(via string, w window) {
			slices.Sort(w.latencies)
			for _, percentile := range percentiles {
				rank := int(math.Ceil(percentile / 100 * float64(len(w.latencies))))
				t.record(columnName(via, percentile), w.latencies[rank-1])
			}
		})
	}}}
	return s
}

func (t *trial) selectOnly(ctx context.Context, names []string, clients int, length time.Duration, args []string, record func(string, window)) error {
	err := t.server.fixture(ctx, "pgbench_accounts", func() error {
		scale := fmt.Sprint("--scale=", max(1, t.scaled(1_000_000)/100_000))
		return t.server.runProgram(ctx, "pgbench", "--initialize", "--quiet", scale, t.server.URL(database))
	})
	if err != nil {
		return err
	}
	endpoints, err := t.startEndpoints(ctx, names...)
	if err != nil {
		return err
	}
	// Bring the table and its index into shared buffers, or the first run would pay for that.
	if err := t.server.exec(ctx, "CREATE EXTENSION IF NOT EXISTS pg_prewarm", "SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')"); err != nil {
		return err
	}
	t.result.Seconds = length.Seconds()
	return interleave(t, endpoints, func(e endpoint) error {
		run, err := t.startPgbench(ctx, e.addr, clients, slices.Concat(args, []string{"--select-only"})...)
		if err != nil {
			return err
		}
		w, err := run.finish(ctx, length)
		if err == nil {
			record(e.name, w)
		}
		return err
	})
}
