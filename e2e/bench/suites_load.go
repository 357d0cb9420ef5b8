package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	againstOff    = "Against off"
	againstDirect = "Against direct"
	floorColumn   = "Floor"
)

var (
	gain       = ratio{"Gain", directRoute.column, proxiedRoute.column}
	gainOver19 = ratio{"Against 19 direct", direct19Route.column, proxiedRoute.column}
	overOff    = ratio{againstOff, offRoute.column, proxiedRoute.column}
	overDirect = ratio{againstDirect, directRoute.column, proxiedRoute.column}

	threeRoutes = []route{directRoute, proxiedRoute, noKeyRoute}

	scatteredCopy   = copyLoad(integerParent, 1_000_000, scattered, 1)
	scatteredInsert = insertSelectLoad(integerParent, "int", "staged_scattered", scattered)
	thousandValues  = batches{table: bareTable, shape: valuesBatch, size: 1000, rows: 100_000}.build
	longPipeline    = batches{table: bareTable, shape: pipelineBatch(0), size: 50_000, rows: 50_000}.build

	realisticHundreds  = batches{table: realisticTable, shape: valuesBatch, size: 100, rows: 40_000, oneTransaction: true}.build
	realisticThousands = batches{table: realisticTable, shape: valuesBatch, size: 1000, rows: 40_000, oneTransaction: true}.build
	realisticPipeline  = batches{table: realisticTable, shape: pipelineBatch(1), size: 256, rows: 40_000, oneTransaction: true}.build
	realisticDated     = batches{table: datedTable, shape: valuesBatch, size: 100, rows: 40_000, oneTransaction: true}.build
	realisticCommits   = batches{table: realisticTable, shape: valuesBatch, size: 1000, rows: 40_000}.build
)

// routeSuite has a column of times for each route.
func routeSuite(name string, routes []route, ratios []ratio, rows ...row) suite {
	s := suite{name: name, subject: "Load", ratios: ratios, note: "Accelerated", rows: rows}
	for _, route := range routes {
		s.columns = append(s.columns, column{route.column, "ms"})
	}
	return s
}

func loadRow(name string, build loadBuilder, routes ...route) row {
	return timedLoad{build: build, routes: routes}.row(name)
}

func (r row) on(kind serverKind) row {
	r.server = kind
	return r
}

func (r row) inChart() row {
	r.charted = true
	return r
}

func distantRow(name string, build loadBuilder) row {
	return timedLoad{build, threeRoutes, time.Millisecond}.row("1 ms away: " + name)
}

func loadSuite() suite {
	routes := []route{directRoute, proxiedRoute, direct19Route, proxied19Route, rebuiltRoute, floorRoute}
	withoutRebuilding := []route{directRoute, proxiedRoute, direct19Route, proxied19Route, floorRoute}
	ofFloor := ratio{"Of the floor", floorColumn, proxiedRoute.column}
	s := routeSuite("loads", routes, []ratio{gain, {"Gain on 19", direct19Route.column, proxied19Route.column}, ofFloor},
		loadRow("COPY 1M, scattered keys", scatteredCopy, routes...).inChart().aiming(ofFloor, 0.9).long(),
		loadRow("COPY 1M, scattered keys, REPEATABLE READ", repeatableRead(scatteredCopy), directRoute, proxiedRoute).long(),
		loadRow("COPY 1M, 10,000 distinct keys", copyLoad(integerParent, 1_000_000, fewDistinct, 1), directRoute, proxiedRoute, floorRoute).inChart().long(),
		loadRow("INSERT … SELECT 1M, scattered keys", scatteredInsert, routes...).inChart().aiming(ofFloor, 0.9).long(),
		loadRow("COPY 400,000 into the indexed table, scattered keys", realisticCopy, withoutRebuilding...).inChart().aiming(ofFloor, 0.9).long(),
	)
	s.columns = append(s.columns, column{floorColumn, "ms"})
	return s
}

func realisticSuite() suite {
	routes := []route{directRoute, direct19Route, choosingRoute, noKeyRoute}
	return routeSuite("realistic", routes, []ratio{gain, gainOver19},
		loadRow("VALUES of 100 rows, one transaction", realisticHundreds, routes...).inChart(),
		loadRow("VALUES of 100 rows with a timestamp, one transaction", realisticDated, routes...),
		loadRow("One-row INSERTs, 256 to a Sync, one transaction", realisticPipeline, routes...).inChart(),
	)
}

func shapeSuite() suite {
	return routeSuite("shapes", threeRoutes, []ratio{gain},
		loadRow("COPY 100,000, parent in 16 hash partitions", copyLoad(hashedParent, 100_000, scattered, 1), threeRoutes...).long(),
		loadRow("COPY 100,000, five keys with uuid and text", factLoad, threeRoutes...).long(),
		loadRow("UPDATE 200,000, key = key + 1", updateLoad, threeRoutes...).long(),
	)
}

