package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

const nearlyAllRouted = 0.9

func upsertSuite() suite {
	s := suite{
		name: "upserts", subject: "Table", note: "Routed",
		columns: []column{
			{viaNothing, "tps"}, {offRoute.column, "tps"}, {viaProxy, "tps"},
			{cpuColumn(viaNothing), "µs"}, {cpuColumn(offRoute.column), "µs"}, {cpuColumn(viaProxy), "µs"},
		},
		ratios: []ratio{{againstOff, viaProxy, offRoute.column}, {againstDirect, viaProxy, viaNothing}},
	}
	for _, load := range []struct {
		tree
		clients int
	}{{tree{[]int{64}, 4}, 8}, {tree{[]int{64}, 15}, 8}, {tree{[]int{4, 4, 2, 2}, 8}, 8}} {
		mustRoute := load.indexes == 15 || len(load.fanOut) == 4
		s.rows = append(s.rows, row{
			rounds: longRounds,
			name:   fmt.Sprintf("%d indexes, depth %d, %s", load.indexes, len(load.fanOut), clientCount(load.clients)),
			measure: func(ctx context.Context, t *trial) error {
				return measureUpserts(ctx, t, load.tree, load.clients, mustRoute)
			},
		})
	}
	return s
}

func cpuColumn(via string) string { return via + cpuMetric }

func measureUpserts(ctx context.Context, t *trial, tr tree, clients int, mustRoute bool) error {
	if err := tr.create(ctx, t.server); err != nil {
		return err
	}
	scriptPath := filepath.Join(t.dir, "upsert.sql")
	if err := os.WriteFile(scriptPath, fmt.Appendf(nil, "\\set i random(0, %d)\n%s\n", tr.keys()-1, tr.upsert(":i")), 0o600); err != nil {
		return err
	}
	endpoints, err := t.startEndpoints(ctx, viaNothing, offRoute.column, viaProxy)
	if err != nil {
		return err
	}
	t.result.Seconds = t.Duration.Seconds()
	return interleave(t, endpoints, func(e endpoint) error {
		run, err := t.startPgbench(ctx, e.addr, clients, "--protocol=prepared", "--file", scriptPath)
		if err != nil {
			return err
		}
		routed, err := warmUpRouting(ctx, t, run, e.name == viaProxy)
		if err != nil {
			return err
		}
		w, err := run.finish(ctx, t.Duration)
		if err != nil {
			return err
		}
		t.record(e.name, w.perSecond())
		t.record(cpuColumn(e.name), float64(w.serverCPU.Microseconds())/float64(len(w.latencies)))
		if e.name == viaProxy {
			t.result.Note = percent(routed)
		}
		if (e.name != viaProxy && routed > 0) || (e.name == viaProxy && mustRoute && routed < nearlyAllRouted) {
			t.flag("%s: %s of statements were routed", e.name, percent(routed))
		}
		return t.server.expectRows(ctx, tr.name(), tr.keys())
	})
}

// warmUpRouting waits until each connection has met every leaf and the proxy has prepared
// them, which takes it about 1,000 executions. It returns the share then routed.
func warmUpRouting(ctx context.Context, t *trial, run *pgbenchRun, routing bool) (float64, error) {
	const samples = 10
	perClient := 400
	if routing {
		perClient = 1300
	}
	if err := run.awaitTransactions(ctx, perClient*len(run.backends)); err != nil {
		return 0, err
	}
	var sum float64
	for range samples {
		share, err := routedShare(ctx, t.server, run.backends)
		if err == nil {
			err = run.wait(ctx, 2*time.Millisecond)
		}
		if err != nil {
			return 0, err
		}
		sum += share
	}
	return sum / samples, nil
}

// routedShare is the share of backends whose latest statement is the proxy's, for a leaf.
func routedShare(ctx context.Context, s *server, backends []int) (share float64, err error) {
	const sql = `SELECT coalesce(avg((query LIKE '%WITH pgsluice_guard%')::int), 0)::float8 FROM pg_stat_activity WHERE pid = ANY ($1::int[])`
	err = s.admin.QueryRow(ctx, sql, backends).Scan(&share)
	return share, err
}

const (
	cyclePhase  = "cycle"
	beforePhase = "upserts before"
	afterPhase  = "upserts after"
)

func attachSuite() suite {
	s := suite{name: "attach", subject: "Leaves moved", note: "Routed before", optional: true}
	for _, phase := range []string{cyclePhase, beforePhase, afterPhase} {
		s.columns = append(s.columns, column{viaNothing + " " + phase, "ms"}, column{viaProxy + " " + phase, "ms"})
	}
	for _, leaves := range []int{64, 256} {
		s.rows = append(s.rows, row{name: fmt.Sprint(leaves), measure: func(ctx context.Context, t *trial) error {
			return measureAttach(ctx, t, tree{[]int{1, leaves}, 8})
		}})
	}
	return s
}

// measureAttach detaches and attaches the table that holds all leaves, between two passes of upserts.
func measureAttach(ctx context.Context, t *trial, tr tree) error {
	if err := tr.create(ctx, t.server); err != nil {
		return err
	}
	endpoints, err := t.startEndpoints(ctx, viaNothing, viaProxy)
	if err != nil {
		return err
	}
	var upserts script
	for _, key := range scattered(1000, tr.keys()) {
		upserts = append(upserts, encode(execution(nil, 0, key-1), &pgproto3.Sync{}))
	}
	cycle := append(queryScript(fmt.Sprintf("ALTER TABLE %[1]s DETACH PARTITION %[1]s_0", tr.name())),
		queryScript(fmt.Sprintf("ALTER TABLE %[1]s ATTACH PARTITION %[1]s_0 FOR VALUES FROM (0) TO (%d)", tr.name(), tr.keys()))...)
	return interleave(t, endpoints, func(e endpoint) error {
		c, err := t.connect(ctx, e.addr)
		if err != nil {
			return err
		}
		if err := c.play(append(prepareScript(tr.upsert("$1")), slices.Repeat(upserts, 1+tr.fanOut[1]/64)...)); err != nil {
			return err
		}
		routed, err := sampleRouting(ctx, t, c, upserts[:20])
		if err != nil {
			return err
		}
		if e.name == viaProxy {
			t.result.Note = percent(routed)
		}
		for _, phase := range []struct {
			name    string
			traffic script
		}{{beforePhase, upserts}, {cyclePhase, cycle}, {afterPhase, upserts}} {
			start := time.Now()
			if err := c.play(phase.traffic); err != nil {
				return err
			}
			t.record(e.name+" "+phase.name, milliseconds(time.Since(start)))
		}
		return t.server.expectRows(ctx, tr.name(), tr.keys())
	})
}

func sampleRouting(ctx context.Context, t *trial, c *client, upserts script) (float64, error) {
	var sum float64
	for _, upsert := range upserts {
		if err := c.play(script{upsert}); err != nil {
			return 0, err
		}
		share, err := routedShare(ctx, t.server, []int{int(c.pid)})
		if err != nil {
			return 0, err
		}
		sum += share
	}
	return sum / float64(len(upserts)), nil
}
