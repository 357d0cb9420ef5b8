package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	gain       = "Gain"
	againstOff = "Speed against off"
)

var (
	scatteredCopy   = copyLoad(integerParent, 1_000_000, scattered, 1)
	scatteredInsert = insertSelectLoad(integerParent, "int", "staged_scattered", scattered)
	thousandValues  = batchedLoad(valuesBatch, 1000, 100_000)
	longPipeline    = batchedLoad(pipelineBatch(0), 50_000, 50_000)
)

func routeSuite(name string, routes []route, r ratio, rows []row) suite {
	s := suite{name: name, subject: "Load", ratios: []ratio{r}, note: "Accelerated", rows: rows}
	for _, route := range routes {
		s.columns = append(s.columns, column{route.column, "ms"})
	}
	return s
}

func fourColumnSuite(name string, rows ...row) suite {
	return routeSuite(name, fourRoutes, ratio{gain, directRoute.column, proxiedRoute.column}, rows)
}

func targetRow(name string, target float64, build loadBuilder) row {
	return row{name: name, rounds: 3, atLeast: map[string]float64{gain: target}, charted: true, measure: timeLoad(build, fourRoutes, 0)}
}

func reportRow(name string, rounds int, build loadBuilder) row {
	return row{name: name, rounds: rounds, measure: timeLoad(build, fourRoutes, 0)}
}

func (r row) on(kind serverKind) row {
	r.server, r.charted = kind, false
	return r
}

func loadSuite() suite {
	return fourColumnSuite("loads",
		targetRow("COPY 1M, scattered keys", 6, scatteredCopy),
		targetRow("COPY 1M, 10,000 distinct keys", 15, copyLoad(integerParent, 1_000_000, fewDistinct, 1)),
		targetRow("INSERT … SELECT 1M, scattered keys", 4, scatteredInsert),
		targetRow("INSERT … SELECT 1M, ordered keys", 3, insertSelectLoad(integerParent, "int", "staged_ordered", ordered)),
	)
}

func shapeSuite() suite {
	return fourColumnSuite("shapes",
		targetRow("COPY 1M, parent in 16 hash partitions", 10, copyLoad(hashedParent, 1_000_000, scattered, 1)),
		targetRow("INSERT … SELECT 1M, 2M-row numeric parent", 3, insertSelectLoad(numericParent, "bigint", "staged_numeric", scattered)),
		targetRow("100 VALUES of 1,000 rows", 1.5, thousandValues),
		targetRow("50,000 pipelined INSERTs, one Sync", 1.25, longPipeline),
		reportRow("COPY 250,000, five keys with uuid and text", 1, factLoad),
		reportRow("UPDATE 500,000, key = key + 1", 1, updateLoad),
		reportRow("Four COPYs of 250,000 at once", 1, copyLoad(integerParent, 1_000_000, scattered, 4)),
	)
}

func smallSuite() suite {
	routes := []route{offRoute, {column: proxiedRoute.column, proxied: true, accelerate: either}}
	small := func(name string, build loadBuilder) row {
		return row{name: name, rounds: 9, atLeast: map[string]float64{againstOff: 0.95}, measure: timeLoad(build, routes, 0)}
	}
	return routeSuite("small", routes, ratio{againstOff, offRoute.column, proxiedRoute.column}, []row{
		small("1,500 VALUES of 1 row", batchedLoad(valuesBatch, 1, 1500)),
		small("500 VALUES of 20 rows", batchedLoad(valuesBatch, 20, 10_000)),
		small("200 VALUES of 100 rows", batchedLoad(valuesBatch, 100, 20_000)),
		small("50 JDBC batches of 256 rows per Sync", batchedLoad(pipelineBatch(1), 256, 12_800)),
	})
}

func breakEvenSuite() suite {
	eager := route{column: "Min rows 1", proxied: true, flags: []string{"--min-rows", "1"}, accelerate: always}
	routes := []route{offRoute, eager}
	var rows []row
	for _, shape := range []struct {
		name  string
		batch batchShape
	}{{"VALUES", valuesBatch}, {"COPY", copyBatch}, {"Pipeline", pipelineBatch(0)}} {
		for _, size := range []int{50, 100, 200, 400, 600, 1000} {
			rows = append(rows, row{
				name: fmt.Sprintf("%s of %d rows", shape.name, size), rounds: 3,
				measure: timeLoad(batchedLoad(shape.batch, size, min(100*size, 18_000)), routes, 0),
			})
		}
	}
	s := routeSuite("break-even", routes, ratio{againstOff, offRoute.column, eager.column}, rows)
	s.footer = func(results []result) string { return breakEvens(s.ratios[0], results) }
	return s
}