// moreSuite holds loads that tell a reader little beyond the published ones, but could get slower on their own.
func moreSuite() suite {
	v19, choosing := serverKind{major: 19}, []route{directRoute, choosingRoute, noKeyRoute}
	s := routeSuite("more", threeRoutes, []ratio{gain},
		loadRow("Indexed table: VALUES of 1,000 rows, one transaction", realisticThousands, choosing...),
		loadRow("Indexed table: VALUES of 1,000 rows, autocommit", realisticCommits, choosing...),
		loadRow("100 VALUES of 1,000 rows", thousandValues, threeRoutes...),
		loadRow("50,000 pipelined INSERTs, one Sync", longPipeline, threeRoutes...),
		loadRow("fsync on: 100 VALUES of 1,000 rows", thousandValues, threeRoutes...).on(serverKind{setting: "fsync", value: "on"}),
		loadRow("19: COPY 1M, scattered keys", scatteredCopy, threeRoutes...).on(v19),
		loadRow("19: INSERT … SELECT 1M, scattered keys", scatteredInsert, threeRoutes...).on(v19),
		loadRow("19: indexed table, VALUES of 100 rows, one transaction", realisticHundreds, choosing...).on(v19),
		loadRow("19: indexed table, one-row INSERTs, 256 to a Sync, one transaction", realisticPipeline, choosing...).on(v19),
		loadRow("13: COPY 1M, scattered keys", scatteredCopy, threeRoutes...).on(serverKind{major: 13}),
		loadRow("INSERT … SELECT 1M, ordered keys", insertSelectLoad(integerParent, "int", "staged_ordered", ordered), threeRoutes...),
		loadRow("INSERT … SELECT 1M, 2M-row numeric parent", insertSelectLoad(numericParent, "bigint", "staged_numeric", scattered), threeRoutes...),
		loadRow("COPY 1M, parent in 16 hash partitions", copyLoad(hashedParent, 1_000_000, scattered, 1), threeRoutes...),
		loadRow("Four COPYs of 250,000 at once", copyLoad(integerParent, 1_000_000, scattered, 4), threeRoutes...),
		loadRow("13: INSERT … SELECT 1M, scattered keys", scatteredInsert, threeRoutes...).on(serverKind{major: 13}),
		loadRow("shared_buffers 16MB: COPY 1M, scattered keys", scatteredCopy, threeRoutes...).on(serverKind{setting: "shared_buffers", value: "16MB"}),
		distantRow("COPY 1M, scattered keys", scatteredCopy),
		distantRow("50,000 pipelined INSERTs, one Sync", longPipeline),
	)
	return s.onRequest()
}

func smallSuite() suite {
	routes := []route{offRoute, choosingRoute}
	small := func(name string, b batches) row { return loadRow(name, b.build, routes...) }
	mixed := func(size, rows, every int) batches {
		return batches{table: realisticTable, shape: valuesBatch, size: size, rows: rows, oneTransaction: true, selectEvery: every}
	}
	return routeSuite("small", routes, []ratio{overOff},
		small("1,500 VALUES of 1 row", batches{table: bareTable, shape: valuesBatch, size: 1, rows: 1500}),
		small("50 JDBC batches of 256 rows per Sync", batches{table: bareTable, shape: pipelineBatch(1), size: 256, rows: 12_800}),
		small("Mixed: a SELECT after each VALUES of 20 rows", mixed(20, 8000, 1)),
		small("Mixed: a SELECT after every fifth VALUES of 100 rows", mixed(100, 10_000, 5)),
	)
}

func breakEvenSuite() suite {
	eager := route{column: "Min rows 1", proxied: true, flags: []string{"--min-rows", "1"}, accelerate: always}
	routes := []route{directRoute, offRoute, eager}
	s := routeSuite("break-even", routes, []ratio{{againstOff, offRoute.column, eager.column}, {againstDirect, directRoute.column, eager.column}})
	for _, shape := range []struct {
		name  string
		batch batchShape
	}{{"VALUES", valuesBatch}, {"COPY", copyBatch}, {"Pipeline", pipelineBatch(0)}} {
		for _, size := range []int{100, 200, 400, 800} {
			load := batches{table: bareTable, shape: shape.batch, size: size, rows: min(100*size, 18_000)}
			s.rows = append(s.rows, loadRow(fmt.Sprintf("%s of %d rows", shape.name, size), load.build, routes...))
		}
	}
	s.footer = func(results []result) string { return breakEvens(s.ratios[0], results) }
	return s.onRequest()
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

func tenfoldSuite() suite {
	s := routeSuite("tenfold", threeRoutes, []ratio{gain},
		loadRow("COPY 10M, scattered keys, 10M-row parent", copyLoad(tenfoldParent, 10_000_000, scattered, 1), threeRoutes...))
	s.heavy = true
	return s.onRequest()
}

func memorySuite() suite {
	s := suite{
		name: "memory", subject: "Load", note: "Accelerated",
		columns: []column{{"Time", "ms"}, {"Per key", "ns"}, {"Peak RSS", "MiB"}},
	}
	for _, millions := range []int{1, 3, 10} {
		s.rows = append(s.rows, row{
			name:    fmt.Sprintf("COPY %dM distinct keys", millions),
			measure: measureMemory(copyLoad(tenfoldParent, millions*1_000_000, allDistinct, 1)),
		})
	}
	return s.onRequest()
}

func measureMemory(build loadBuilder) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		proxied, err := timedLoad{build: build}.newLoader(ctx, t, proxiedRoute, "child_0")
		if err != nil {
			return err
		}
		return interleave(t, []*loader{proxied}, func(proxied *loader) error {
			elapsed, err := proxied.run(ctx)
			if err != nil {
				return err
			}
			peak, err := proxied.proxy.memoryKiB("VmHWM")
			t.record("Time", milliseconds(elapsed))
			t.record("Per key", float64(elapsed.Nanoseconds())/float64(proxied.load.rows))
			t.record("Peak RSS", peak/1024)
			return err
		})
	}
}
