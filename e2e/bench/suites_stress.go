package main

import "fmt"

// stressSuite holds traffic under which a proxy could cost more than it saves.
// The size multiplies the rows of each load, not the partitions or the clients.
func stressSuite(name string, size int, rows []row) suite {
	s := routeSuite(name, []route{directRoute, proxiedRoute}, []ratio{overDirect}, rows...)
	for _, metric := range []column{{backendMetric, "MiB"}, {locksMetric, count}, {errorsMetric, count}} {
		s.columns = append(s.columns, column{directRoute.column + metric.name, metric.unit}, column{proxiedRoute.column + metric.name, metric.unit})
	}
	// A server of its own keeps these catalogs from the other suites, and has Postgres's default lock table.
	return s.stressed(size, serverKind{setting: "max_locks_per_transaction", value: "64"})
}

func stressRow(name string, build scenarioBuilder, size int) row {
	return scenarioRow(name, build, size, directRoute, proxiedRoute)
}

func hardSuite(size int) suite {
	n := func(rows int) string { return formatWhole(float64(rows * size)) }
	return stressSuite("hard", size, []row{
		stressRow("Deferred key: 4 clients load "+n(500)+" children, then lock their parent", lockAfterLoad, size),
		stressRow("Upserts of "+n(500)+" unchanged keys, beside edits under a parent's lock", unchangedKeys, size),
		stressRow("Deferred key, late parent: "+n(500)+" rows, child of 5M", lateParentLarge, size),
		stressRow(n(2000)+" INSERTs of 100 rows, one Sync, 500 ms timeout", pipelineUnderTimeout, size).long(),
		stressRow(n(2000)+" four-column keys, unanalyzed parent with a rival index", rivalIndex, size),
		stressRow(n(1000)+" pipelined one-row upserts, `--min-rows 1`", pipelinedUpserts, size),
		stressRow(n(5000)+" sparse bigint keys, parent in 1,000 ranges", sparseParent(1000), size),
		stressRow(n(500)+" rows, child in 1,000 partitions: cold", partitionedChild{partitions: 1000, keys: 1}.visited(visit{clients: 1}), size),
	})
}

func partitionSuite(size int) suite {
	n := func(rows int) string { return formatWhole(float64(rows * size)) }
	rows := []row{
		stressRow("Deferred key, late parent: 20 clients, "+n(500)+" rows, child in 1,000 partitions", lateParentPartitioned, size),
		stressRow(n(30_000)+" uuid keys, parent in 128 hash partitions", uuidParent(128), size),
		stressRow(n(30_000)+" uuid keys, parent in 1,000 hash partitions", uuidParent(1000), size),
	}
	addChild := func(child partitionedChild, state string, v visit) {
		name := fmt.Sprintf("%s rows, %d-key child in %s partitions: %s", n(500), child.keys, formatWhole(float64(child.partitions)), state)
		rows = append(rows, stressRow(name, child.visited(v), size))
	}
	child := partitionedChild{partitions: 2000, keys: 3}
	addChild(child, "cold, 250 ms timeout", visit{clients: 1, timeout: "250ms"})
	addChild(child, "20 clients, cold", visit{clients: 20})
	addChild(child, "20 clients, after a new partition", visit{clients: 20, warm: true, newPartition: true})
	addChild(partitionedChild{partitions: 5000, keys: 1}, "cold", visit{clients: 1})
	addChild(partitionedChild{partitions: 2700, keys: 12}, "warm", visit{clients: 1, warm: true})
	return stressSuite("partitions", size, rows).onRequest()
}

func budgetSuite(size int) suite {
	routes := []route{directRoute, proxiedRoute}
	s := routeSuite("budget", routes, nil,
		scenarioRow("60 COPYs at once, each of "+formatWhole(float64(wideKeysPerLoad*size))+" keys of 400 bytes", wideKeys, size, routes...),
		scenarioRow(fmt.Sprintf("80 idle connections that each parsed %d MB", 8*size), largeParses, size, routes...),
		scenarioRow("1,000 idle connections that each loaded "+formatWhole(float64(500*size))+" rows", idleAfterLoad, size, routes...),
	)
	s.columns = append(s.columns, column{proxiedRoute.column + peakMetric, "MiB"}, column{proxiedRoute.column + idleMetric, "MiB"},
		column{directRoute.column + errorsMetric, count}, column{proxiedRoute.column + errorsMetric, count})
	return s.stressed(size, serverKind{setting: "max_connections", value: "1100"}).onRequest()
}

func (s suite) stressed(size int, kind serverKind) suite {
	s.note = "Accelerated; error codes"
	for i := range s.rows {
		s.rows[i].server = kind
	}
	if size > 1 {
		s.name += fmt.Sprintf("-%dx", size)
		return s.onRequest()
	}
	return s
}