// breakEvens names, for each shape, the smallest size from which no larger one loses.
func breakEvens(speed ratio, results []result) string {
	var shapes []string
	from := map[string]string{}
	for _, r := range results {
		shape, size, _ := strings.Cut(r.Row, " of ")
		if !slices.Contains(shapes, shape) {
			shapes = append(shapes, shape)
		}
		if r.ratio(speed) < 1 || r.Problem != "" {
			delete(from, shape)
		} else if from[shape] == "" {
			from[shape] = size
		}
	}
	for i, shape := range shapes {
		if size, ok := from[shape]; ok {
			shapes[i] += " from " + size
		} else {
			shapes[i] += " at no size measured"
		}
	}
	return "Acceleration pays: " + strings.Join(shapes, "; ") + "."
}

func majorSuite() suite {
	return fourColumnSuite("majors",
		targetRow("13: COPY 1M, scattered keys", 5, scatteredCopy).on(serverKind{major: 13}),
		targetRow("13: INSERT … SELECT 1M, scattered keys", 3, scatteredInsert).on(serverKind{major: 13}),
		reportRow("15: COPY 1M, scattered keys", 1, scatteredCopy).on(serverKind{major: 15}),
		reportRow("15: INSERT … SELECT 1M, scattered keys", 1, scatteredInsert).on(serverKind{major: 15}),
	)
}

func conditionSuite() suite {
	durable := serverKind{setting: "fsync", value: "on"}
	distant := func(name string, build loadBuilder) row {
		return row{name: "1 ms away: " + name, rounds: 1, measure: timeLoad(build, fourRoutes, time.Millisecond)}
	}
	return fourColumnSuite("conditions",
		reportRow("shared_buffers 16MB: COPY 1M, scattered keys", 1, scatteredCopy).on(serverKind{setting: "shared_buffers", value: "16MB"}),
		reportRow("fsync on: COPY 1M, scattered keys", 1, scatteredCopy).on(durable),
		reportRow("fsync on: 100 VALUES of 1,000 rows", 1, thousandValues).on(durable),
		distant("COPY 1M, scattered keys", scatteredCopy),
		distant("100 VALUES of 1,000 rows", thousandValues),
		distant("50,000 pipelined INSERTs, one Sync", longPipeline),
	)
}

func tenfoldSuite() suite {
	return fourColumnSuite("tenfold",
		reportRow("COPY 10M, scattered keys, 10M-row parent", 1, copyLoad(tenfoldParent, 10_000_000, scattered, 1)))
}

func memorySuite() suite {
	s := suite{name: "memory", subject: "Load", note: "Accelerated", columns: []column{{"Time", "ms"}, {"Per key", "ns"}, {"Peak RSS", "MiB"}}}
	for _, millions := range []int{1, 3, 10} {
		s.rows = append(s.rows, row{
			name: fmt.Sprintf("COPY %dM distinct keys", millions), rounds: 1, atMost: map[string]float64{"Peak RSS": 256},
			measure: measureMemory(copyLoad(tenfoldParent, millions*1_000_000, allDistinct, 1)),
		})
	}
	return s
}

func measureMemory(build loadBuilder) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		l, err := build(ctx, t)
		if err != nil {
			return err
		}
		proxied, err := t.newLoader(ctx, l, proxiedRoute, "child_0", t.server.Addr())
		if err != nil {
			return err
		}
		return interleave(t, []*loader{proxied}, func(proxied *loader) error {
			elapsed, err := proxied.run(ctx, t)
			if err != nil {
				return err
			}
			peak, err := proxied.proxy.memoryKiB("VmHWM")
			t.record("Time", milliseconds(elapsed))
			t.record("Per key", float64(elapsed.Nanoseconds())/float64(l.rows))
			t.record("Peak RSS", peak/1024)
			return err
		})
	}
}
